// The primitives of Kafka's wire format, and the way between messages and bytes.
//
// Reading cannot fail loudly: after the first malformed field a Reader yields zeros and says so in
// `failed`. Bytes and records are slices of the input. Writing cannot fail at all.
#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/big_endian.h"
#include "base/bytes.h"
#include "base/result.h"
#include "runtime/payload.h"

namespace skidway::protocol {

// Kafka refuses longer strings, even where the length field could hold more. Longer ones are cut.
constexpr size_t longest_string = INT16_MAX;

class Writer {
 public:
  Writer() = default;
  explicit Writer(size_t capacity) : buffer_(capacity) {}

  template <std::integral T>
  void integer(T value) {
    store_big_endian(buffer_.extend(sizeof value), value);
  }
  void int8(int8_t value) { integer(value); }
  void int16(int16_t value) { integer(value); }
  void int32(int32_t value) { integer(value); }
  void int64(int64_t value) { integer(value); }
  void unsigned_varint(uint32_t value) {
    for (; value >= 0x80; value >>= 7) integer(static_cast<uint8_t>(value | 0x80));
    integer(static_cast<uint8_t>(value));
  }

  // These three write no length. Files and large slices are referred to, and small slices are copied.
  void raw(ByteSpan bytes) { buffer_.append(bytes); }
  void splice(const Bytes& bytes);
  void splice(const runtime::Payload& payload);

  // Leaves room for a number that is known only later, such as a frame's size.
  size_t reserve_int32() {
    buffer_.extend(sizeof(int32_t));
    return buffer_.size() - sizeof(int32_t);
  }
  void fill_int32(size_t reservation, int32_t value) {
    store_big_endian(buffer_.data() + reservation, value);
  }

  size_t size() const { return buffer_.size() + spliced_size_; }
  // Both leave the writer empty. `take_bytes` is for contents without slices of files.
  runtime::Payload take();
  Bytes take_bytes();

 private:
  struct Splice {
    size_t position;
    runtime::Payload::Part part;
  };

  ByteBuffer buffer_;
  std::vector<Splice> splices_;
  size_t spliced_size_ = 0;
};

class Reader {
 public:
  explicit Reader(Bytes bytes);

  template <std::integral T>
  T integer() {
    const uint8_t* at = advance(sizeof(T));
    return at == nullptr ? T{} : load_big_endian<T>(at);
  }
  int8_t int8() { return integer<int8_t>(); }
  int16_t int16() { return integer<int16_t>(); }
  int32_t int32() { return integer<int32_t>(); }
  int64_t int64() { return integer<int64_t>(); }
  uint32_t unsigned_varint() { return next_ != end_ && *next_ < 0x80 ? *next_++ : long_varint(); }

  ByteSpan raw(size_t size) {
    const uint8_t* at = advance(size);
    return at == nullptr ? ByteSpan() : ByteSpan(at, size);
  }
  Bytes slice(size_t size);
  Bytes rest() { return slice(remaining()); }

  size_t position() const { return static_cast<size_t>(next_ - bytes_.data()); }
  size_t remaining() const { return static_cast<size_t>(end_ - next_); }

  // Asks to allocate for `count` elements that are about to be read. Fails if the input is too short to
  // hold them, or if it has already expanded into many times its own size.
  bool admit(size_t count, size_t element_size);

  // `reason` is a literal. Only the first one is kept.
  void fail(const char* reason);
  bool failed() const { return failure_ != nullptr; }
  bool ok() const { return failure_ == nullptr; }
  // What went wrong, and where in `subject`.
  Error error(std::string_view subject) const;

 private:
  const uint8_t* advance(size_t size) {
    if (size <= remaining()) return std::exchange(next_, next_ + size);
    fail("it ends in the middle of a field");
    return nullptr;
  }
  uint32_t long_varint();

  Bytes bytes_;
  const uint8_t* next_;
  const uint8_t* end_;
  size_t memory_left_;
  const char* failure_ = nullptr;
};

template <class Message>
runtime::Payload encode(const Message& message, int16_t version) {
  Writer writer;
  message.encode(writer, version);
  return writer.take();
}

template <class Message>
Bytes encode_bytes(const Message& message, int16_t version) {
  Writer writer;
  message.encode(writer, version);
  return writer.take_bytes();
}

Error unknown_version(std::string_view message_name, int16_t version);

// Leaves what follows the message unread.
template <class Message>
Result<Message> decode(Reader& reader, int16_t version) {
  if (version < Message::min_version || version > Message::max_version) {
    return std::unexpected(unknown_version(Message::message_name, version));
  }
  Result<Message> message;
  message->decode(reader, version);
  if (reader.failed()) message = std::unexpected(reader.error(Message::message_name));
  return message;
}

// Ignores what follows the message, as Kafka does.
template <class Message>
Result<Message> decode(Bytes bytes, int16_t version) {
  Reader reader(std::move(bytes));
  return decode<Message>(reader, version);
}

}  // namespace skidway::protocol
