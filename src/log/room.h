// The free space of one directory: whether records may still be put there, and a ballast file that is given
// up in slices when the file system is full all the same, so that the node can still delete things.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/loop.h"

namespace skidway::log {

// Shared by all loops and the pool.
class Room {
 public:
  enum class Level : uint8_t {
    ample,
    low,   // Within the reserve, which is for internal topics and the node's own files.
    none,  // Internal topics are refused too.
  };

  // `reserve_bytes` is log.dir.reserve.bytes. Touches no file.
  Room(runtime::Disk& disk, Logger logger, std::string path, int64_t reserve_bytes);

  const std::string& path() const { return path_; }
  Level level() const { return level_.load(std::memory_order_relaxed); }
  // As last measured.
  runtime::Space space() const { return {total_bytes_, free_bytes_}; }
  void set_reserve(int64_t bytes) { wanted_reserve_ = bytes; }
  // The free bytes at which the directory sinks to `level`.
  int64_t threshold(Level level) const;

  // Of all loops: what they have admitted, and may not have written yet.
  void count_promised(int64_t bytes) { promised_bytes_ += bytes; }
  // The free bytes, less the caller's own `unwritten` or all that is promised. It can only lower the level.
  Result<int64_t> measure(uint64_t unwritten = 0);
  // From time to time, in the pool: measures, makes the ballast whole, and raises the level if it may.
  Result<> tend();
  // For a change of `file`, in this directory, that has found no room. False if it has to wait.
  bool give_up_ballast(const std::string& file, uint64_t bytes);

 private:
  std::string ballast_path() const { return path_ + "/.skidway_ballast"; }
  uint64_t whole_ballast() const;
  uint64_t ballast();
  bool restore_ballast(int64_t spare_bytes);
  void sink_to(Level level);

  runtime::Disk& disk_;
  Logger logger_;
  std::string path_;
  std::atomic<int64_t> wanted_reserve_;
  std::atomic<uint64_t> total_bytes_ = 0, free_bytes_ = 0;
  std::atomic<int64_t> promised_bytes_ = 0;
  std::atomic<Level> level_ = Level::ample;

  // Recursive, since making the ballast's file may itself find no room.
  std::recursive_mutex ballast_mutex_;
  std::optional<uint64_t> ballast_;
  bool ballast_possible_ = true;
};

// One loop's count of what it has put into a room, so that it measures seldom, but always in time.
class RoomMeter {
 public:
  RoomMeter(runtime::Loop& loop, std::shared_ptr<Room> room, size_t loops)
      : loop_(loop), room_(std::move(room)), loops_(loops) {}

  // Whether there is room, which `bytes` then count against.
  bool admit(size_t bytes, bool internal);

 private:
  void promise();

  runtime::Loop& loop_;
  std::shared_ptr<Room> room_;
  size_t loops_;
  int64_t least_free_bytes_ = 0;
  Instant measured_at_;
  // What is appended in a turn reaches the file system only at its end.
  Instant turn_;
  uint64_t unwritten_bytes_ = 0;
  // Of those, what the room has been told of.
  uint64_t promised_bytes_ = 0;
};

}  // namespace skidway::log
