#include "protocol/fields.h"

namespace skidway::protocol::fields {
namespace {

// The longest prefix that fits and does not end inside a UTF-8 sequence.
std::string_view fitting_prefix(std::string_view text) {
  if (text.size() <= longest_string) return text;
  size_t size = longest_string;
  while (size > longest_string - 3 && (static_cast<uint8_t>(text[size]) & 0xc0) == 0x80) --size;
  return text.substr(0, size);
}

}  // namespace

void put(Writer& out, const std::string& value, Format format) {
  const std::string_view text = fitting_prefix(value);
  put_length<std::string>(out, static_cast<int64_t>(text.size()), format);
  out.raw(as_bytes(text));
}

void put(Writer& out, const Bytes& value, Format format) {
  put_length<Bytes>(out, static_cast<int64_t>(value.size()), format);
  out.splice(value);
}

void put(Writer& out, const runtime::Payload& value, Format format) {
  put_length<Bytes>(out, static_cast<int64_t>(value.size()), format);
  out.splice(value);
}

void put(Writer& out, Uuid value, Format /*format*/) {
  out.integer(value.high);
  out.integer(value.low);
}

void get_contents(Reader& in, std::string& value, size_t length, Format /*format*/) {
  if (length > longest_string) return in.fail("a string is longer than 32767 bytes");
  value = as_text(in.raw(length));
}

void get_contents(Reader& in, Bytes& value, size_t length, Format /*format*/) { value = in.slice(length); }

void get(Reader& in, runtime::Payload& value, Format format) {
  const int64_t length = get_length<Bytes>(in, format);
  if (length > 0 && in.admit(1, sizeof(runtime::Payload::Part)))
    value = in.slice(static_cast<size_t>(length));
}

void get(Reader& in, Uuid& value, Format /*format*/) {
  value.high = in.integer<uint64_t>();
  value.low = in.integer<uint64_t>();
}

bool Tags::advance() {
  if (in_.position() > field_end_) {
    in_.fail("a tagged field is longer than it says");
    return false;
  }
  in_.raw(field_end_ - in_.position());
  if (left_ == 0) return false;
  --left_;
  tag_ = in_.unsigned_varint();
  const size_t size = in_.unsigned_varint();
  field_end_ = in_.position() + size;
  return in_.ok();
}

}  // namespace skidway::protocol::fields
