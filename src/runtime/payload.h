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
  Payload(Bytes bytes) : only_{std::move(bytes)}, size_(only_.size()) {}
  Payload(const Payload&) = default;
  Payload(Payload&& other) noexcept
      : only_(std::move(other.only_)),
        several_(std::move(other.several_)),
        size_(std::exchange(other.size_, 0)) {}
  Payload& operator=(Payload other) noexcept {
    only_ = std::move(other.only_);
    several_ = std::move(other.several_);
    size_ = other.size_;
    return *this;
  }

  void append(Bytes bytes) { add({.memory = std::move(bytes)}); }
  void append(FileSlice slice) { add({.slice = std::move(slice)}); }
  void append(Payload other);

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::span<const Part> parts() const { return const_cast<Payload*>(this)->parts(); }
  std::span<Part> parts() {
    return several_.empty() ? std::span(&only_, empty() ? 0 : 1) : std::span(several_);
  }

  // Everything in one slice. Free for a single slice of memory, which is what decoding gives.
  Result<Bytes> gather() const;

  bool operator==(const Payload& other) const;

 private:
  void add(Part part);

  // Most payloads have one part, which then costs no allocation.
  Part only_;
  std::vector<Part> several_;
  size_t size_ = 0;
};

}  // namespace skidway::runtime
