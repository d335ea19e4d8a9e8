// The 128-bit id of a topic, directory, cluster or incarnation. Its text is Kafka's: 22 characters of
// URL-safe base64.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/format.h"

namespace skidway {

struct Uuid {
  uint64_t high = 0;
  uint64_t low = 0;

  static std::optional<Uuid> parse(std::string_view text);

  constexpr auto operator<=>(const Uuid&) const = default;
  constexpr bool is_zero() const { return high == 0 && low == 0; }
  std::string to_string() const;

  template <class Hash>
  friend Hash AbslHashValue(Hash hash, Uuid id) {
    return Hash::combine(std::move(hash), id.high, id.low);
  }
};

}  // namespace skidway
