#include "protocol/codec.h"

#include <algorithm>

namespace skidway::protocol {
namespace {

// Below this, a copy is cheaper than one more part in a gathered write.
constexpr size_t smallest_splice = 1024;

// Real messages grow to about five times their size when decoded; one of empty strings would grow to 32.
size_t memory_allowance(size_t input_size) {
  constexpr size_t mebibyte = 1 << 20;
  return 4 * mebibyte + std::min(8 * input_size, 256 * mebibyte);
}

}  // namespace

void Writer::splice(const Bytes& bytes) {
  if (bytes.size() < smallest_splice) return raw(bytes.span());
  splices_.push_back({buffer_.size(), {.memory = bytes}});
  spliced_size_ += bytes.size();
}

void Writer::splice(const runtime::Payload& payload) {
  for (const runtime::Payload::Part& part : payload.parts()) {
    if (part.in_file()) {
      splices_.push_back({buffer_.size(), part});
      spliced_size_ += part.size();
    } else {
      splice(part.memory);
    }
  }
}

runtime::Payload Writer::take() {
  Bytes written = buffer_.take();
  if (splices_.empty()) return written;
  runtime::Payload payload;
  size_t done = 0;
  for (auto& [position, part] : splices_) {
    payload.append(written.slice(done, position - done));
    done = position;
    if (part.in_file()) {
      payload.append(std::move(part.slice));
    } else {
      payload.append(std::move(part.memory));
    }
  }
  payload.append(written.slice(done));
  splices_.clear();
  spliced_size_ = 0;
  return payload;
}

Bytes Writer::take_bytes() {
  if (splices_.empty()) return buffer_.take();
  Result<Bytes> bytes = take().gather();
  SKIDWAY_CHECK(bytes.has_value(), "gathering slices of memory succeeds");
  return *std::move(bytes);
}

Reader::Reader(Bytes bytes)
    : bytes_(std::move(bytes)),
      next_(bytes_.data()),
      end_(next_ + bytes_.size()),
      memory_left_(memory_allowance(bytes_.size())) {}

uint32_t Reader::long_varint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 35; shift += 7) {
    const auto byte = integer<uint8_t>();
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80 && value <= UINT32_MAX) return static_cast<uint32_t>(value);
  }
  fail("a varint has more than 32 bits");
  return 0;
}

Bytes Reader::slice(size_t size) {
  const size_t from = position();
  return raw(size).empty() ? Bytes() : bytes_.slice(from, size);
}

bool Reader::admit(size_t count, size_t element_size) {
  if (count > remaining()) {
    fail("an array announces more elements than there are bytes");
  } else if (count * element_size > memory_left_) {
    fail("it has too many elements for its size");
  } else {
    memory_left_ -= count * element_size;
  }
  return ok();
}

void Reader::fail(const char* reason) {
  if (ok()) failure_ = reason;
  end_ = next_;
}

Error Reader::error(std::string_view subject) const {
  return {Failure::corrupt,
          fmt::format("malformed {} at byte {}: {}", subject, position(), ok() ? "" : failure_)};
}

Error unknown_version(std::string_view message_name, int16_t version) {
  return {Failure::unsupported, fmt::format("{} has no version {}", message_name, version)};
}

}  // namespace skidway::protocol
