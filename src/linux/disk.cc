#include "linux/disk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>

#include "linux/descriptor.h"

namespace skidway::linux {
namespace {

// Repeats a system call that finds the file system full for as long as room can be made for it.
template <class Call>
auto with_room(runtime::Disk& disk, const std::string& path, uint64_t bytes, Call call) {
  for (;;) {
    const auto outcome = call();
    if (outcome >= 0 || (errno != ENOSPC && errno != EDQUOT)) return outcome;
    const int code = errno;
    if (disk.make_room(path, bytes)) continue;
    errno = code;
    return outcome;
  }
}

// Running out of descriptors passes, as running out of room does, and says nothing against the disk.
std::unexpected<Error> open_error(int code, std::string_view action, const std::string& path) {
  std::unexpected<Error> error = system_error(code, action, path);
  if (code == EMFILE || code == ENFILE) error.error().kind = Failure::no_space;
  return error;
}

// The kernel may have dropped the pages that it could not write, so a second try would prove nothing.
std::unexpected<Error> sync_error(int code, const std::string& path) {
  std::unexpected<Error> error = system_error(code, "sync", path);
  error.error().kind = Failure::other;
  return error;
}

class File final : public runtime::File {
 public:
  File(runtime::Disk& disk, Descriptor descriptor, std::string path)
      : disk_(disk), descriptor_(std::move(descriptor)), path_(std::move(path)) {}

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
      uint64_t bytes = 0;
      for (size_t i = 0; i < count; ++i) {
        const ByteSpan part = parts[i].subspan(i == 0 ? done_of_first : 0);
        vectors[i] = {const_cast<uint8_t*>(part.data()), part.size()};
        bytes += part.size();
      }
      const ssize_t written = with_room(disk_, path_, bytes, [&] {
        return ::pwritev(descriptor(), vectors.data(), static_cast<int>(count), position);
      });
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
    if (::fdatasync(descriptor()) != 0) return sync_error(errno, path_);
    return {};
  }

  void prefetch(uint64_t position, uint64_t size) override {
    if (size == 0) return;
    // The advice only starts the reading; touching the last byte waits for it.
    ::posix_fadvise(descriptor(), position, size, POSIX_FADV_WILLNEED);
    uint8_t last = 0;
    std::ignore = read(position + size - 1, {&last, 1});
  }

  void reserve(uint64_t bytes) override {
    if (bytes > 0) {
      std::ignore = ::fallocate(descriptor(), FALLOC_FL_KEEP_SIZE, 0, bytes);
    } else if (const Result<uint64_t> end = size()) {
      std::ignore = resize(*end);
    }
  }

  Result<> allocate(uint64_t size) override {
    if (::fallocate(descriptor(), 0, 0, size) != 0) return system_error(errno, "allocate", path_);
    return {};
  }

 private:
  Result<> resize(uint64_t size) override {
    if (::ftruncate(descriptor(), size) != 0) return system_error(errno, "truncate", path_);
    return {};
  }

  runtime::Disk& disk_;
  Descriptor descriptor_;
  std::string path_;
};

}  // namespace

int descriptor_of(const runtime::File& file) { return static_cast<const File&>(file).descriptor(); }

Result<std::shared_ptr<runtime::File>> Disk::open(const std::string& path, runtime::OpenMode mode) {
  int flags = O_CLOEXEC | (mode == runtime::OpenMode::read ? O_RDONLY : O_RDWR);
  if (mode >= runtime::OpenMode::write) flags |= O_CREAT;
  if (mode == runtime::OpenMode::replace) flags |= O_TRUNC;
  Descriptor descriptor(with_room(*this, path, 0, [&] { return ::open(path.c_str(), flags, 0660); }));
  if (!descriptor.valid()) return open_error(errno, "open", path);
  return std::make_shared<File>(*this, std::move(descriptor), path);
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
  if (error) return open_error(error.value(), "list", directory);
  std::ranges::sort(entries, {}, &runtime::DirectoryEntry::name);
  return entries;
}

Result<> Disk::make_directory(const std::string& path) {
  const int outcome = with_room(*this, path, 0, [&] { return ::mkdir(path.c_str(), 0770); });
  if (outcome != 0 && errno != EEXIST) return system_error(errno, "create", path);
  return {};
}

Result<> Disk::make_private(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return system_error(errno, "examine", path);
  if ((status.st_mode & S_IRWXO) == 0 || ::chmod(path.c_str(), status.st_mode & ~S_IRWXO) == 0) return {};
  return system_error(errno, "change the permissions of", path);
}

Result<> Disk::rename(const std::string& from, const std::string& to) {
  const int outcome = with_room(*this, to, 0, [&] { return ::rename(from.c_str(), to.c_str()); });
  if (outcome != 0) return system_error(errno, "rename", from);
  return {};
}

Result<> Disk::remove(const std::string& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (error) return open_error(error.value(), "remove", path);
  return {};
}

Result<> Disk::sync_directory(const std::string& path) {
  const Descriptor directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory.valid()) return open_error(errno, "sync", path);
  if (::fsync(directory.get()) != 0) return sync_error(errno, path);
  return {};
}

Result<runtime::FileStatus> Disk::status(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return system_error(errno, "examine", path);
  return runtime::FileStatus{static_cast<uint64_t>(status.st_size),
                             status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1'000'000};
}

Result<> Disk::set_modified(const std::string& path, int64_t wall_time_ms) {
  const int64_t ms = std::max<int64_t>(wall_time_ms, 0);
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, {ms / 1000, ms % 1000 * 1'000'000}}};
  if (::utimensat(AT_FDCWD, path.c_str(), times.data(), 0) != 0) return system_error(errno, "touch", path);
  return {};
}

Result<runtime::Space> Disk::space(const std::string& path) {
  struct statvfs status{};
  if (::statvfs(path.c_str(), &status) != 0) return system_error(errno, "examine", path);
  return runtime::Space{status.f_blocks * status.f_frsize, status.f_bavail * status.f_frsize};
}

}  // namespace skidway::linux
