// The latest offset of each key in a stretch of a log, within a budget of memory. Keys are known by 96 bits
// of a hash whose seed no producer knows.
#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"

namespace skidway::log {

class KeyMap {
 public:
  KeyMap(Offset first_offset, size_t budget_bytes, double load_factor, uint64_t seed);

  // Offsets must rise. False if there is no room, and then nothing more may be put.
  bool put(ByteSpan key, Offset offset);
  // Unknown if the key has not been put.
  Offset latest(ByteSpan key) const;

 private:
  struct Slot {
    uint64_t high = 0;
    uint32_t low = 0;
    uint32_t distance = 0;  // From the first offset, plus one; 0 in an empty slot.
  };

  Slot hashed(ByteSpan key) const;
  size_t place_of(const Slot& wanted) const;
  bool grow();

  Offset first_offset_;
  size_t most_slots_;
  double load_factor_;
  uint64_t seed_;
  std::vector<Slot> slots_;
  size_t count_ = 0;
};

}  // namespace skidway::log
