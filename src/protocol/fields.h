// How each type of field is written and read. Generated codecs are one call into this file per field.
#pragma once

#include <bit>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "base/ids.h"
#include "base/uuid.h"
#include "protocol/codec.h"
#include "protocol/error_code.h"

namespace skidway::protocol::fields {

struct Format {
  int16_t version;
  bool flexible;  // Lengths are varints, and structs end in tagged fields.
};

template <class T>
concept Struct = requires(const T& value, Writer& out) { value.encode(out, int16_t{}); };

// Types that start with a length, which is -1 for null.
template <class T>
concept Sized = requires(const T& value) { value.size(); };

template <Sized T>
void put_length(Writer& out, int64_t length, Format format) {
  if (format.flexible) return out.unsigned_varint(static_cast<uint32_t>(length + 1));
  out.integer(static_cast<std::conditional_t<std::is_same_v<T, std::string>, int16_t, int32_t>>(length));
}

template <Sized T>
int64_t get_length(Reader& in, Format format) {
  if (format.flexible) return int64_t{in.unsigned_varint()} - 1;
  return std::is_same_v<T, std::string> ? in.int16() : in.int32();
}

void put(Writer& out, const std::string& value, Format format);
void put(Writer& out, const Bytes& value, Format format);
void put(Writer& out, const runtime::Payload& value, Format format);
void put(Writer& out, Uuid value, Format format);

template <class T>
  requires std::is_arithmetic_v<T>
void put(Writer& out, T value, Format /*format*/) {
  if constexpr (std::is_same_v<T, double>) {
    out.int64(std::bit_cast<int64_t>(value));
  } else if constexpr (std::is_same_v<T, bool>) {
    out.int8(value ? 1 : 0);
  } else {
    out.integer(value);
  }
}

inline void put(Writer& out, ErrorCode value, Format /*format*/) { out.int16(static_cast<int16_t>(value)); }

template <class Tag, class Number>
void put(Writer& out, Numbered<Tag, Number> number, Format /*format*/) {
  out.integer(number.value);
}

template <Struct T>
void put(Writer& out, const T& value, Format format) {
  value.encode(out, format.version);
}

template <class T>
void put(Writer& out, const std::vector<T>& values, Format format) {
  put_length<std::vector<T>>(out, static_cast<int64_t>(values.size()), format);
  for (const T& value : values) put(out, value, format);
}

// In a version that has no null, an empty value stands in for it.
template <class T>
void put(Writer& out, const std::optional<T>& value, Format format, bool nullable) {
  if constexpr (Struct<T>) {
    if (nullable) out.int8(value ? 1 : -1);
  }
  if (value) return put(out, *value, format);
  if (!nullable) return put(out, T{}, format);
  if constexpr (Sized<T>) put_length<T>(out, -1, format);
}

template <class T, class... Nullable>
void put_tagged(Writer& out, uint32_t tag, const T& value, Format format, Nullable... nullable) {
  Writer field;
  if constexpr (requires { value->encode(field, int16_t{}); }) {
    // In a tagged field, a struct's absence is marked by 0 and not by -1.
    field.int8(value ? 1 : 0);
    if (value) put(field, *value, format);
  } else {
    put(field, value, format, nullable...);
  }
  out.unsigned_varint(tag);
  out.unsigned_varint(static_cast<uint32_t>(field.size()));
  out.splice(field.take_bytes());
}

void get_contents(Reader& in, std::string& value, size_t length, Format format);
void get_contents(Reader& in, Bytes& value, size_t length, Format format);
template <class T>
void get_contents(Reader& in, std::vector<T>& values, size_t length, Format format);

// Null records read as empty ones.
void get(Reader& in, runtime::Payload& value, Format format);
void get(Reader& in, Uuid& value, Format format);

template <class T>
  requires std::is_arithmetic_v<T>
void get(Reader& in, T& value, Format /*format*/) {
  if constexpr (std::is_same_v<T, double>) {
    value = std::bit_cast<double>(in.int64());
  } else if constexpr (std::is_same_v<T, bool>) {
    value = in.int8() != 0;
  } else {
    value = in.integer<T>();
  }
}

inline void get(Reader& in, ErrorCode& value, Format /*format*/) {
  value = static_cast<ErrorCode>(in.int16());
}

template <class Tag, class Number>
void get(Reader& in, Numbered<Tag, Number>& number, Format /*format*/) {
  number.value = in.integer<Number>();
}

template <Struct T>
void get(Reader& in, T& value, Format format) {
  value.decode(in, format.version);
}

template <Sized T>
void get(Reader& in, T& value, Format format) {
  const int64_t length = get_length<T>(in, format);
  if (length < 0) return in.fail("a field that must have a value is null");
  get_contents(in, value, static_cast<size_t>(length), format);
}

template <class T>
void get(Reader& in, std::optional<T>& value, Format format, bool nullable) {
  value = T{};
  if (!nullable) return get(in, *value, format);
  if constexpr (Struct<T>) {
    if (in.int8() <= 0) return value.reset();
    get(in, *value, format);
  } else {
    const int64_t length = get_length<T>(in, format);
    if (length < 0) return value.reset();
    get_contents(in, *value, static_cast<size_t>(length), format);
  }
}

template <class T>
void get_contents(Reader& in, std::vector<T>& values, size_t length, Format format) {
  if (!in.admit(length, sizeof(T))) return;
  values = std::vector<T>(length);
  for (T& value : values) {
    get(in, value, format);
    if (in.failed()) return;
  }
}

// Steps through the tagged fields at the end of a struct, and skips what the caller does not read.
class Tags {
 public:
  explicit Tags(Reader& in) : in_(in), left_(in.unsigned_varint()), field_end_(in.position()) {}

  bool next() { return (left_ > 0 || in_.position() != field_end_) && advance(); }
  uint32_t tag() const { return tag_; }
  void skip_all() {
    while (next()) continue;
  }

 private:
  bool advance();

  Reader& in_;
  uint32_t left_;
  size_t field_end_;
  uint32_t tag_ = 0;
};

}  // namespace skidway::protocol::fields
