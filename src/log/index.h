// A segment's sparse indexes, in Kafka's .index and .timeindex formats. Older entries are looked up in the
// file and only the newest wait in memory, so that memory does not grow with the log.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "runtime/disk.h"

namespace skidway::log {

// A batch's last offset, relative to the segment, and where the batch starts.
struct OffsetEntry {
  static constexpr size_t encoded_size = 8;
  static OffsetEntry decode(const uint8_t* from);
  void encode(uint8_t* to) const;
  bool follows(const OffsetEntry& other) const { return offset > other.offset && position > other.position; }

  int32_t offset = -1;
  uint32_t position = 0;
};

// The largest timestamp so far, and the last offset of the batch that brought it.
struct TimeEntry {
  static constexpr size_t encoded_size = 12;
  static TimeEntry decode(const uint8_t* from);
  void encode(uint8_t* to) const;
  bool follows(const TimeEntry& other) const {
    return timestamp_ms > other.timestamp_ms && offset > other.offset;
  }

  int64_t timestamp_ms = -1;
  int32_t offset = -1;
};

// A checkpoint syncs an index that has grown by this many.
constexpr size_t most_unsynced_index_entries = 512;

// A default entry stands for the start of the segment.
template <class Entry>
class Index {
 public:
  // True of a leading part of the entries.
  using Test = std::function<bool(const Entry&)>;

  const Entry& last() const { return last_; }
  size_t count() const { return stored_ + unstored_.size(); }
  size_t unstored() const { return unstored_.size(); }
  uint64_t stored_bytes() const { return stored_ * Entry::encoded_size; }
  // Whether the file is there and holds exactly the entries.
  bool complete() const { return file_matches_ && unstored_.empty(); }

  // Takes the file's leading entries that are in order and pass the test. Only the last
  // `2 * most_unsynced_index_entries` are looked at: a crash cannot have harmed the others.
  Result<> load(runtime::Disk& disk, const std::string& path, const Test& test);
  void append(Entry entry);
  Result<Entry> last_where(runtime::Disk& disk, const std::string& path, const Test& test) const;
  // The file follows at the next `store`.
  Result<> keep_where(runtime::Disk& disk, const std::string& path, const Test& test);
  Result<> store(runtime::Disk& disk, const std::string& path);

 private:
  struct Prefix {
    size_t count = 0;
    Entry last;
  };
  Result<Prefix> prefix_where(runtime::Disk& disk, const std::string& path, const Test& test) const;

  static Result<Prefix> search(runtime::File& file, size_t count, const Test& test);

  size_t stored_ = 0;
  std::vector<Entry> unstored_;
  Entry last_;
  bool file_matches_ = false;
};

}  // namespace skidway::log
