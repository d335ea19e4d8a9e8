// Values that look and compress like JSON events, and that start with their producer and sequence number.
#pragma once

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <string_view>

namespace skidway::bench {

struct RecordId {
  int32_t producer = 0;
  int64_t sequence = 0;
};

class Records {
 public:
  explicit Records(size_t size) : size_(size) {
    constexpr std::array states{"created", "paid", "packed", "shipped", "delivered", "returned"};
    constexpr std::array cities{"Lisbon", "Osaka", "Nairobi", "Toronto", "Bergen", "Adelaide", "Quito"};
    std::mt19937_64 random(1);
    while (text_.size() < text_bytes + size) {
      const std::array<uint64_t, 7> draws{random(), random(), random(), random(),
                                          random(), random(), random()};
      text_ += fmt::format(
          R"({{"order":"{:016x}","customer":{},"state":"{}","city":"{}","sku":"A-{}","quantity":{},)"
          R"("cents":{},"currency":"EUR","gift":false}},)",
          draws[0], draws[1] % 10'000'000, states[draws[2] % states.size()], cities[draws[3] % cities.size()],
          draws[4] % 100'000, 1 + draws[5] % 9, draws[6] % 100'000);
    }
  }

  void make(RecordId id, std::string& into) const {
    into.clear();
    fmt::format_to(std::back_inserter(into), R"({{"id":"{:04}-{:010}","events":[)", id.producer, id.sequence);
    const auto start = static_cast<size_t>(id.sequence * 7919 + int64_t{id.producer} * 104'729) % text_bytes;
    into.append(text_, start, size_ - into.size());
  }

  // Nothing unless the value is exactly what `make` gives for the id that it carries.
  std::optional<RecordId> recognise(std::string_view value, std::string& scratch) const {
    if (value.size() != size_) return std::nullopt;
    RecordId id;
    std::from_chars(&value[7], &value[11], id.producer);
    std::from_chars(&value[12], &value[22], id.sequence);
    make(id, scratch);
    return value == scratch ? std::optional(id) : std::nullopt;
  }

 private:
  static constexpr size_t text_bytes = 4 << 20;

  size_t size_;
  std::string text_;
};

}  // namespace skidway::bench
