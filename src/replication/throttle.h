// Limits on copying, which all of a broker's loops share. Only replicas that are catching up ever look at
// them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>

#include "base/time.h"

namespace skidway::replication {

// Bytes are copied first and paid for afterwards, so a batch of any size gets through. The rate comes with
// each call, and a new one applies to what is still owed.
class Throttle {
 public:
  void charge(int64_t bytes, int64_t rate, Instant now) {
    const std::lock_guard lock(mutex_);
    pay(rate, now);
    debt_ += static_cast<double>(bytes);
  }

  // Zero if the debt is paid. Otherwise when to ask again.
  Duration wait(int64_t rate, Instant now) {
    const std::lock_guard lock(mutex_);
    pay(rate, now);
    if (debt_ <= 0) return 0s;
    const double seconds = debt_ / static_cast<double>(std::max<int64_t>(rate, 1));
    return std::chrono::ceil<Millis>(std::chrono::duration<double>(std::min(seconds, longest_wait_seconds)));
  }

 private:
  static constexpr double longest_wait_seconds = 0.5;
  // It makes up for the time that the copying itself takes.
  static constexpr double credit_seconds = 0.1;

  void pay(int64_t rate, Instant now) {
    const double elapsed = std::max(std::chrono::duration<double>(now - paid_at_).count(), 0.0);
    paid_at_ = std::max(paid_at_, now);
    debt_ =
        std::max(debt_ - (elapsed * static_cast<double>(rate)), -credit_seconds * static_cast<double>(rate));
  }

  std::mutex mutex_;
  double debt_ = 0;
  Instant paid_at_;
};

struct Throttles {
  Throttle leader, follower, balancer, directories;
};

// A throttle with its present rate, or no limit at all.
class Allowance {
 public:
  Allowance() = default;
  Allowance(Throttle& throttle, int64_t rate)
      : throttle_(rate == INT64_MAX ? nullptr : &throttle), rate_(rate) {}

  bool is_limited() const { return throttle_ != nullptr; }
  void charge(int64_t bytes, Instant now) const {
    if (is_limited()) throttle_->charge(bytes, rate_, now);
  }
  Duration wait(Instant now) const { return is_limited() ? throttle_->wait(rate_, now) : 0s; }
  // So that a slow copy comes in small pieces.
  int32_t piece(int32_t most_bytes) const {
    return is_limited()
               ? static_cast<int32_t>(std::min<int64_t>(std::max<int64_t>(rate_ / 16, 4096), most_bytes))
               : most_bytes;
  }

 private:
  Throttle* throttle_ = nullptr;
  int64_t rate_ = 0;
};

}  // namespace skidway::replication
