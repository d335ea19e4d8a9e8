#include "linux/disk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>

#include "linux/descriptor.h"

namespace skidway::linux {
namespace {

class File final : public runtime::File {
 public:
  File(Descriptor descriptor, std::string path)
      : descriptor_(std::move(descriptor)), path_(std::move(path)) {}

  int descriptor() const { return descriptor_.get(); }

  Result<uint64_t> size() override {
    struct stat status{};
    if (::fstat(descriptor(), &status) != 0) return system_error(errno, "examine", path_);
    return status.st_size;
  }

  Result<size_t> read(uint64_t position, std::span<uint8_t> into) override {
    size_t filled = 0;
    while (filled < into.size()) {
      const ssize_t count = ::pread(descriptor(), &into[filled], into.size() - filled, position + filled);
      if (count < 0) return system_error(errno, "read", path_);
      if (count == 0) break;
      filled += count;
    }
    return filled;
  }

  Result<> write(uint64_t position, std::span<const ByteSpan> parts) override {
    std::array<iovec, IOV_MAX> vectors;
    size_t done_of_first = 0;
    while (!parts.empty()) {
      const size_t count = std::min(parts.size(), vectors.size());
      for (size_t i = 0; i < count; ++i) {
        const ByteSpan part = parts[i].subspan(i == 0 ? done_of_first : 0);
        vectors[i] = {const_cast<uint8_t*>(part.data()), part.size()};
      }
      const ssize_t written = ::pwritev(descriptor(), vectors.data(), static_cast<int>(count), position);
      if (written < 0) return system_error(errno, "write", path_);
      position += written;
      done_of_first += written;
      for (; !parts.empty() && done_of_first >= parts.front().size(); parts = parts.subspan(1)) {
        done_of_first -= parts.front().size();
      }
    }
    return {};
  }

  Result<> sync() override {
    if (::fdatasync(descriptor()) != 0) return system_error(errno, "sync", path_);
    return {};
  }

  void prefetch(uint64_t position, uint64_t size) override {
    if (size == 0) return;
    // The advice only starts the reading; touching the last byte waits for it.
    ::posix_fadvise(descriptor(), position, size, POSIX_FADV_WILLNEED);
    uint8_t last = 0;
    std::ignore = read(position + size - 1, {&last, 1});
  }

 private:
  Result<> resize(uint64_t size) override {
    if (::ftruncate(descriptor(), size) != 0) return system_error(errno, "truncate", path_);
    return {};
  }

  Descriptor descriptor_;
  std::string path_;
};

}  // namespace

int descriptor_of(const runtime::File& file) { return static_cast<const File&>(file).descriptor(); }

Result<std::shared_ptr<runtime::File>> Disk::open(const std::string& path, runtime::OpenMode mode) {
  int flags = O_CLOEXEC | (mode == runtime::OpenMode::read ? O_RDONLY : O_RDWR | O_CREAT);
  if (mode == runtime::OpenMode::replace) flags |= O_TRUNC;
  Descriptor descriptor(::open(path.c_str(), flags, 0666));
  if (!descriptor.valid()) return system_error(errno, "open", path);
  return std::make_shared<File>(std::move(descriptor), path);
}

Result<std::shared_ptr<runtime::File>> Disk::lock(const std::string& path) {
  std::shared_ptr<runtime::File> file = SKIDWAY_TRY(open(path, runtime::OpenMode::write));
  // A record lock, because that is the kind that Java takes.
  struct flock whole_file = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (::fcntl(descriptor_of(*file), F_OFD_SETLK, &whole_file) == 0) return file;
  if (errno == EAGAIN || errno == EACCES)
    return fail(Failure::in_use, "{} is locked by another process", path);
  return system_error(errno, "lock", path);
}

bool Disk::exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

Result<std::vector<runtime::DirectoryEntry>> Disk::list(const std::string& directory) {
  std::vector<runtime::DirectoryEntry> entries;
  std::error_code error;
  std::filesystem::directory_iterator entry(directory, error);
  for (; !error && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    std::error_code vanished;
    entries.push_back({entry->path().filename(), entry->is_directory(vanished)});
  }
  if (error) return system_error(error.value(), "list", directory);
  std::ranges::sort(entries, {}, &runtime::DirectoryEntry::name);
  return entries;
}

Result<> Disk::make_directory(const std::string& path) {
  if (::mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) return system_error(errno, "create", path);
  return {};
}

Result<> Disk::rename(const std::string& from, const std::string& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) return system_error(errno, "rename", from);
  return {};
}

Result<> Disk::remove(const std::string& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (error) return system_error(error.value(), "remove", path);
  return {};
}

Result<> Disk::sync_directory(const std::string& path) {
  const Descriptor directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory.valid() || ::fsync(directory.get()) != 0) return system_error(errno, "sync", path);
  return {};
}

}  // namespace skidway::linux
