// How a coordinator's records are framed: a key starts with its kind, and a value with its version.
#pragma once

#include <algorithm>
#include <cstdint>

#include "protocol/codec.h"

namespace skidway::coordinator {

template <class Message>
Bytes encode_tagged(int16_t tag, const Message& message, int16_t version) {
  protocol::Writer writer;
  writer.int16(tag);
  message.encode(writer, version);
  return writer.take_bytes();
}

template <class Value>
Bytes encode_value(const Value& value, int16_t version) {
  return encode_tagged(version, value, version);
}

// Versions after the last known one may add only tagged fields, so they read as that one does.
template <class Value>
Result<Value> decode_value(const Bytes& bytes) {
  protocol::Reader reader(bytes);
  const int16_t version = reader.int16();
  return protocol::decode<Value>(reader, std::min<int16_t>(version, Value::max_version));
}

}  // namespace skidway::coordinator
