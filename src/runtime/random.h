// A loop's source of randomness. The simulator seeds it; a real loop seeds it from the system.
// It is not for secrets.
#pragma once

#include <cstdint>

#include "base/time.h"
#include "base/uuid.h"

namespace skidway::runtime {

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next();
  // From 0 up to, but not including, `bound`.
  uint64_t below(uint64_t bound) { return next() % bound; }
  bool one_in(uint64_t count) { return below(count) == 0; }
  Duration between(Duration shortest, Duration longest);
  // Never one of Kafka's reserved ids, and its text never starts with '-', which would read as a flag.
  Uuid uuid();

 private:
  uint64_t state_;
};

}  // namespace skidway::runtime
