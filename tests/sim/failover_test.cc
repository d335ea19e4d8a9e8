// How soon, and how often, leadership moves. The times are the simulator's, so they are exact for a seed.

#include <gtest/gtest.h>

#include <algorithm>

#include "protocol/messages/metadata_request.h"
#include "sim/cluster.h"
#include "sim/workload.h"

namespace skidway::sim {
namespace {

class Failover : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(workload.makes_progress(5)); }

  std::ptrdiff_t logged(std::string_view text) const {
    return std::ranges::count_if(world.log_lines(),
                                 [&](const std::string& line) { return line.contains(text); });
  }

  // As the last node, which these tests leave alone, sees it.
  std::ptrdiff_t partitions_led_by(int node) {
    const protocol::MetadataRequest request{.topics = {{{.name = "payments"}}}};
    const protocol::MetadataResponse response = world.finish(observer.call(request, 1s)).value();
    return std::ranges::count_if(response.topics.at(0).partitions, [&](const auto& partition) {
      return partition.leader_id == NodeId(node + 1);
    });
  }

  World world{1};
  Cluster cluster{world, {}};
  Workload workload{world, cluster.broker_endpoints(), 6};
  rpc::Client observer{world.add_machine("observer").add_loop(), cluster.broker_endpoints().back(), "test"};
};

TEST_F(Failover, AKilledNodeIsFencedWithoutWaitingForItsSession) {
  // One of them is the active controller.
  for (int node = 0; node < cluster.size(); ++node) {
    cluster.kill(node);
    const std::string fencing = fmt::format("fenced broker {}: its process has ended", node + 1);
    EXPECT_TRUE(world.run_until([&] { return logged(fencing) > 0; }, 400ms)) << fencing;
    EXPECT_TRUE(workload.makes_progress(5));
    cluster.start(node);
    world.run_for(3s);
  }
  EXPECT_TRUE(workload.finish());
}

TEST_F(Failover, APreferredLeaderReturnsByItself) {
  cluster.stop(0);
  cluster.start(0);
  world.run_for(5s);
  EXPECT_EQ(partitions_led_by(0), 0);
  world.run_for(35s);
  EXPECT_EQ(partitions_led_by(0), 2);
  EXPECT_TRUE(workload.finish());
}

TEST_F(Failover, ANodeThatKeepsFailingStopsGettingLeadershipBack) {
  for (int failure = 0; failure < 5; ++failure) {
    cluster.kill(0);
    cluster.start(0);
    world.run_for(45s);
  }
  // The first failure may have been the controller's own, which its successor knows nothing of.
  EXPECT_LE(logged("back to their preferred leaders"), 2);
  EXPECT_EQ(partitions_led_by(0), 0);
}

TEST_F(Failover, ANodeWhoseDiskHangsGivesUpItsLeaderships) {
  const Duration usual = std::exchange(cluster.machine(0).pool_delay, 10min);
  world.run_for(15s);
  EXPECT_EQ(partitions_led_by(0), 0);
  EXPECT_TRUE(workload.makes_progress(20));
  cluster.machine(0).pool_delay = usual;
  cluster.kill(0);
  cluster.start(0);
  EXPECT_TRUE(workload.finish());
}

}  // namespace
}  // namespace skidway::sim
