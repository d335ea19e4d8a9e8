// Replicas that move between five brokers, under every fault that the simulator has.

#include <gtest/gtest.h>

#include "sim/accounts.h"
#include "sim/nemesis.h"
#include "sim/probes.h"
#include "sim/reshuffler.h"
#include "sim/workload.h"

namespace skidway::sim {
namespace {

constexpr std::string_view probes[] = {
    "cancelled the reassignment",
    "is being decommissioned",
    "is drained",
    "is to have",
    "no longer assigned here",
    "reassigning accounts",
    "reassigning __consumer_offsets",
    "starts its copy again",
    "the balancer waits",
    "the cluster is balanced",
};

void move_under_faults(World& world) {
  runtime::Random& random = world.random();
  const bool combined = random.one_in(2);
  Layout layout{.controllers = combined ? 5 : 3, .brokers = combined ? 0 : 5};
  const bool syncs = !random.one_in(4);
  layout.settings["log.ack.durability"] = syncs ? "disk" : "page-cache";
  layout.settings["replica.lag.time.max.ms"] = random.one_in(2) ? "1500" : "30000";
  layout.settings["metadata.log.max.record.bytes.between.snapshots"] = random.one_in(2) ? "3000" : "1000000";
  layout.settings["log.dir.failure.timeout.ms"] = "3000";
  layout.settings["leader.imbalance.check.interval.seconds"] = "3";
  layout.settings["balancer.bytes.per.second"] = random.one_in(2) ? "100000" : "50000000";
  layout.two_directories = random.one_in(4);
  for (const auto& [key, value] : Accounts::node_settings()) layout.settings[key] = value;
  Cluster cluster(world, layout);
  Workload workload(world, cluster.broker_endpoints(), 3);
  Accounts accounts(world, cluster.broker_endpoints());
  ASSERT_TRUE(workload.makes_progress(1));

  std::vector<NodeId> ids;
  for (int id = cluster.size() - 4; id <= cluster.size(); ++id) ids.emplace_back(id);
  Reshuffler reshuffler(world, cluster.broker_endpoints(), ids);
  Nemesis(world, cluster, syncs).rage(4s);
  for (int node = 0; node < cluster.size(); ++node) cluster.machine(node).clock_error = 10min;
  cluster.keep_running();
  ASSERT_TRUE(workload.makes_progress(5));
  ASSERT_TRUE(reshuffler.finish());
  EXPECT_TRUE(workload.finish());
  EXPECT_TRUE(accounts.finish());
  EXPECT_EQ(world.times_logged("loses committed records"), 0);
}

TEST(Reassignments, LoseNothingUnderFaults) { for_each_seed_reaching(probes, 25, 25, move_under_faults); }

}  // namespace
}  // namespace skidway::sim
