#include <gtest/gtest.h>

#include <algorithm>

#include "protocol/messages/api_versions_request.h"
#include "protocol/messages/fetch_request.h"
#include "protocol/messages/metadata_request.h"
#include "protocol/messages/produce_request.h"
#include "rpc/client.h"
#include "rpc/server.h"
#include "sim/runtime/world.h"

namespace skidway::rpc {
namespace {

using protocol::ApiKey;
using protocol::MetadataRequest;
using protocol::ProduceRequest;

ProduceRequest produce_of(size_t size, char filler) {
  ProduceRequest request;
  request.topic_data.emplace_back().partition_data.emplace_back().records =
      Bytes::copy_of(std::string(size, filler));
  return request;
}

// A server that answers only when the test says so.
class Rpc : public testing::Test {
 protected:
  Rpc() {
    listener =
        server_loop.network()
            .listen({"", 9092}, [this](auto socket) { sessions.adopt("PLAINTEXT", std::move(socket)); })
            .value();
  }

  void receive(Request request) {
    if (request.api_key() != ApiKey::api_versions) return requests.push_back(std::move(request));
    protocol::ApiVersionsResponse versions;
    versions.api_keys = {{0, 0, 9}, {1, 4, 12}, {3, 0, 9}};
    request.reply(Reply::of(protocol::encode(versions, request.version())));
  }

  void answer_produce(size_t index) {
    protocol::ProduceResponse response;
    response.throttle_time_ms = static_cast<int32_t>(index);
    requests[index].reply(Reply::of(protocol::encode(response, requests[index].version())));
  }

  void send_produce(Client& through, size_t size, char filler = 'x') {
    through.send(produce_of(size, filler), 30s,
                 [this](auto response) { answers.push_back(response ? response->throttle_time_ms : -1); });
  }

  sim::World world{7};
  runtime::Loop& server_loop = world.add_machine("server").add_loop();
  runtime::Loop& client_loop = world.add_machine("client").add_loop();
  MemoryBudget budget{2'000'000};
  std::deque<Request> requests;
  std::vector<int> answers;
  Sessions sessions{server_loop,
                    {.largest_request_bytes = 4'000'000, .budget = &budget},
                    [this](Request request) { receive(std::move(request)); }};
  std::unique_ptr<runtime::Listener> listener;
  Client client{client_loop, {"server", 9092}, "test"};
};

TEST_F(Rpc, FramesOfAnySizeArriveWholeAndInOrder) {
  std::vector<ProduceRequest> sent;
  for (size_t i = 0; i < 200; ++i) {
    const size_t size = 1 + world.random().below(uint64_t{1} << world.random().below(21));
    sent.push_back(produce_of(size, static_cast<char>(i)));
    send_produce(client, size, static_cast<char>(i));
  }
  for (size_t i = 0; i < sent.size(); ++i) {
    ASSERT_TRUE(world.run_until([&] { return requests.size() > i; }));
    EXPECT_TRUE(protocol::decode<ProduceRequest>(requests[i].body, 9).value() == sent[i]);
    answer_produce(i);
  }
  EXPECT_TRUE(world.run_until([&] { return answers.size() == sent.size(); }));
  EXPECT_FALSE(budget.used_up());
}

TEST_F(Rpc, ProducesRunTogetherAnswerInOrderAndHoldBackOtherRequests) {
  send_produce(client, 10);
  send_produce(client, 10);
  client.send(MetadataRequest{}, 30s, [](auto) {});
  world.run_for(1s);
  ASSERT_EQ(requests.size(), 2U);
  answer_produce(1);
  world.run_for(1s);
  EXPECT_TRUE(answers.empty());
  answer_produce(0);
  world.run_for(1s);
  EXPECT_EQ(answers, (std::vector{0, 1}));
  EXPECT_EQ(requests.back().api_key(), ApiKey::metadata);
}

TEST_F(Rpc, AUsedUpBudgetHoldsBackLargeRequestsOnly) {
  Client large(client_loop, {"server", 9092}, "large");
  Client small(client_loop, {"server", 9092}, "small");
  send_produce(client, 3'000'000);
  world.run_for(1s);
  send_produce(large, 100'000);
  send_produce(small, 100);
  world.run_for(1s);
  ASSERT_EQ(requests.size(), 2U);
  EXPECT_EQ(requests[1].header.client_id, "small");
  answer_produce(0);
  EXPECT_TRUE(world.run_until([&] { return requests.size() == 3; }));
}

TEST_F(Rpc, AUsedUpBudgetLetsLargeFetchesIn) {
  Client follower(client_loop, {"server", 9092}, "follower");
  send_produce(client, 3'000'000);
  world.run_for(1s);
  protocol::FetchRequest fetch;
  fetch.topics.emplace_back().partitions.resize(5000);
  follower.send(fetch, 30s, [](auto) {});
  EXPECT_TRUE(world.run_until([&] { return requests.size() == 2; }, 1s));
}

TEST_F(Rpc, AnOversizedFrameClosesItsConnectionWithOneLogLine) {
  send_produce(client, 4'000'001);
  world.run_for(1s);
  EXPECT_EQ(answers, std::vector{-1});
  ASSERT_EQ(world.log_lines().size(), 1U);
  EXPECT_TRUE(world.log_lines()[0].contains("socket.request.max.bytes"));
}

TEST_F(Rpc, FailuresHaveTheirKindAndTheNextRequestDialsAgain) {
  EXPECT_EQ(world.finish(client.call(MetadataRequest{}, 1s)).error().kind, Failure::timed_out);
  EXPECT_EQ(world.finish(client.call(protocol::ApiVersionsRequest{}, 1s)).error().kind, Failure::unsupported);
  listener.reset();
  Client other(client_loop, {"server", 9092}, "other");
  EXPECT_EQ(world.finish(other.call(MetadataRequest{}, 1s)).error().kind, Failure::refused);
}

}  // namespace
}  // namespace skidway::rpc
