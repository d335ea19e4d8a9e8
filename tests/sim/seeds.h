// SKIDWAY_SIM_SEEDS=first-last picks the seeds of a test, and SKIDWAY_SIM_LOG=1 prints what the nodes log.
#pragma once

#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>

#include "sim/runtime/last_words.h"
#include "sim/runtime/world.h"

namespace skidway::sim {

// Stops at the first seed that fails, and says how to replay it.
template <class Scenario>
void for_each_seed(int count, Scenario scenario) {
  long first = 1;
  long last = count;
  if (const char* seeds = std::getenv("SKIDWAY_SIM_SEEDS")) {
    ASSERT_EQ(std::sscanf(seeds, "%ld-%ld", &first, &last), 2) << "write SKIDWAY_SIM_SEEDS=first-last";
  }
  for (long seed = first; seed <= last && !testing::Test::HasFailure(); ++seed) {
    const std::string replay =
        fmt::format("replay it with SKIDWAY_SIM_SEEDS={0}-{0} SKIDWAY_SIM_LOG=1", seed);
    SCOPED_TRACE(replay);
    say_on_crash(replay);
    World world(seed);
    scenario(world);
  }
}

}  // namespace skidway::sim
