// Keeps background work out of producers' way. After each piece it rests as long as the piece took, so that
// it has at most half of a core and of the disk; and longer if a rate asks for that.
#pragma once

#include <algorithm>
#include <cfloat>

#include "runtime/loop.h"
#include "runtime/task.h"

namespace skidway::log {

class Pace {
 public:
  static constexpr double unlimited = DBL_MAX;
  static constexpr size_t piece_bytes = 4 << 20;

  Pace(runtime::Loop& loop, double bytes_per_second)
      : loop_(loop), bytes_per_second_(bytes_per_second), began_(loop.now()) {}

  runtime::Task<> rest_after(uint64_t bytes) {
    const Duration took = loop_.now() - began_;
    const std::chrono::duration<double> allowed(
        std::min(static_cast<double>(bytes) / bytes_per_second_, 3600.0));
    co_await runtime::sleep(loop_, std::max(took, std::chrono::duration_cast<Duration>(allowed) - took));
    began_ = loop_.now();
  }

 private:
  runtime::Loop& loop_;
  double bytes_per_second_;
  Instant began_;
};

}  // namespace skidway::log
