// Files, as far as skidway uses them. Calls block and may come from any thread. A loop makes only those
// that stay in the page cache; syncs and cold reads go through `Loop::offload`.
//
// What survives a power cut is exactly what was synced: a file's contents by `File::sync`, and its
// creation, renaming or removal by `Disk::sync_directory` on its parent.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace skidway::runtime {

// Closed when the last reference goes. An open file stays readable after it is renamed or removed.
class File {
 public:
  virtual ~File() = default;

  virtual Result<uint64_t> size() = 0;
  // Returns fewer bytes than asked for only at the end of the file.
  virtual Result<size_t> read(uint64_t position, std::span<uint8_t> into) = 0;
  // Writes all the parts, one after another, in one gathered call.
  virtual Result<> write(uint64_t position, std::span<const ByteSpan> parts) = 0;
  Result<> write(uint64_t position, ByteSpan bytes) { return write(position, std::span(&bytes, 1)); }
  Result<> truncate(uint64_t size) {
    truncations_.fetch_add(1, std::memory_order_release);
    return resize(size);
  }
  virtual Result<> sync() = 0;
  // Brings a range into the page cache, so that sending it will not block a loop.
  virtual void prefetch(uint64_t position, uint64_t size) = 0;
  // Sets room aside for the file to grow to `bytes`, where that is possible; its size stays. 0 gives back
  // what lies beyond the end, and must not run beside a write.
  virtual void reserve(uint64_t bytes) = 0;
  // Grows the file to `size` with room of its own, without writing it.
  virtual Result<> allocate(uint64_t size) = 0;

  // Lets a slice that waits to be sent notice that its bytes may have changed.
  uint32_t truncations() const { return truncations_.load(std::memory_order_acquire); }

 protected:
  virtual Result<> resize(uint64_t size) = 0;

 private:
  std::atomic<uint32_t> truncations_ = 0;
};

enum class OpenMode : uint8_t {
  read,     // It must exist.
  update,   // Read and write; it must exist.
  write,    // Read and write; created if missing.
  replace,  // Read and write; created, or emptied.
};

struct DirectoryEntry {
  std::string name;
  bool is_directory = false;
};

struct FileStatus {
  uint64_t size = 0;
  int64_t modified_ms = 0;
};

// Of a file system.
struct Space {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
};

// Hears of each change that finds its file system full, on the thread that makes it.
class Relief {
 public:
  virtual ~Relief() = default;
  // True if it has freed some room, so that the change is worth another try.
  virtual bool make_room(const std::string& path, uint64_t bytes) = 0;
};

// A missing path is `Failure::not_found`. A change that may work later, because it lacks only room or a file
// descriptor, is `Failure::no_space`; a part of such a write may have happened. A failed sync is never that.
// Every error's message names the path.
class Disk {
 public:
  virtual ~Disk() = default;

  virtual Result<std::shared_ptr<File>> open(const std::string& path, OpenMode mode) = 0;
  // Creates the file and holds it against other processes, Kafka's included, until it is closed.
  // `Failure::in_use` if another holds it.
  virtual Result<std::shared_ptr<File>> lock(const std::string& path) = 0;
  virtual bool exists(const std::string& path) = 0;
  // Sorted by name.
  virtual Result<std::vector<DirectoryEntry>> list(const std::string& directory) = 0;
  // One level; it is fine if it exists.
  virtual Result<> make_directory(const std::string& path) = 0;
  virtual Result<> rename(const std::string& from, const std::string& to) = 0;
  // A file, or a directory with all that is in it; it is fine if it is missing.
  virtual Result<> remove(const std::string& path) = 0;
  virtual Result<> sync_directory(const std::string& path) = 0;
  virtual Result<FileStatus> status(const std::string& path) = 0;
  virtual Result<> set_modified(const std::string& path, int64_t wall_time_ms) = 0;
  virtual Result<Space> space(const std::string& path) = 0;
  // Takes all rights from users other than the owner and the group, where there are users. What is created
  // here never has them.
  virtual Result<> make_private(const std::string& /*path*/) { return {}; }

  // There is one at a time, for as long as its owner keeps it.
  void set_relief(std::weak_ptr<Relief> relief);
  // For implementations: asks the relief, if there is one.
  bool make_room(const std::string& path, uint64_t bytes);

  Result<Bytes> read_file(const std::string& path);
  // After a crash the file is either all old or all new; on return it is durably new.
  Result<> replace_file(const std::string& path, ByteSpan contents);
  // Creates the directory and its missing parents, durably.
  Result<> make_directories(const std::string& path);

 private:
  std::mutex relief_mutex_;
  std::weak_ptr<Relief> relief_;
};

std::string parent_directory(const std::string& path);

}  // namespace skidway::runtime
