// Whole clusters, through one fault at a time.

#include "sim/cluster.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "protocol/messages/metadata_request.h"
#include "sim/seeds.h"
#include "sim/workload.h"

namespace skidway::sim {
namespace {

uint64_t fingerprint_of_run(uint64_t seed, int nodes) {
  World world(seed);
  Cluster cluster(world, {.controllers = nodes});
  Workload workload(world, cluster.broker_endpoints(), 2);
  EXPECT_TRUE(workload.makes_progress(10));
  cluster.cut_power(0);
  cluster.start(0);
  EXPECT_TRUE(workload.makes_progress(10));
  EXPECT_TRUE(workload.finish());
  return world.fingerprint();
}

TEST(Simulation, TheSameSeedGivesTheSameRun) {
  for (const int nodes : {1, 3}) {
    const uint64_t first = fingerprint_of_run(1, nodes);
    EXPECT_EQ(fingerprint_of_run(1, nodes), first);
    EXPECT_NE(fingerprint_of_run(2, nodes), first);
  }
}

TEST(Simulation, AllNodesLosePowerAtOnceAndNothingAcknowledged) {
  for_each_seed(20, [](World& world) {
    Cluster cluster(world, Layout::any(world));
    Workload workload(world, cluster.broker_endpoints(), 4);
    for (int round = 0; round < 3; ++round) {
      ASSERT_TRUE(workload.makes_progress(5));
      world.run_for(world.random().between(0ms, 200ms));
      for (int node = 0; node < cluster.size(); ++node) {
        cluster.machine(node).disk().loses_all_unsynced = round != 1;
        cluster.cut_power(node);
      }
      for (int node = 0; node < cluster.size(); ++node) cluster.start(node);
    }
    ASSERT_TRUE(workload.makes_progress(5));
    EXPECT_TRUE(workload.finish());
  });
}

// Shows that the test above can fail.
TEST(Simulation, WithoutSyncsThePowerCutIsNoticed) {
  World world(1);
  Cluster cluster(world, {.settings = {{"log.ack.durability", "page-cache"}}});
  Workload workload(world, cluster.broker_endpoints(), 1);
  ASSERT_TRUE(workload.makes_progress(5));
  for (int node = 0; node < cluster.size(); ++node) {
    cluster.machine(node).disk().loses_all_unsynced = true;
    cluster.cut_power(node);
  }
  for (int node = 0; node < cluster.size(); ++node) cluster.start(node);
  EXPECT_FALSE(workload.makes_progress(5) && workload.finish());
}

TEST(Simulation, TheMetadataLogDoesNotGrowWithTheClustersAge) {
  World world(1);
  Cluster cluster(world, {.settings = {{"metadata.log.max.record.bytes.between.snapshots", "2000"}}});
  Workload workload(world, cluster.broker_endpoints(), 1);
  world.run_for(60s);
  for (int node = 0; node < cluster.size(); ++node) {
    const auto files = cluster.machine(node).disk().list("/data/__cluster_metadata-0").value();
    const auto count = [&](std::string_view ending) {
      return std::ranges::count_if(files, [&](const auto& file) { return file.name.ends_with(ending); });
    };
    EXPECT_EQ(count(".checkpoint"), 1);
    EXPECT_LE(count(".log"), 3);
    EXPECT_LE(count(".snapshot"), 5);
    EXPECT_EQ(count("00000000000000000000.log"), 0);
    cluster.cut_power(node);
  }
  for (int node = 0; node < cluster.size(); ++node) cluster.start(node);
  ASSERT_TRUE(workload.makes_progress(5));
  EXPECT_TRUE(workload.finish());
}

TEST(Simulation, ABrokerWithKafkasHeartbeatSettingsIsNotFenced) {
  World world(1);
  const config::Properties kafkas{{"broker.heartbeat.interval.ms", "2000"},
                                  {"broker.session.timeout.ms", "9000"}};
  const Cluster cluster(world, {.controllers = 1, .brokers = 1, .broker_settings = kafkas});
  world.run_for(10s);
  EXPECT_EQ(world.times_logged("unfenced broker"), 1);
  EXPECT_EQ(world.times_logged(": fenced broker"), 0);
}

TEST(Simulation, ASlowMetadataCommitFencesNobody) {
  World world(1);
  Cluster cluster(world, {.controllers = 1, .brokers = 3});
  world.run_for(1s);
  cluster.machine(0).pool_delay = 5s;
  const Workload workload(world, cluster.broker_endpoints(), 1);
  world.run_for(30s);
  EXPECT_GT(world.times_logged("created topic"), 0);
  EXPECT_EQ(world.times_logged(": fenced broker"), 0);
}

TEST(Simulation, WithoutAQuorumAMissingTopicDoesNotHoldAConnection) {
  World world(1);
  Cluster cluster(world, {.controllers = 1, .brokers = 1});
  world.run_for(1s);
  cluster.kill(0);
  rpc::Client client(world.add_machine("client").add_loop(), cluster.broker_endpoints()[0], "test");
  const protocol::MetadataRequest request{.topics = {{{.name = "missing"}}}};
  EXPECT_EQ(world.finish(client.call(request, 1s)).value().topics.at(0).error_code,
            protocol::ErrorCode::unknown_topic_or_partition);
}

}  // namespace
}  // namespace skidway::sim
