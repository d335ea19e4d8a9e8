#include "base/bytes.h"

#include <algorithm>
#include <new>

namespace skidway {

Bytes Bytes::uninitialized(size_t size) {
  Bytes bytes;
  if (size == 0) return bytes;
  bytes.block_ = new (::operator new(sizeof(Block) + size)) Block{1};
  bytes.data_ = reinterpret_cast<uint8_t*>(bytes.block_ + 1);
  bytes.size_ = size;
  return bytes;
}

Bytes Bytes::copy_of(ByteSpan bytes) {
  Bytes copy = uninitialized(bytes.size());
  std::ranges::copy(bytes, copy.data_);
  return copy;
}

void Bytes::release(Block* block) {
  if (block->references.fetch_sub(1, std::memory_order_acq_rel) == 1) ::operator delete(block);
}

void ByteBuffer::reserve(size_t capacity) {
  if (capacity <= storage_.size()) return;
  Bytes larger = Bytes::uninitialized(capacity);
  std::ranges::copy(span(), larger.mutable_data());
  storage_ = std::move(larger);
}

void ByteBuffer::grow(size_t count) {
  constexpr size_t smallest = 120;
  reserve(std::max({size_ + count, 2 * capacity(), smallest}));
}

}  // namespace skidway
