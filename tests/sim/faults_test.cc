// Whole clusters under every fault that the simulator has.

#include <gtest/gtest.h>

#include "sim/accounts.h"
#include "sim/nemesis.h"
#include "sim/probes.h"
#include "sim/workload.h"

namespace skidway::sim {
namespace {

constexpr Duration shortest_run = 60s;
constexpr int fewest_faults = 10;
// Past every time that a clock which had jumped may have given a tombstone.
constexpr Duration clocks_ahead = 10min;

constexpr std::string_view probes[] = {
    "Compacted accounts",
    "Cut the metadata log",
    "Cutting the unfinished end",
    "Loaded the leader's snapshot",
    "Moved accounts",
    "Resigned as leader",
    "Retention removes",
    "did not commit",
    "drops its uncommitted records",
    "finished no write",
    "has lost a log directory",
    "is nearly full",
    "is offline",
    "is the most complete",
    "its heartbeats have stopped",
    "its process has ended",
    "may have lost records since",
    "no longer has directory",
    "starts anew at offset",
    "will not vote until",
};

// What nodes say of themselves, where it is evidence that clients cannot see.
void check_logs(const World& world) {
  constexpr std::string_view leading = "Leading the quorum in epoch ";
  std::set<std::string_view> epochs;
  for (const std::string_view line : world.log_lines()) {
    EXPECT_FALSE(line.contains("loses committed records")) << line;
    EXPECT_FALSE(line.contains("is damaged") && !line.contains("Input/output error")) << line;
    const size_t at = line.find(leading);
    EXPECT_TRUE(at == std::string_view::npos || epochs.insert(line.substr(at)).second) << "twice: " << line;
  }
}

void run_under_faults(World& world) {
  runtime::Random& random = world.random();
  Layout layout = Layout::any(world);
  const bool syncs = !random.one_in(4);
  layout.settings["log.ack.durability"] = syncs ? "disk" : "page-cache";
  layout.settings["replica.lag.time.max.ms"] = random.one_in(2) ? "1500" : "30000";
  layout.settings["metadata.log.max.record.bytes.between.snapshots"] = random.one_in(2) ? "3000" : "1000000";
  layout.settings["log.dir.failure.timeout.ms"] = "3000";
  layout.settings["leader.imbalance.check.interval.seconds"] = "3";
  layout.two_directories = random.one_in(3);
  for (const auto& [key, value] : Accounts::node_settings()) layout.settings[key] = value;
  if (random.one_in(4)) layout.capacity = 256 << 20;
  Cluster cluster(world, layout);
  Workload workload(world, cluster.broker_endpoints(), 3);
  std::optional<Accounts> accounts;
  if (random.one_in(2)) accounts.emplace(world, cluster.broker_endpoints());
  ASSERT_TRUE(workload.makes_progress(1));

  Nemesis nemesis(world, cluster, syncs);
  const Instant end = world.now() + shortest_run;
  for (int faults = 0; faults < fewest_faults || world.now() < end; ++faults) {
    nemesis.strike();
    world.run_for(random.between(0ms, random.one_in(3) ? 5s : 200ms));
    nemesis.relent(2);
    world.run_for(random.between(0ms, random.one_in(3) ? 3s : 100ms));
  }
  nemesis.relent(1);
  for (int node = 0; node < cluster.size(); ++node) cluster.machine(node).clock_error = clocks_ahead;
  cluster.keep_running();
  ASSERT_TRUE(workload.makes_progress(5));
  EXPECT_TRUE(workload.finish());
  if (accounts) {
    EXPECT_TRUE(accounts->finish());
  }
  check_logs(world);
}

TEST(Faults, LoseNothingAndAreFollowedByAWholeCluster) {
  for_each_seed_reaching(probes, 400, 200, run_under_faults);
}

}  // namespace
}  // namespace skidway::sim
