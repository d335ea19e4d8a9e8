// Kafka's wire and file formats are big-endian throughout.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>

namespace skidway {

static_assert(std::endian::native == std::endian::little);

template <std::integral T>
T load_big_endian(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return std::byteswap(value);
}

template <std::integral T>
void store_big_endian(uint8_t* to, T value) {
  value = std::byteswap(value);
  std::memcpy(to, &value, sizeof value);
}

}  // namespace skidway
