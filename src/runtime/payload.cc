#include "runtime/payload.h"

namespace skidway::runtime {

void Payload::add(Part part) {
  const size_t size = part.size();
  if (size == 0) return;
  if (empty()) {
    only_ = std::move(part);
  } else {
    if (several_.empty()) several_.push_back(std::move(only_));
    several_.push_back(std::move(part));
  }
  size_ += size;
}

void Payload::append(Payload other) {
  for (Part& part : other.parts()) add(std::move(part));
}

Result<Bytes> Payload::gather() const {
  if (several_.empty() && !only_.in_file()) return only_.memory;
  ByteBuffer buffer(size_);
  for (const Part& part : parts()) {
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
