// Kafka's fixed-width encoding, for a peer that is trusted.
#pragma once

#include <err.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/big_endian.h"

namespace skidway::bench {

template <class T>
T require(T result, const char* call) {
  if (result < 0) err(1, "%s", call);
  return result;
}

struct Input {
  std::span<uint8_t> rest;

  std::span<uint8_t> take(size_t size) {
    const std::span<uint8_t> taken = rest.first(size);
    rest = rest.subspan(size);
    return taken;
  }
  template <class T>
  T get() {
    return load_big_endian<T>(take(sizeof(T)).data());
  }
  // A null string reads as empty.
  std::string_view get_string() {
    const std::span<uint8_t> text = take(std::max<int16_t>(get<int16_t>(), 0));
    return {reinterpret_cast<const char*>(text.data()), text.size()};
  }
};

struct Output {
  std::vector<uint8_t> bytes;

  uint8_t* extend(size_t size) {
    bytes.resize(bytes.size() + size);
    return bytes.data() + bytes.size() - size;
  }
  void put_bytes(std::span<const uint8_t> more) { bytes.insert(bytes.end(), more.begin(), more.end()); }
  template <class... Fields>
  void put(Fields... fields) {
    (put_one(fields), ...);
  }
  // A response: its length, the request's number, and what `write_body` puts.
  template <class Body>
  void put_response(int32_t correlation_id, Body write_body) {
    const size_t start = bytes.size();
    put(0, correlation_id);
    write_body();
    store_big_endian(&bytes[start], static_cast<int32_t>(bytes.size() - start - 4));
  }

 private:
  void put_one(std::integral auto number) { store_big_endian(extend(sizeof number), number); }
  void put_one(std::string_view text) {
    put_one(static_cast<int16_t>(text.size()));
    put_bytes({reinterpret_cast<const uint8_t*>(text.data()), text.size()});
  }
};

}  // namespace skidway::bench
