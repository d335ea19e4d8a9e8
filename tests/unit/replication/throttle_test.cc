#include "replication/throttle.h"

#include <gtest/gtest.h>

#include "runtime/random.h"

namespace skidway::replication {
namespace {

TEST(Throttle, HoldsPiecesOfAnySizeToItsRate) {
  constexpr int64_t rate = 1'000'000;
  runtime::Random random(1);
  Throttle throttle;
  const Instant start = Instant() + 1h;
  int64_t copied = 0;
  for (Instant now = start; now < start + 1000s; now += random.between(0ms, 2ms)) {
    while (throttle.wait(rate, now) > 0s) now += throttle.wait(rate, now);
    const auto bytes = static_cast<int64_t>(random.below(random.one_in(50) ? 5 * rate : rate / 10));
    throttle.charge(bytes, rate, now);
    copied += bytes;
  }
  EXPECT_NEAR(static_cast<double>(copied), 1000 * rate, 6 * rate);
}

TEST(Throttle, AHigherRatePaysAnOldDebtSooner) {
  Throttle throttle;
  const Instant start = Instant() + 1h;
  throttle.charge(1'000'000, 1, start);
  EXPECT_GT(throttle.wait(1, start + 10s), 0s);
  EXPECT_EQ(throttle.wait(2'000'000, start + 11s), 0s);
}

}  // namespace
}  // namespace skidway::replication
