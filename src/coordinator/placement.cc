#include "coordinator/placement.h"

#include <cstdlib>

namespace skidway::coordinator {
namespace {

constexpr uint32_t replacement_character = 0xFFFD;

// Takes one character off the front, or the longest start of one that is not completed.
uint32_t take_code_point(std::string_view& text) {
  const auto take = [&] {
    const auto byte = static_cast<uint8_t>(text.front());
    text.remove_prefix(1);
    return byte;
  };
  const uint8_t lead = take();
  if (lead < 0x80) return lead;
  if (lead < 0xC2 || lead > 0xF4) return replacement_character;
  const int following = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
  // The second byte's range rules out overlong forms and what lies beyond Unicode.
  uint8_t lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t highest = lead == 0xF4 ? 0x8F : 0xBF;
  uint32_t code_point = lead & (0x3FU >> following);
  for (int i = 0; i < following; ++i, lowest = 0x80, highest = 0xBF) {
    if (text.empty() || static_cast<uint8_t>(text.front()) < lowest ||
        static_cast<uint8_t>(text.front()) > highest) {
      return replacement_character;
    }
    code_point = code_point << 6 | (take() & 0x3FU);
  }
  return code_point >= 0xD800 && code_point < 0xE000 ? replacement_character : code_point;
}

}  // namespace

int32_t java_hash_code(std::string_view text) {
  uint32_t hash = 0;
  while (!text.empty()) {
    uint32_t unit = take_code_point(text);
    if (unit >= 0x10000) {
      hash = 31 * hash + 0xD800 + ((unit - 0x10000) >> 10);
      unit = 0xDC00 + (unit & 0x3FF);
    }
    hash = 31 * hash + unit;
  }
  return static_cast<int32_t>(hash);
}

int32_t partition_for(std::string_view key, int32_t partitions) {
  const int32_t hash = java_hash_code(key);
  return hash == INT32_MIN ? 0 : std::abs(hash) % partitions;
}

}  // namespace skidway::coordinator
