// The real file system.
#pragma once

#include "runtime/disk.h"

namespace skidway::linux {

class Disk final : public runtime::Disk {
 public:
  Result<std::shared_ptr<runtime::File>> open(const std::string& path, runtime::OpenMode mode) override;
  Result<std::shared_ptr<runtime::File>> lock(const std::string& path) override;
  bool exists(const std::string& path) override;
  Result<std::vector<runtime::DirectoryEntry>> list(const std::string& directory) override;
  Result<> make_directory(const std::string& path) override;
  Result<> make_private(const std::string& path) override;
  Result<> rename(const std::string& from, const std::string& to) override;
  Result<> remove(const std::string& path) override;
  Result<> sync_directory(const std::string& path) override;
  Result<runtime::FileStatus> status(const std::string& path) override;
  Result<> set_modified(const std::string& path, int64_t wall_time_ms) override;
  Result<runtime::Space> space(const std::string& path) override;
};

// Of a file that `Disk` opened.
int descriptor_of(const runtime::File& file);

}  // namespace skidway::linux
