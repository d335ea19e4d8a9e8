#include "runtime/disk.h"

namespace skidway::runtime {

std::string parent_directory(const std::string& path) {
  const size_t name_end = path.find_last_not_of('/');
  const size_t slash = path.rfind('/', name_end);
  if (slash == std::string::npos) return ".";
  return slash == 0 || name_end == std::string::npos ? "/" : path.substr(0, slash);
}

void Disk::set_relief(std::weak_ptr<Relief> relief) {
  const std::scoped_lock lock(relief_mutex_);
  relief_ = std::move(relief);
}

bool Disk::make_room(const std::string& path, uint64_t bytes) {
  std::unique_lock lock(relief_mutex_);
  const std::shared_ptr<Relief> relief = relief_.lock();
  lock.unlock();
  return relief && relief->make_room(path, bytes);
}

Result<Bytes> Disk::read_file(const std::string& path) {
  const std::shared_ptr<File> file = SKIDWAY_TRY(open(path, OpenMode::read));
  const Bytes contents = Bytes::uninitialized(SKIDWAY_TRY(file->size()));
  return contents.slice(0, SKIDWAY_TRY(file->read(0, {contents.mutable_data(), contents.size()})));
}

Result<> Disk::replace_file(const std::string& path, ByteSpan contents) {
  const std::string temporary = path + ".tmp";
  const std::shared_ptr<File> file = SKIDWAY_TRY(open(temporary, OpenMode::replace));
  if (Result<> written = file->write(0, contents); !written) {
    // On a full disk, the part that was written is room that something else needs.
    std::ignore = remove(temporary);
    return written;
  }
  SKIDWAY_TRY(file->sync());
  SKIDWAY_TRY(rename(temporary, path));
  return sync_directory(parent_directory(path));
}

Result<> Disk::make_directories(const std::string& path) {
  if (exists(path)) return {};
  const std::string parent = parent_directory(path);
  if (parent != path) SKIDWAY_TRY(make_directories(parent));
  SKIDWAY_TRY(make_directory(path));
  return sync_directory(parent);
}

}  // namespace skidway::runtime
