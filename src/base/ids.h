// A distinct type for each kind of number, so that an epoch cannot be passed for an offset.
// Each starts as -1, which is how Kafka spells "none".
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <utility>

#include "base/format.h"

namespace skidway {

template <class Tag, class Number>
struct Numbered {
  Number value = -1;

  constexpr Numbered() = default;
  constexpr explicit Numbered(Number number) : value(number) {}

  constexpr auto operator<=>(const Numbered&) const = default;
  constexpr bool known() const { return value >= 0; }
  constexpr Numbered operator+(Number distance) const {
    return Numbered(static_cast<Number>(value + distance));
  }
  constexpr Numbered operator-(Number distance) const {
    return Numbered(static_cast<Number>(value - distance));
  }
  constexpr Number operator-(Numbered other) const { return static_cast<Number>(value - other.value); }
  std::string to_string() const { return std::to_string(value); }

  template <class Hash>
  friend Hash AbslHashValue(Hash hash, Numbered id) {
    return Hash::combine(std::move(hash), id.value);
  }
};

using Offset = Numbered<struct OffsetTag, int64_t>;
using LeaderEpoch = Numbered<struct LeaderEpochTag, int32_t>;
using NodeId = Numbered<struct NodeIdTag, int32_t>;
using BrokerEpoch = Numbered<struct BrokerEpochTag, int64_t>;
using ProducerId = Numbered<struct ProducerIdTag, int64_t>;

struct TopicPartition {
  std::string topic;
  int32_t partition = 0;

  auto operator<=>(const TopicPartition&) const = default;
  // Also the name of the partition's folder.
  std::string to_string() const { return fmt::format("{}-{}", topic, partition); }
};

}  // namespace skidway
