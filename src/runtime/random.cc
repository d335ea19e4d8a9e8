#include "runtime/random.h"

namespace skidway::runtime {

// SplitMix64. The standard distributions differ between libraries, and a seed must mean the same everywhere.
uint64_t Random::next() {
  uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return mixed ^ (mixed >> 31);
}

Duration Random::between(Duration shortest, Duration longest) {
  if (longest <= shortest) return shortest;
  return shortest + Duration(below((longest - shortest).count() + 1));
}

Uuid Random::uuid() {
  while (true) {
    const Uuid id{next(), next()};
    if (id.high != 0 && !id.to_string().starts_with('-')) return id;
  }
}

}  // namespace skidway::runtime
