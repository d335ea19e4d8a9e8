#include "replication/fetcher.h"

#include <gtest/gtest.h>

#include <deque>

#include "protocol/messages/api_versions_request.h"
#include "protocol/record_batch.h"
#include "replication/replica_set.h"
#include "rpc/server.h"
#include "sim/runtime/world.h"

namespace skidway::replication {
namespace {

using protocol::FetchRequest;

constexpr Uuid topic_id{7, 7};
constexpr NodeId leader{2};

// A broker that follows two partitions of a leader whose answers the test gives.
class Following : public testing::Test {
 protected:
  Following() {
    EXPECT_TRUE(machine.disk().make_directories("/data"));
    image.offset = Offset(1);
    image.topic_names[topic_id] = "t";
    image.topics["t"] = {"t", topic_id};
    for (const int32_t index : {0, 1}) {
      image.topics["t"].partitions[index] = {
          .leader = leader, .replicas = {leader, settings.node_id}, .directories = {{}, {}}, .isr = {leader}};
    }
    image.brokers[leader].listeners = {{settings.inter_broker_listener_name, {"leader", 9092}}};
    ReplicaSet::Setup setup;
    setup.directories.push_back({"/data"});
    replicas.emplace(machine.add_loop(), settings, std::move(setup));
    publish();
    world.run_for(50ms);
  }

  void publish() { replicas->apply(std::make_shared<metadata::Image>(image), {.everything = true}); }

  void serve(rpc::Request request) {
    if (request.api_key() == FetchRequest::api_key) return fetches.push_back(std::move(request));
    protocol::ApiVersionsResponse response;
    response.api_keys = {{std::to_underlying(FetchRequest::api_key), 4, FetchRequest::max_version}};
    request.reply(rpc::Reply::of(protocol::encode(response, request.version())));
  }

  void answer_with_a_record() {
    protocol::BatchBuilder batch({.leader_epoch = LeaderEpoch(0)});
    batch.add(0, std::nullopt, as_bytes("v"));
    protocol::FetchResponse response{.session_id = 1};
    response.responses = {{"t", topic_id, {{.records = batch.finish()}}}};
    fetches.front().reply(rpc::Reply::of(protocol::encode(response, fetches.front().version())));
    fetches.pop_front();
    world.run_for(4ms);
  }

  Offset end() const { return replicas->find("t", 0)->log().end_offset(); }

  sim::World world{1};
  sim::Machine& machine = world.add_machine("follower");
  std::deque<rpc::Request> fetches;
  std::unique_ptr<rpc::Server> server =
      rpc::Server::listen(world.add_machine("leader").add_loop(), {"", 9092}, [this](rpc::Request request) {
        serve(std::move(request));
      }).value();
  config::Settings settings = config::Settings::from({}).value();
  metadata::Image image;
  std::optional<ReplicaSet> replicas;
};

TEST_F(Following, WaitsForASyncOnlyWhileItFollowsThatPartition) {
  machine.pool_delay = 10min;
  answer_with_a_record();
  world.run_for(50ms);
  ASSERT_EQ(end(), Offset(1));
  EXPECT_TRUE(fetches.empty());
  image.topics["t"].partitions[0].leader = NodeId();
  publish();
  world.run_for(50ms);
  EXPECT_EQ(fetches.size(), 1);
}

TEST_F(Following, DropsTheAnswerToAFetchOfAnEarlierEpoch) {
  image.topics["t"].partitions[0].leader_epoch = LeaderEpoch(1);
  publish();
  answer_with_a_record();
  EXPECT_EQ(end(), Offset(0));
  answer_with_a_record();
  EXPECT_EQ(end(), Offset(1));
}

}  // namespace
}  // namespace skidway::replication
