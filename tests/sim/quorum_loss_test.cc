// What goes on, and what does not, on the side of a fault that has no quorum.
#include <gtest/gtest.h>

#include <deque>

#include "protocol/messages/create_topics_request.h"
#include "protocol/messages/metadata_request.h"
#include "protocol/messages/produce_request.h"
#include "protocol/record_batch.h"
#include "sim/cluster.h"
#include "sim/workload.h"

namespace skidway::sim {
namespace {

constexpr int partitions = 6;

class Visitor {
 public:
  Visitor(World& world, const Endpoint& broker)
      : world_(world), client_(world.add_machine("visitor of " + broker.host).add_loop(), broker, "test") {}

  bool creates(const std::string& topic) {
    const protocol::CreateTopicsRequest request{.topics = {{topic, 1, 1}}, .timeout_ms = 5000};
    const auto response = world_.finish(client_.call(request, 60s));
    return response && response->topics.at(0).error_code == protocol::ErrorCode::none;
  }

  // With acks=1, which asks the least.
  int partitions_that_take_a_write() {
    const protocol::MetadataRequest lookup{.topics = {{{.name = payments_topic}}}};
    const Uuid topic_id = world_.finish(client_.call(lookup, 1s)).value().topics.at(0).topic_id;
    int taken = 0;
    for (int32_t partition = 0; partition < partitions; ++partition) {
      protocol::BatchBuilder batch;
      batch.add(0, std::nullopt, as_bytes("note"));
      protocol::ProduceRequest request{.acks = 1, .timeout_ms = 500};
      request.topic_data = {{payments_topic, topic_id, {{partition, batch.finish()}}}};
      const protocol::ProduceResponse response = world_.finish(client_.call(request, 1s)).value();
      if (response.responses.at(0).partition_responses.at(0).error_code == protocol::ErrorCode::none) ++taken;
    }
    return taken;
  }

 private:
  World& world_;
  rpc::Client client_;
};

std::deque<Visitor> visitors_of(World& world, const Cluster& cluster) {
  std::deque<Visitor> visitors;
  for (const Endpoint& broker : cluster.broker_endpoints()) visitors.emplace_back(world, broker);
  return visitors;
}

TEST(QuorumLoss, TwoOfThreeNodesTakeWritesAndAdminChangesAndTheOneCutOffTakesNeither) {
  // One of them is the active controller.
  for (int alone = 0; alone < 3; ++alone) {
    World world(1);
    Cluster cluster(world, {});
    Workload workload(world, cluster.broker_endpoints(), partitions);
    std::deque<Visitor> visitors = visitors_of(world, cluster);
    ASSERT_TRUE(workload.makes_progress(5));
    ASSERT_GT(visitors[alone].partitions_that_take_a_write(), 0);
    const std::array others{(alone + 1) % 3, (alone + 2) % 3};
    for (const int other : others) world.cut(cluster.machine(alone).host(), cluster.machine(other).host());
    world.run_for(3s);

    EXPECT_EQ(visitors[alone].partitions_that_take_a_write(), 0);
    EXPECT_FALSE(visitors[alone].creates("lonely"));
    EXPECT_EQ(visitors[others[0]].partitions_that_take_a_write() +
                  visitors[others[1]].partitions_that_take_a_write(),
              partitions);
    for (const int other : others) EXPECT_TRUE(visitors[other].creates(fmt::format("through{}", other)));
    EXPECT_TRUE(workload.makes_progress(20));
    world.heal();
    EXPECT_TRUE(workload.finish());
  }
}

TEST(QuorumLoss, WithTwoOfThreeControllersDeadNoAdminChangeSucceedsAndTheBrokersServeOn) {
  for (int survivor = 0; survivor < 3; ++survivor) {
    World world(1);
    Cluster cluster(world, {.brokers = 3});
    Workload workload(world, cluster.broker_endpoints(), partitions);
    std::deque<Visitor> visitors = visitors_of(world, cluster);
    ASSERT_TRUE(workload.makes_progress(5));
    cluster.kill((survivor + 1) % 3);
    cluster.kill((survivor + 2) % 3);

    for (Visitor& visitor : visitors) EXPECT_FALSE(visitor.creates("refused"));
    EXPECT_TRUE(workload.makes_progress(100));
    cluster.start((survivor + 1) % 3);
    EXPECT_TRUE(visitors[0].creates("accepted"));
    EXPECT_TRUE(workload.finish());
  }
}

}  // namespace
}  // namespace skidway::sim
