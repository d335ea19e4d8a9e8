#include "runtime/payload.h"

namespace skidway::runtime {

void Payload::append(Bytes bytes) {
  if (bytes.empty()) return;
  size_ += bytes.size();
  parts_.push_back({.memory = std::move(bytes)});
}

void Payload::append(FileSlice slice) {
  if (slice.size == 0) return;
  size_ += slice.size;
  parts_.push_back({.slice = std::move(slice)});
}

void Payload::append(Payload other) {
  size_ += other.size_;
  if (parts_.empty()) {
    parts_ = std::move(other.parts_);
    return;
  }
  for (Part& part : other.parts_) parts_.push_back(std::move(part));
}

Result<Bytes> Payload::gather() const {
  if (parts_.size() == 1 && !parts_.front().in_file()) return parts_.front().memory;
  ByteBuffer buffer(size_);
  for (const Part& part : parts_) {
    if (!part.in_file()) {
      buffer.append(part.memory.span());
      continue;
    }
    const FileSlice& slice = part.slice;
    const size_t read =
        SKIDWAY_TRY(slice.file->read(slice.position, {buffer.extend(slice.size), slice.size}));
    if (read != slice.size || slice.stale())
      return fail(Failure::other, "the log was truncated under a read");
  }
  return buffer.take();
}

bool Payload::operator==(const Payload& other) const {
  if (size_ != other.size_) return false;
  const Result<Bytes> ours = gather();
  const Result<Bytes> theirs = other.gather();
  return ours && theirs && *ours == *theirs;
}

}  // namespace skidway::runtime
