// Rare branches, known by what they log. A run of seeds that never reaches one proves nothing about it.
#pragma once

#include <map>
#include <span>

#include "sim/seeds.h"

namespace skidway::sim {

// As `for_each_seed`. A run of at least `enough` seeds must reach every probe.
template <class Scenario>
void for_each_seed_reaching(std::span<const std::string_view> probes, int count, int enough,
                            Scenario scenario) {
  std::map<std::string_view, std::ptrdiff_t> reached;
  int seeds = 0;
  for_each_seed(count, [&](World& world) {
    scenario(world);
    ++seeds;
    for (const std::string_view probe : probes) reached[probe] += world.times_logged(probe);
  });
  for (const auto& [probe, times] : reached) {
    EXPECT_TRUE(times > 0 || seeds < enough) << "no seed reached: " << probe;
  }
}

}  // namespace skidway::sim
