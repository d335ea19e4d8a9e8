// Brokers with a directory that fails, hangs or fills, and replicas that move between directories.

#include <gtest/gtest.h>

#include <algorithm>

#include "protocol/messages/alter_replica_log_dirs_request.h"
#include "protocol/messages/create_topics_request.h"
#include "protocol/messages/delete_records_request.h"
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

  Offset end_offset(const std::string& topic, int32_t partition) { return offset(topic, partition, -1); }
  Offset start_offset(const std::string& topic, int32_t partition) { return offset(topic, partition, -2); }

  ErrorCode move(const std::string& topic, int32_t partition, const std::string& directory) {
    const protocol::AlterReplicaLogDirsRequest request{.dirs = {{directory, {{topic, {partition}}}}}};
    return ask(request).results.at(0).partitions.at(0).error_code;
  }

  bool sees_in(const std::string& directory, const std::string& topic, int32_t partition) {
    return sees([&] { return std::ranges::count(partitions_in(directory, topic), partition) == 1; });
  }

  std::vector<int32_t> partitions_in(const std::string& directory, const std::string& topic) {
    std::vector<int32_t> indexes;
    for (const auto& result : ask(protocol::DescribeLogDirsRequest{.topics = std::nullopt}).results) {
      for (const auto& found : result.topics) {
        if (result.log_dir != directory || found.name != topic) continue;
        for (const auto& partition : found.partitions) {
          if (!partition.is_future_key) indexes.push_back(partition.partition_index);
        }
      }
    }
    return indexes;
  }

 private:
  Offset offset(const std::string& topic, int32_t partition, int64_t timestamp) {
    protocol::ListOffsetsRequest request{.replica_id = NodeId()};
    request.topics = {{topic, {{partition, LeaderEpoch(), timestamp}}}};
    return ask(request).topics.at(0).partitions.at(0).offset;
  }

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

constexpr uint64_t small_disk = 4 << 20;

TEST(FullDirectory, RefusesProducersWithinTheReserveUntilATopicIsDeleted) {
  for_each_seed(5, [](World& world) {
    LoneNode node(world, small_disk);
    node.admin.create("hog", 6);
    const int32_t hog = node.admin.partitions_in(second_directory, "hog").at(0);
    int accepted = 0;
    while (accepted < 1000 && node.admin.append("hog", hog, 20'000) == ErrorCode::none) ++accepted;
    EXPECT_GT(accepted, 140);
    world.run_for(30s);
    EXPECT_GT(node.cluster.machine(0).disk().space(second_directory)->free_bytes, small_disk / 12);
    EXPECT_EQ(node.admin.append("t", node.in_second), ErrorCode::kafka_storage_error);
    EXPECT_EQ(node.admin.end_offset("t", node.in_second), Offset(1));
    EXPECT_EQ(node.admin.append("t", node.in_first), ErrorCode::none);
    node.admin.create("new", 4);
    EXPECT_EQ(node.admin.partitions_in(first_directory, "new").size(), 4);

    node.admin.remove("hog");
    EXPECT_TRUE(node.admin.sees([&] { return node.admin.append("t", node.in_second) == ErrorCode::none; }));
    EXPECT_EQ(world.times_logged("is nearly full"), 1);
    EXPECT_EQ(world.times_logged("has room again"), 1);
  });
}

TEST(FullDirectory, ThatAnotherProgramFilledStillLetsTheNodeRestartAndDeleteATopic) {
  for_each_seed(9, [](World& world) {
    LoneNode node(world, small_disk);
    node.admin.create("hog", 6);
    const int32_t hog = node.admin.partitions_in(first_directory, "hog").at(0);
    for (int i = 0; i < 60; ++i) ASSERT_EQ(node.admin.append("hog", hog, 20'000), ErrorCode::none);
    const auto fill = [&] {
      node.cluster.volume(0, first_directory).foreign_bytes +=
          node.cluster.machine(0).disk().space(first_directory)->free_bytes;
    };
    fill();
    node.admin.append("hog", hog, 20'000);
    world.run_for(30s);
    fill();
    if (!world.random().one_in(3)) node.restart(world.random().one_in(2));
    EXPECT_EQ(node.admin.append("t", node.in_first), ErrorCode::kafka_storage_error);
    EXPECT_EQ(node.admin.append("t", node.in_second), ErrorCode::none);
    fill();
    node.admin.remove("hog");
    EXPECT_TRUE(node.admin.sees([&] { return node.admin.append("t", node.in_first) == ErrorCode::none; }));
    EXPECT_EQ(node.cluster.machine(0).disk().status("/data/.skidway_ballast")->size, small_disk / 16);
  });
}

TEST(FullDirectory, OfAFollowerHoldsUpNoneOfItsOtherPartitions) {
  for_each_seed(5, [](World& world) {
    Cluster cluster(world, {.settings = {{"replica.lag.time.max.ms", "3000"}},
                            .two_directories = true,
                            .capacity = 16 * small_disk});
    Workload workload(world, cluster.broker_endpoints(), 12);
    ASSERT_TRUE(workload.makes_progress(5));
    Operator admin(world, cluster.broker_endpoints()[0]);
    const std::vector<int32_t> stuck = admin.partitions_in(second_directory, payments_topic);
    cluster.volume(0, second_directory).foreign_bytes = 16 * small_disk;
    world.run_for(20s);
    for (const auto& partition : admin.describe(payments_topic).partitions) {
      if (partition.leader_id == NodeId(1)) continue;
      EXPECT_EQ(std::ranges::count(partition.isr_nodes, NodeId(1)),
                1 - std::ranges::count(stuck, partition.partition_index));
    }
    cluster.mend_disk(0);
    ASSERT_TRUE(workload.makes_progress(5));
    EXPECT_TRUE(workload.finish());
    EXPECT_EQ(world.times_logged("is offline") + world.times_logged(": fenced broker"), 0);
  });
}

std::ptrdiff_t folders_of(SimDisk& disk, const std::string& partition) {
  std::ptrdiff_t count = 0;
  for (const char* directory : {first_directory, second_directory}) {
    count += std::ranges::count_if(disk.list(directory).value(),
                                   [&](const auto& entry) { return entry.name.starts_with(partition); });
  }
  return count;
}

TEST(Move, SurvivesAPowerCutOrAStopAtAnyStep) {
  std::ptrdiff_t finished_at_start = 0;
  int seeds = 0;
  for_each_seed(300, [&](World& world) {
    LoneNode node(world);
    const int32_t index = node.in_second;
    for (int i = 1; i < 9; ++i) ASSERT_EQ(node.admin.append("t", index, 2000), ErrorCode::none);
    const protocol::DeleteRecordsRequest deletion{.topics = {{"t", {{index, Offset(4)}}}},
                                                  .timeout_ms = 1000};
    ASSERT_EQ(node.admin.ask(deletion).topics.at(0).partitions.at(0).error_code, ErrorCode::none);
    // Only the journal makes this one durable.
    ASSERT_EQ(node.admin.append("t", index), ErrorCode::none);
    ASSERT_EQ(node.admin.move("t", index, first_directory), ErrorCode::none);
    world.run_for(world.random().between(0ms, 60ms));
    node.restart(world.random().one_in(4));

    for (const char* directory : {first_directory, second_directory}) {
      ASSERT_TRUE(node.admin.sees([&] { return node.admin.move("t", index, directory) == ErrorCode::none; }));
      ASSERT_TRUE(node.admin.sees_in(directory, "t", index));
      node.restart(false);
      EXPECT_EQ(node.admin.start_offset("t", index), Offset(4));
      EXPECT_EQ(node.admin.end_offset("t", index), Offset(10));
      EXPECT_EQ(folders_of(node.cluster.machine(0).disk(), fmt::format("t-{}", index)), 1);
    }
    finished_at_start += world.times_logged("Finished the move");
    ++seeds;
  });
  EXPECT_TRUE(finished_at_start > 0 || seeds < 300) << "no power cut fell between the two renames";
}

TEST(Move, OfADirectorysLastReplicaDoesNotMakeEveryLaterCrashLookLikeALoss) {
  World world(1);
  LoneNode node(world);
  world.run_for(10s);
  for (const int32_t index : node.admin.partitions_in(second_directory, "t"))
    ASSERT_EQ(node.admin.move("t", index, first_directory), ErrorCode::none);
  ASSERT_TRUE(node.admin.sees([&] { return node.admin.partitions_in(second_directory, "t").empty(); }));
  for (int crash = 0; crash < 2; ++crash) {
    node.restart(false);
    world.run_for(10s);
  }
  EXPECT_EQ(world.times_logged("may have lost records since"), 1);
}

TEST(Move, LosesNothingIfEitherDirectoryFailsAtAnyStep) {
  for_each_seed(200, [](World& world) {
    Cluster cluster(
        world, {.controllers = 1, .settings = {{"metadata.log.dir", "/metadata"}}, .two_directories = true});
    Operator admin(world, cluster.broker_endpoints()[0]);
    admin.create("t", 6);
    const int32_t index = admin.partitions_in(second_directory, "t").at(0);
    ASSERT_EQ(admin.append("t", index), ErrorCode::none);
    ASSERT_EQ(admin.move("t", index, first_directory), ErrorCode::none);
    world.run_for(world.random().between(0ms, 60ms));
    cluster.volume(0, world.random().one_in(2) ? first_directory : second_directory).unreadable = true;
    if (world.random().one_in(2)) world.run_for(2s);
    cluster.cut_power(0);
    cluster.start(0);
    // It is either whole or offline.
    const bool served = admin.append("t", index) == ErrorCode::none;
    cluster.kill(0);
    cluster.mend_disk(0);
    cluster.start(0);
    EXPECT_TRUE(admin.sees([&] { return admin.end_offset("t", index) == Offset(served ? 2 : 1); }));
  });
}

TEST(Move, ThatAStopGaveUpNeverLeavesAnEmptyPartitionWhereItWasHeading) {
  std::ptrdiff_t given_up = 0;
  int seeds = 0;
  for_each_seed(60, [&](World& world) {
    LoneNode node(world);
    ASSERT_EQ(node.admin.move("t", node.in_second, first_directory), ErrorCode::none);
    world.run_for(world.random().between(0ms, 30ms));
    node.cluster.stop(0);
    node.cluster.volume(0, second_directory).unreadable = true;
    node.cluster.start(0);
    const bool served = node.admin.append("t", node.in_second) == ErrorCode::none;
    node.cluster.mend_disk(0);
    node.restart(true);
    EXPECT_TRUE(node.admin.sees(
        [&] { return node.admin.end_offset("t", node.in_second) == Offset(served ? 2 : 1); }));
    given_up += world.times_logged("is given up");
    ++seeds;
  });
  EXPECT_TRUE(given_up > 0 || seeds < 60);
}

TEST(Move, OfLeadersFollowersAndCoordinatorsGoesUnnoticedByClients) {
  for_each_seed(15, [](World& world) {
    Cluster cluster(world, {.two_directories = true});
    Workload workload(world, cluster.broker_endpoints(), 3);
    ASSERT_TRUE(workload.makes_progress(3));
    std::deque<Operator> admins;
    for (const Endpoint& broker : cluster.broker_endpoints()) admins.emplace_back(world, broker);
    runtime::Random& random = world.random();
    for (int round = 0; round < 60; ++round) {
      const int node = static_cast<int>(random.below(3));
      admins[node].move(random.one_in(4) ? "__consumer_offsets" : payments_topic,
                        static_cast<int32_t>(random.below(3)),
                        random.one_in(2) ? first_directory : second_directory);
      world.run_for(random.between(0ms, 150ms));
      if (!random.one_in(10)) continue;
      cluster.cut_power(node);
      cluster.start(node);
    }
    ASSERT_TRUE(workload.makes_progress(5));
    EXPECT_TRUE(workload.finish());
    EXPECT_GT(world.times_logged("Moved "), 5);
    EXPECT_EQ(world.times_logged("Cannot move") + world.times_logged("loses committed records"), 0);
  });
}

}  // namespace
}  // namespace skidway::sim
