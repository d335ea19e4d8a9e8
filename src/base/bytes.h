// Byte slices that share one allocation, so that a request travels from socket to log without a copy.
// Slices may cross threads. A slice keeps its whole allocation alive: copy what is to be kept for long.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

#include "base/check.h"

namespace skidway {

using ByteSpan = std::span<const uint8_t>;

inline ByteSpan as_bytes(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}
inline std::string_view as_text(ByteSpan bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class Bytes {
 public:
  Bytes() = default;
  Bytes(const Bytes& other) : block_(other.block_), data_(other.data_), size_(other.size_) {
    if (block_ != nullptr) block_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Bytes(Bytes&& other) noexcept { swap(other); }
  Bytes& operator=(Bytes other) noexcept {
    swap(other);
    return *this;
  }
  ~Bytes() {
    if (block_ != nullptr) release(block_);
  }

  static Bytes uninitialized(size_t size);
  static Bytes copy_of(ByteSpan bytes);
  static Bytes copy_of(std::string_view text) { return copy_of(as_bytes(text)); }

  const uint8_t* data() const { return data_; }
  // For the slice's only user: filling it, or stamping offsets into a batch.
  uint8_t* mutable_data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  ByteSpan span() const { return {data_, size_}; }
  std::string_view text() const { return as_text(span()); }
  bool shared() const { return block_ != nullptr && block_->references.load(std::memory_order_acquire) > 1; }

  Bytes slice(size_t from, size_t size) const {
    SKIDWAY_CHECK(from <= size_ && size <= size_ - from, "a slice lies within its bytes");
    Bytes part = *this;
    part.data_ += from;
    part.size_ = size;
    return part;
  }
  Bytes slice(size_t from) const { return slice(from, size_ - from); }

  bool operator==(const Bytes& other) const { return text() == other.text(); }

 private:
  struct Block {
    std::atomic<size_t> references;
  };

  static void release(Block* block);
  void swap(Bytes& other) noexcept {
    std::swap(block_, other.block_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  Block* block_ = nullptr;
  uint8_t* data_ = nullptr;
  size_t size_ = 0;
};

// Builds bytes at the end. Growing moves the contents, so pointers into it last until the next append.
class ByteBuffer {
 public:
  ByteBuffer() = default;
  explicit ByteBuffer(size_t capacity) : storage_(Bytes::uninitialized(capacity)) {}
  ByteBuffer(ByteBuffer&& other) noexcept
      : storage_(std::move(other.storage_)), size_(std::exchange(other.size_, 0)) {}
  ByteBuffer& operator=(ByteBuffer&& other) noexcept {
    storage_ = std::move(other.storage_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }

  uint8_t* data() const { return storage_.mutable_data(); }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  size_t capacity() const { return storage_.size(); }
  ByteSpan span() const { return {data(), size_}; }

  void reserve(size_t capacity);
  // Adds `count` uninitialised bytes and returns where they start.
  uint8_t* extend(size_t count) {
    if (count > capacity() - size_) grow(count);
    return data() + std::exchange(size_, size_ + count);
  }
  void append(ByteSpan bytes) {
    if (!bytes.empty()) std::memcpy(extend(bytes.size()), bytes.data(), bytes.size());
  }
  // Within the capacity; new bytes are whatever was written there.
  void resize(size_t size) {
    SKIDWAY_CHECK(size <= capacity(), "a buffer's size is within its capacity");
    size_ = size;
  }
  // Hands the contents over and leaves the buffer empty.
  Bytes take() { return std::exchange(storage_, {}).slice(0, std::exchange(size_, 0)); }

 private:
  void grow(size_t count);

  Bytes storage_;
  size_t size_ = 0;
};

}  // namespace skidway
