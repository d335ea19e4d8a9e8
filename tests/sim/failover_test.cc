// How soon, and how often, leadership moves. The times are the simulator's, so they are exact for a seed.

#include <gtest/gtest.h>

#include <algorithm>

#include "protocol/messages/list_offsets_request.h"
#include "protocol/messages/metadata_request.h"
#include "protocol/messages/produce_request.h"
#include "protocol/record_batch.h"
#include "sim/cluster.h"
#include "sim/workload.h"

namespace skidway::sim {
namespace {

class Failover : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(workload.makes_progress(5)); }

  // As the last node, which these tests leave alone, sees it.
  std::ptrdiff_t partitions_led_by(int node) {
    const protocol::MetadataRequest request{.topics = {{{.name = "payments"}}}};
    const protocol::MetadataResponse response = world.finish(observer.call(request, 1s)).value();
    return std::ranges::count_if(response.topics.at(0).partitions, [&](const auto& partition) {
      return partition.leader_id == NodeId(node + 1);
    });
  }

  protocol::ErrorCode append_with_one_ack(int32_t partition) {
    const protocol::MetadataRequest lookup{.topics = {{{.name = "payments"}}}};
    const Uuid topic_id = world.finish(observer.call(lookup, 1s)).value().topics.at(0).topic_id;
    protocol::BatchBuilder batch;
    batch.add(0, std::nullopt, as_bytes("note"));
    protocol::ProduceRequest request{.acks = 1, .timeout_ms = 500};
    request.topic_data = {{"payments", topic_id, {{partition, batch.finish()}}}};
    return world.finish(to_first.call(request, 1s))
        .value()
        .responses.at(0)
        .partition_responses.at(0)
        .error_code;
  }

  World world{1};
  Cluster cluster{world, {}};
  Workload workload{world, cluster.broker_endpoints(), 6};
  runtime::Loop& loop = world.add_machine("observer").add_loop();
  rpc::Client observer{loop, cluster.broker_endpoints().back(), "test"};
  rpc::Client to_first{loop, cluster.broker_endpoints().front(), "test"};
};

TEST_F(Failover, AKilledNodeIsFencedWithoutWaitingForItsSession) {
  // One of them is the active controller.
  for (int node = 0; node < cluster.size(); ++node) {
    cluster.kill(node);
    const std::string fencing = fmt::format("fenced broker {}: its process has ended", node + 1);
    EXPECT_TRUE(world.run_until([&] { return world.times_logged(fencing) > 0; }, 400ms)) << fencing;
    EXPECT_TRUE(workload.makes_progress(5));
    cluster.start(node);
    world.run_for(3s);
  }
  EXPECT_TRUE(workload.finish());
}

TEST_F(Failover, TheLatestOffsetNeverGoesBackAcrossLeaders) {
  protocol::ListOffsetsRequest request{.replica_id = NodeId()};
  request.topics = {{"payments", {{.partition_index = 0, .timestamp = -1}}}};
  std::deque<rpc::Client> brokers;
  for (const Endpoint& broker : cluster.broker_endpoints()) brokers.emplace_back(loop, broker, "test");
  Offset latest;
  int refusals = 0;
  for (int round = 0; round < 9; ++round) {
    // A slow follower holds the new leader's high watermark back.
    cluster.machine((round + 2) % 3).pool_delay = 50ms;
    cluster.kill(round % 3);
    for (const Instant end = world.now() + 300ms; world.now() < end;) {
      for (rpc::Client& broker : brokers) {
        const auto response = world.finish(broker.call(request, 1s));
        if (!response) continue;
        const auto& answer = response->topics.at(0).partitions.at(0);
        if (answer.error_code == protocol::ErrorCode::offset_not_available) ++refusals;
        if (answer.error_code != protocol::ErrorCode::none) continue;
        EXPECT_GE(answer.offset, latest);
        latest = answer.offset;
      }
    }
    cluster.start(round % 3);
    world.run_for(2s);
  }
  EXPECT_GT(refusals, 0);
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
  EXPECT_LE(world.times_logged("back to their preferred leaders"), 2);
  EXPECT_EQ(partitions_led_by(0), 0);
}

TEST(UncleanElection, IsOffUntilAControllerIsStartedWithTheSetting) {
  World world(1);
  Cluster cluster(world, {.controllers = 1, .brokers = 2, .settings = {{"min.insync.replicas", "1"}}});
  Workload workload(world, cluster.broker_endpoints(), 1);
  ASSERT_TRUE(workload.makes_progress(1));
  cluster.stop(1);
  cluster.stop(2);
  cluster.start(1);
  world.run_for(30s);
  const std::string election = "for payments-0 from outside the ISR";
  EXPECT_EQ(world.times_logged(election), 0);
  cluster.settings()["unclean.leader.election.enable"] = "true";
  cluster.stop(0);
  cluster.start(0);
  EXPECT_TRUE(world.run_until([&] { return world.times_logged(election) == 1; }, 5s));
}

TEST(HungDisk, ABrokerThatCanStoreNoMetadataIsFencedEvenIfItsPartitionsAreIdle) {
  World world(1);
  Cluster cluster(world, {.controllers = 1, .brokers = 2});
  world.run_for(1s);
  cluster.machine(1).pool_delay = 10min;
  cluster.kill(2);
  world.run_for(15s);
  EXPECT_EQ(world.times_logged("fenced broker 2: it asked to be"), 1);
}

TEST_F(Failover, ANodeWhoseDiskHangsGivesUpItsLeaderships) {
  const Duration usual = std::exchange(cluster.machine(0).pool_delay, 10min);
  world.run_for(15s);
  EXPECT_EQ(partitions_led_by(0), 0);
  EXPECT_TRUE(workload.makes_progress(20));
  // It may not have seen the metadata that deposed it.
  for (int32_t partition = 0; partition < 6; ++partition)
    EXPECT_EQ(append_with_one_ack(partition), protocol::ErrorCode::not_leader_or_follower);
  cluster.machine(0).pool_delay = usual;
  cluster.kill(0);
  cluster.start(0);
  EXPECT_TRUE(workload.finish());
}

}  // namespace
}  // namespace skidway::sim
