// Brokers with a directory that fails, hangs or fills.

#include <gtest/gtest.h>

#include <algorithm>

#include "protocol/messages/create_topics_request.h"
#include "protocol/messages/delete_topics_request.h"
#include "protocol/messages/describe_log_dirs_request.h"
#include "protocol/messages/list_offsets_request.h"
#include "protocol/messages/metadata_request.h"
#include "protocol/messages/produce_request.h"
#include "protocol/record_batch.h"
#include "sim/cluster.h"
#include "sim/seeds.h"
#include "sim/workload.h"

namespace skidway::sim {
namespace {

using protocol::ErrorCode;

// Asks one broker of a cluster, one request at a time.
class Operator {
 public:
  Operator(World& world, Endpoint broker)
      : world_(world),
        loop_(world.add_machine("operator-" + broker.host).add_loop()),
        broker_(std::move(broker)) {}

  // Asks again until the broker answers.
  template <class Request>
  typename Request::Response ask(const Request& request) {
    for (int attempt = 0; attempt < 100; ++attempt) {
      rpc::Client client(loop_, broker_, "operator");
      if (auto response = world_.finish(client.call(request, 5s))) return std::move(*response);
      world_.run_for(100ms);
    }
    ADD_FAILURE() << broker_.host << " does not answer";
    return {};
  }

  [[nodiscard]] bool sees(const std::function<bool()>& condition) {
    for (int attempt = 0; attempt < 300 && !condition(); ++attempt) world_.run_for(100ms);
    return condition();
  }

  void create(const std::string& topic, int32_t partitions, int16_t replicas = 1) {
    const protocol::CreateTopicsRequest request{.topics = {{topic, partitions, replicas}},
                                                .timeout_ms = 3000};
    ASSERT_EQ(ask(request).topics.at(0).error_code, ErrorCode::none);
  }

  void remove(const std::string& topic) {
    const protocol::DeleteTopicsRequest request{.topics = {{.name = topic}}, .timeout_ms = 3000};
    ASSERT_EQ(ask(request).responses.at(0).error_code, ErrorCode::none);
  }

  auto describe(const std::string& topic) {
    return ask(protocol::MetadataRequest{.topics = {{{.name = topic}}}, .allow_auto_topic_creation = false})
        .topics.at(0);
  }

  ErrorCode append(const std::string& topic, int32_t partition, size_t size = 10) {
    protocol::BatchBuilder batch;
    batch.add(loop_.wall_time_ms(), std::nullopt, as_bytes(std::string(size, 'x')));
    protocol::ProduceRequest request{.acks = -1, .timeout_ms = 1000};
    request.topic_data = {{topic, describe(topic).topic_id, {{partition, batch.finish()}}}};
    return ask(request).responses.at(0).partition_responses.at(0).error_code;
  }

  Offset end_offset(const std::string& topic, int32_t partition) {
    protocol::ListOffsetsRequest request{.replica_id = NodeId()};
    request.topics = {{topic, {{partition, LeaderEpoch(), -1}}}};
    return ask(request).topics.at(0).partitions.at(0).offset;
  }

  std::vector<int32_t> partitions_in(const std::string& directory, const std::string& topic) {
    std::vector<int32_t> indexes;
    for (const auto& result : ask(protocol::DescribeLogDirsRequest{.topics = std::nullopt}).results) {
      for (const auto& found : result.topics) {
        if (result.log_dir != directory || found.name != topic) continue;
        for (const auto& partition : found.partitions) indexes.push_back(partition.partition_index);
      }
    }
    return indexes;
  }

 private:
  World& world_;
  runtime::Loop& loop_;
  Endpoint broker_;
};

// One node with two directories, and a partition in each.
struct LoneNode {
  explicit LoneNode(World& its_world, std::optional<uint64_t> capacity = {})
      : world(its_world),
        cluster(world, {.controllers = 1, .two_directories = true, .capacity = capacity}),
        admin(world, cluster.broker_endpoints()[0]) {
    admin.create("t", 6);
    in_first = admin.partitions_in(first_directory, "t").at(0);
    in_second = admin.partitions_in(second_directory, "t").at(0);
    EXPECT_EQ(admin.append("t", in_first), ErrorCode::none);
    EXPECT_EQ(admin.append("t", in_second), ErrorCode::none);
  }

  void restart(bool cleanly) {
    cleanly ? cluster.stop(0) : cluster.cut_power(0);
    cluster.start(0);
  }
  bool led(int32_t partition) { return admin.describe("t").partitions.at(partition).leader_id.known(); }
  SimDisk::Volume& second() { return cluster.volume(0, second_directory); }

  World& world;
  Cluster cluster;
  Operator admin;
  int32_t in_first = 0;
  int32_t in_second = 0;
};

TEST(FailedDirectory, TakesOnlyItsOwnPartitionsOfflineUntilItIsRepaired) {
  for_each_seed(10, [](World& world) {
    LoneNode node(world);
    world.run_for(world.random().between(0ms, 400ms));
    node.second().unreadable = true;
    EXPECT_NE(node.admin.append("t", node.in_second), ErrorCode::none);
    ASSERT_TRUE(node.admin.sees([&] { return !node.led(node.in_second); }));

    for (int64_t run = 1; run <= 3; ++run) {
      EXPECT_EQ(node.admin.end_offset("t", node.in_first), Offset(run));
      EXPECT_EQ(node.admin.append("t", node.in_first), ErrorCode::none);
      EXPECT_EQ(node.admin.append("t", node.in_second), ErrorCode::kafka_storage_error);
      const std::string topic = fmt::format("new-{}", run);
      node.admin.create(topic, 4);
      EXPECT_EQ(node.admin.partitions_in(first_directory, topic).size(), 4);
      if (run == 3) node.cluster.mend_disk(0);
      node.restart(run == 1);
    }
    EXPECT_EQ(node.admin.end_offset("t", node.in_second), Offset(1));
    EXPECT_EQ(node.admin.append("t", node.in_second), ErrorCode::none);
  });
}

TEST(FailedDirectory, AtStartHoldsBackEvenReplicasThatTheControllerCouldNotPlace) {
  for_each_seed(10, [](World& world) {
    LoneNode node(world);
    node.admin.create("fresh", 6);
    const int32_t index = node.admin.partitions_in(second_directory, "fresh").at(0);
    ASSERT_EQ(node.admin.append("fresh", index), ErrorCode::none);
    node.second().unreadable = true;
    node.restart(false);
    EXPECT_EQ(node.admin.append("fresh", index), ErrorCode::kafka_storage_error);
    node.cluster.mend_disk(0);
    node.restart(true);
    EXPECT_TRUE(node.admin.sees([&] { return node.admin.end_offset("fresh", index) == Offset(1); }));
  });
}

TEST(FailedDirectory, DoesNotBringBackATopicThatWasMadeAgainMeanwhile) {
  World world(1);
  LoneNode node(world);
  node.second().unreadable = true;
  ASSERT_TRUE(node.admin.sees([&] { return !node.led(node.in_second); }));
  node.admin.remove("t");
  node.admin.create("t", 6);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(node.admin.append("t", node.in_second), ErrorCode::none);
  node.cluster.mend_disk(0);
  node.restart(true);
  EXPECT_EQ(node.admin.end_offset("t", node.in_second), Offset(3));
  const std::string stale = fmt::format("{}/t-{}", second_directory, node.in_second);
  EXPECT_TRUE(node.admin.sees([&] { return !node.cluster.machine(0).disk().exists(stale); }));
}

TEST(FailedDirectory, StopsTheNodeIfItHoldsTheMetadataLog) {
  World world(1);
  LoneNode node(world);
  node.cluster.allow_giving_up(0);
  node.cluster.volume(0, first_directory).unreadable = true;
  EXPECT_TRUE(world.run_until([&] { return !node.cluster.running(0); }, 5s));
}

TEST(FailedDirectory, StopsALeaderThatCannotTellTheController) {
  World world(1);
  Cluster cluster(world, {.controllers = 1, .brokers = 1, .two_directories = true});
  Operator admin(world, cluster.broker_endpoints()[0]);
  admin.create("t", 6);
  cluster.kill(0);
  cluster.volume(1, second_directory).unreadable = true;
  world.run_for(9s);
  EXPECT_TRUE(cluster.running(1));
  EXPECT_TRUE(world.run_until([&] { return !cluster.running(1); }, 5s));
}

TEST(FailedDirectory, MovesLeadershipWithoutFencingTheBroker) {
  for (const auto fault : {&SimDisk::Volume::failing, &SimDisk::Volume::hanging}) {
    World world(1);
    Cluster cluster(world, {.two_directories = true});
    Workload workload(world, cluster.broker_endpoints(), 12);
    ASSERT_TRUE(workload.makes_progress(5));
    Operator admin(world, cluster.broker_endpoints()[0]);
    const std::vector<int32_t> lost = admin.partitions_in(second_directory, payments_topic);
    cluster.volume(0, second_directory).*fault = true;
    ASSERT_TRUE(world.run_until([&] { return world.times_logged("has lost a log directory") > 0; }));
    ASSERT_TRUE(workload.makes_progress(20));
    for (const auto& partition : admin.describe(payments_topic).partitions) {
      EXPECT_EQ(std::ranges::count(partition.isr_nodes, NodeId(1)),
                1 - std::ranges::count(lost, partition.partition_index));
    }
    EXPECT_EQ(world.times_logged(": fenced broker"), 0);
    cluster.stop(0);
    EXPECT_TRUE(cluster.machine(0).disk().exists("/data/.kafka_cleanshutdown"));
    cluster.mend_disk(0);
    cluster.start(0);
    EXPECT_TRUE(workload.finish());
  }
}

// Its replicas are then made anew, and must not be taken for the ones that were in sync.
TEST(FailedDirectory, CanBeTakenOutOfLogDirsAtAnyMomentWithoutLoss) {
  for_each_seed(20, [](World& world) {
    Cluster cluster(world, {.two_directories = true});
    Workload workload(world, cluster.broker_endpoints(), 6);
    ASSERT_TRUE(workload.makes_progress(3));
    cluster.volume(0, second_directory).failing = true;
    world.run_for(world.random().between(0ms, 300ms));
    for (int node = 0; node < cluster.size(); ++node) cluster.cut_power(node);
    cluster.settings()["log.dirs"] = first_directory;
    cluster.start(0);
    cluster.settings().erase("log.dirs");
    cluster.start(1);
    world.run_for(3s);
    cluster.start(2);
    ASSERT_TRUE(workload.makes_progress(3));
    EXPECT_TRUE(workload.finish());
  });
}

}  // namespace
}  // namespace skidway::sim
