// A disk in memory that keeps apart what was written and what was synced. A power cut keeps some of each
// file's unsynced writes, whole or torn and in any combination, and undoes or keeps each unsynced change
// to a directory.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "runtime/disk.h"
#include "runtime/random.h"

namespace skidway::sim {

class SimDisk final : public runtime::Disk {
 public:
  struct Inode;
  // A directory that stands for a file system of its own.
  struct Volume {
    // Every change fails.
    bool failing = false;
    // So does every read.
    bool unreadable = false;
    // Offloaded work that syncs here does not come back until this is cleared.
    bool hanging = false;
    // Files take whole blocks of it.
    std::optional<uint64_t> capacity;
    // What other programs have taken.
    uint64_t foreign_bytes = 0;
  };
  static constexpr uint64_t block_bytes = 512;

  explicit SimDisk(uint64_t seed);

  Result<std::shared_ptr<runtime::File>> open(const std::string& path, runtime::OpenMode mode) override;
  Result<std::shared_ptr<runtime::File>> lock(const std::string& path) override;
  bool exists(const std::string& path) override;
  Result<std::vector<runtime::DirectoryEntry>> list(const std::string& directory) override;
  Result<> make_directory(const std::string& path) override;
  Result<> rename(const std::string& from, const std::string& to) override;
  Result<> remove(const std::string& path) override;
  Result<> sync_directory(const std::string& path) override;
  Result<runtime::FileStatus> status(const std::string& path) override;
  Result<> set_modified(const std::string& path, int64_t time_ms) override;
  Result<runtime::Space> space(const std::string& path) override;

  // Made at the first call. Volumes do not nest.
  Volume& volume(const std::string& directory) { return volumes_[directory]; }
  // A volume that hangs, if one was synced since the last call.
  const Volume* take_hang() { return std::exchange(hang_, nullptr); }
  // For the times of files, which are 0 without it.
  std::function<int64_t()> wall_time_ms;

  void cut_power();
  void wipe();
  // Makes everything durable, as the system does by itself in time.
  void sync_everything();

  // A power cut keeps nothing at all that was not synced.
  bool loses_all_unsynced = false;
  // Every change fails.
  bool failing = false;
  bool failing_syncs = false;

  // For tests that count.
  uint64_t syncs = 0;
  uint64_t writes = 0;
  uint64_t bytes_written = 0;
  int open_files = 0;

 private:
  class File;
  using Volumes = std::map<std::string, Volume>;

  // Null outside of all volumes.
  const Volumes::value_type* volume_of(const std::string& path) const;
  Result<> check_readable(const std::string& path) const;
  Result<> check_writable(const std::string& path) const;
  Result<> begin_sync(const std::string& path);
  // How large the file can be at the most.
  uint64_t room_for(const Inode& file, const std::string& path) const;
  runtime::Space space_of(const Volumes::value_type* volume) const;
  void touch(Inode& inode) const;
  std::shared_ptr<Inode> find(const std::string& path) const;
  Result<std::pair<std::shared_ptr<Inode>, std::string>> parent_for_change(const std::string& path) const;
  void lose_unsynced(Inode& inode);

  runtime::Random random_;
  std::shared_ptr<Inode> root_;
  Volumes volumes_;
  const Volume* hang_ = nullptr;
};

}  // namespace skidway::sim
