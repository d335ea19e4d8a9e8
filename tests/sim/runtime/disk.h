// A disk in memory that keeps apart what was written and what was synced. A power cut keeps some of each
// file's unsynced writes, whole or torn and in any combination, and undoes or keeps each unsynced change
// to a directory.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "runtime/disk.h"
#include "runtime/random.h"

namespace skidway::sim {

class SimDisk final : public runtime::Disk {
 public:
  struct Inode;

  explicit SimDisk(uint64_t seed);

  Result<std::shared_ptr<runtime::File>> open(const std::string& path, runtime::OpenMode mode) override;
  Result<std::shared_ptr<runtime::File>> lock(const std::string& path) override;
  bool exists(const std::string& path) override;
  Result<std::vector<runtime::DirectoryEntry>> list(const std::string& directory) override;
  Result<> make_directory(const std::string& path) override;
  Result<> rename(const std::string& from, const std::string& to) override;
  Result<> remove(const std::string& path) override;
  Result<> sync_directory(const std::string& path) override;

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
  std::shared_ptr<Inode> find(const std::string& path) const;
  Result<std::pair<std::shared_ptr<Inode>, std::string>> parent_for_change(const std::string& path) const;
  void lose_unsynced(Inode& inode);

  runtime::Random random_;
  std::shared_ptr<Inode> root_;
};

}  // namespace skidway::sim
