#include "log/key_map.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

namespace skidway::log {
namespace {

constexpr size_t fewest_slots = 16;
constexpr size_t first_slots = 4096;
constexpr size_t growth = 4;
// Probes are short up to here, so it is passed only where the budget allows no more.
constexpr double comfortable_load = 0.6;

}  // namespace

// While it grows, the last table is there as well.
KeyMap::KeyMap(Offset first_offset, size_t budget_bytes, double load_factor, uint64_t seed)
    : first_offset_(first_offset),
      most_slots_(std::max(budget_bytes / sizeof(Slot) * growth / (growth + 1), fewest_slots)),
      load_factor_(std::clamp(load_factor, 0.1, 0.9)),
      seed_(seed) {
  size_t slots = most_slots_;
  while (slots > growth * first_slots) slots /= growth;
  slots_.resize(slots);
}

KeyMap::Slot KeyMap::hashed(ByteSpan key) const {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(key.data(), key.size(), seed_);
  return {hash.high64, static_cast<uint32_t>(hash.low64)};
}

size_t KeyMap::place_of(const Slot& wanted) const {
  auto place = static_cast<size_t>((__uint128_t{wanted.high} * slots_.size()) >> 64);
  while (slots_[place].distance != 0 &&
         (slots_[place].high != wanted.high || slots_[place].low != wanted.low)) {
    if (++place == slots_.size()) place = 0;
  }
  return place;
}

bool KeyMap::grow() {
  const double load = static_cast<double>(count_ + 1) / static_cast<double>(slots_.size());
  if (slots_.size() * growth > most_slots_) return load <= load_factor_;
  if (load <= comfortable_load) return true;
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * growth))) {
    if (slot.distance != 0) slots_[place_of(slot)] = slot;
  }
  return true;
}

bool KeyMap::put(ByteSpan key, Offset offset) {
  if (offset - first_offset_ >= UINT32_MAX) return false;
  Slot slot = hashed(key);
  slot.distance = static_cast<uint32_t>(offset - first_offset_ + 1);
  size_t place = place_of(slot);
  if (slots_[place].distance == 0) {
    if (!grow()) return false;
    place = place_of(slot);
    ++count_;
  }
  slots_[place] = slot;
  return true;
}

Offset KeyMap::latest(ByteSpan key) const {
  const Slot& slot = slots_[place_of(hashed(key))];
  return slot.distance == 0 ? Offset() : first_offset_ + (int64_t{slot.distance} - 1);
}

}  // namespace skidway::log
