// Time as plain values. Only a loop can say what time it is.
#pragma once

#include <chrono>
#include <cstdint>

namespace skidway {

using Duration = std::chrono::nanoseconds;
using Millis = std::chrono::milliseconds;
// Monotonic, so it measures timeouts. Timestamps that are stored or sent are `int64_t ..._ms` since 1970.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

using namespace std::chrono_literals;

constexpr int64_t to_millis(Duration duration) {
  return std::chrono::duration_cast<Millis>(duration).count();
}

}  // namespace skidway
