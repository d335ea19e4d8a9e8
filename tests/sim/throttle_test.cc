// How long copies take, by the simulated clock.

#include <gtest/gtest.h>

#include "metadata/image.h"
#include "protocol/messages/alter_partition_reassignments_request.h"
#include "protocol/messages/alter_replica_log_dirs_request.h"
#include "protocol/messages/incremental_alter_configs_request.h"
#include "protocol/messages/produce_request.h"
#include "protocol/messages/set_replica_count_request.h"
#include "protocol/record_batch.h"
#include "sim/cluster.h"
#include "sim/route.h"

namespace skidway::sim {
namespace {

using protocol::ErrorCode;
using runtime::Task;

constexpr int batch_bytes = 10'000;
constexpr const char* rate = "100000";

// A partition with one replica, which holds what takes 20 s at that rate.
class Throttles : public testing::Test {
 protected:
  void SetUp() override {
    protocol::CreateTopicsRequest request;
    request.topics = {{payments_topic, -1, -1, {{0, {NodeId(1)}}}}};
    finish(route.create(request));
    finish(write(200, 0s));
  }
  void finish(Task<> task) {
    runtime::TaskScope scope;
    scope.spawn(std::move(task));
    ASSERT_TRUE(world.run_until([&] { return scope.empty(); }, 60s));
  }
  template <class Request>
  Task<> send(Request request) {
    const auto answer = co_await route.ask(std::move(request));
    EXPECT_TRUE(answer.has_value());
  }
  Task<> write(int batches, Duration pause) {
    Route own = route.twin();
    const Route::TopicMetadata topic = co_await own.describe();
    const auto error_of = [this](const protocol::ProduceResponse& response) {
      const ErrorCode error = response.responses.at(0).partition_responses.at(0).error_code;
      blocked |=
          error == ErrorCode::not_enough_replicas || error == ErrorCode::not_enough_replicas_after_append;
      return error;
    };
    for (; batches > 0; --batches) {
      protocol::BatchBuilder batch;
      batch.add(loop.wall_time_ms(), std::nullopt, as_bytes(std::string(batch_bytes, 'x')));
      protocol::ProduceRequest request{.acks = -1, .timeout_ms = 1500};
      request.topic_data = {{payments_topic, topic.topic_id, {{0, batch.finish()}}}};
      co_await own.insist(std::move(request), error_of);
      co_await runtime::sleep(loop, pause);
    }
  }
  void set(int8_t type, std::string name, std::string key, std::string value) {
    finish(send(protocol::IncrementalAlterConfigsRequest{
        .resources = {{type, std::move(name), {{std::move(key), 0, std::move(value)}}}}}));
  }
  Task<> await_copy() {
    for (size_t copies = 0; copies < 2;) {
      const Route::TopicMetadata topic = co_await route.describe();
      copies = topic.partitions.at(0).isr_nodes.size();
    }
  }
  template <class Wait>
  double seconds_for(Wait wait) {
    const Instant start = world.now();
    wait();
    return std::chrono::duration<double>(world.now() - start).count();
  }
  double seconds_to_reassign() {
    finish(send(protocol::AlterPartitionReassignmentsRequest{
        .topics = {{payments_topic, {{0, {{NodeId(1), NodeId(2)}}}}}}}));
    return seconds_for([this] { finish(await_copy()); });
  }

  World world{1};
  Cluster cluster{world, {.two_directories = true}};
  std::vector<Endpoint> brokers = cluster.broker_endpoints();
  runtime::Loop& loop = world.add_machine("clients").add_loop();
  Route route{loop, brokers, 0};
  bool blocked = false;
};

TEST_F(Throttles, OfTheLeaderHoldsAReassignmentToItsRate) {
  set(metadata::ConfigResource::broker, "1", "leader.replication.throttled.rate", rate);
  set(metadata::ConfigResource::topic, payments_topic, "leader.replication.throttled.replicas", "0:1");
  EXPECT_NEAR(seconds_to_reassign(), 20, 2);
}

TEST_F(Throttles, OfTheFollowerHoldsAReassignmentToItsRate) {
  set(metadata::ConfigResource::broker, "", "follower.replication.throttled.rate", rate);
  set(metadata::ConfigResource::topic, payments_topic, "follower.replication.throttled.replicas", "0:2");
  EXPECT_NEAR(seconds_to_reassign(), 20, 2);
}

TEST_F(Throttles, LeaveAloneTheReplicasThatTheyDoNotName) {
  set(metadata::ConfigResource::broker, "", "follower.replication.throttled.rate", rate);
  set(metadata::ConfigResource::topic, payments_topic, "follower.replication.throttled.replicas", "0:3,1:2");
  EXPECT_LT(seconds_to_reassign(), 2);
}

TEST_F(Throttles, OfTheBalancerComesOnTopOfProducersWhoAreNeverBlocked) {
  set(metadata::ConfigResource::broker, "", "balancer.bytes.per.second", rate);
  runtime::TaskScope thrice_as_fast;
  thrice_as_fast.spawn(write(INT32_MAX, 30ms));
  finish(send(protocol::SetReplicaCountRequest{payments_topic, 2}));
  EXPECT_NEAR(seconds_for([this] { finish(await_copy()); }), 22, 4);
  EXPECT_FALSE(blocked);
}

TEST_F(Throttles, OfDirectoriesHoldsAMoveToItsRate) {
  set(metadata::ConfigResource::broker, "1", "replica.alter.log.dirs.io.max.bytes.per.second", rate);
  const bool in_first =
      cluster.machine(0).disk().exists(fmt::format("{}/{}-0", first_directory, payments_topic));
  finish(send(protocol::AlterReplicaLogDirsRequest{
      .dirs = {{in_first ? second_directory : first_directory, {{payments_topic, {0}}}}}}));
  EXPECT_NEAR(seconds_for([this] {
                world.run_until([this] { return world.times_logged("Moved payments") > 0; }, 60s);
              }),
              20, 2);
}

}  // namespace
}  // namespace skidway::sim
