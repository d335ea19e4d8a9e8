// For showing that work on files is safe against a crash at any step.
#pragma once

#include "sim/runtime/disk.h"

namespace skidway::sim {

// Fails from its nth change on.
class DyingDisk final : public runtime::Disk {
 public:
  DyingDisk(SimDisk& disk, int changes) : disk_(disk), left_(changes) {}

  Result<std::shared_ptr<runtime::File>> open(const std::string& path, runtime::OpenMode mode) override {
    return step().open(path, mode);
  }
  Result<std::shared_ptr<runtime::File>> lock(const std::string& path) override { return step().lock(path); }
  bool exists(const std::string& path) override { return disk_.exists(path); }
  Result<std::vector<runtime::DirectoryEntry>> list(const std::string& path) override {
    return disk_.list(path);
  }
  Result<> make_directory(const std::string& path) override { return step().make_directory(path); }
  Result<> rename(const std::string& from, const std::string& to) override { return step().rename(from, to); }
  Result<> remove(const std::string& path) override { return step().remove(path); }
  Result<> sync_directory(const std::string& path) override { return step().sync_directory(path); }
  Result<runtime::FileStatus> status(const std::string& path) override { return disk_.status(path); }
  Result<> set_modified(const std::string& path, int64_t ms) override {
    return step().set_modified(path, ms);
  }
  Result<runtime::Space> space(const std::string& path) override { return disk_.space(path); }

 private:
  SimDisk& step() {
    disk_.failing = disk_.failing_syncs = left_-- <= 0;
    return disk_;
  }

  SimDisk& disk_;
  int left_;
};

}  // namespace skidway::sim
