// Bytes on their way to a socket: a sequence of slices of memory and of files. A fetch response refers to
// its records this way, so that large ones leave by `sendfile` and never enter the process.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "runtime/disk.h"

namespace skidway::runtime {

struct FileSlice {
  std::shared_ptr<File> file;
  uint64_t position = 0;
  size_t size = 0;
  uint32_t truncations = 0;

  static FileSlice of(std::shared_ptr<File> file, uint64_t position, size_t size) {
    const uint32_t truncations = file->truncations();
    return {std::move(file), position, size, truncations};
  }
  // The file was cut after the slice was taken, so the slice must not be sent.
  bool stale() const { return file->truncations() != truncations; }
};

class Payload {
 public:
  // Either `memory` or, where `slice.file` is set, `slice`.
  struct Part {
    Bytes memory;
    FileSlice slice;

    bool in_file() const { return slice.file != nullptr; }
    size_t size() const { return in_file() ? slice.size : memory.size(); }
  };

  Payload() = default;
  Payload(Bytes bytes) { append(std::move(bytes)); }

  void append(Bytes bytes);
  void append(FileSlice slice);
  void append(Payload other);

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::span<const Part> parts() const { return parts_; }
  std::span<Part> parts() { return parts_; }

  // Everything in one slice. Free for a single slice of memory, which is what decoding gives.
  Result<Bytes> gather() const;

  bool operator==(const Payload& other) const;

 private:
  std::vector<Part> parts_;
  size_t size_ = 0;
};

}  // namespace skidway::runtime
