// Nodes that come back with less than they had.

#include <gtest/gtest.h>

#include "sim/cluster.h"
#include "sim/workload.h"

namespace skidway::sim {
namespace {

TEST(Return, WithoutADirectoryAndLongBeforeTheQuorumStillWaitsOutTheOldSession) {
  World world(1);
  Cluster cluster(world, {.controllers = 1, .brokers = 1, .two_directories = true});
  world.run_for(1s);
  cluster.kill(0);
  cluster.kill(1);
  cluster.volume(1, second_directory).unreadable = true;
  cluster.start(1);
  world.run_for(90s);
  cluster.start(0);
  EXPECT_TRUE(world.run_until([&] { return world.times_logged("unfenced broker 2") == 2; }, 5s));
  EXPECT_GT(world.times_logged("still has a session"), 0);
}

TEST(Return, WithoutTheMetadataLogCostsNoRecord) {
  for (const bool static_voters : {false, true}) {
    World world(1);
    Cluster cluster(world, {.static_voters = static_voters});
    Workload workload(world, cluster.broker_endpoints(), 3);
    ASSERT_TRUE(workload.makes_progress(5));
    for (int node = 0; node < cluster.size(); ++node) {
      cluster.kill(node);
      ASSERT_TRUE(cluster.machine(node).disk().remove("/data/__cluster_metadata-0"));
      cluster.start(node);
      ASSERT_TRUE(world.run_until([&] { return world.times_logged("Caught up with the leader") > node; }));
      ASSERT_TRUE(workload.makes_progress(5));
    }
    EXPECT_TRUE(workload.finish());
  }
}

}  // namespace
}  // namespace skidway::sim
