// What the consumer protocol does about storage, time and size. Its answers are in the system tests.
#include "coordinator/group/partition_lists.h"
#include "unit/coordinator/group_fixture.h"

namespace skidway::coordinator {
namespace {

using Request = ConsumerGroup::Request;
using Response = ConsumerGroup::Response;

class ConsumerGroupTest : public GroupTest {
 protected:
  // A member is its next request.
  static Request member(std::string id, std::string group = "g") {
    Request request{.group_id = std::move(group), .member_id = std::move(id), .rebalance_timeout_ms = 30'000};
    request.subscribed_topic_names = {"orders"};
    request.topic_partitions.emplace();
    return request;
  }
  static Partitions owned(const Request& member) { return partitions_of(member.topic_partitions.value()); }

  Pending<Response> send(const Request& request) {
    const Pending<Response> answer;
    groups().heartbeat(request, {1, "client", "/127.0.0.1"}, answer.callback());
    return answer;
  }
  void beat(std::span<Request> members) {
    std::vector<Pending<Response>> answers;
    for (const Request& each : members) answers.push_back(send(each));
    for (size_t i = 0; i < members.size(); ++i) {
      const Response answer = await(answers[i]);
      ASSERT_EQ(answer.error_code, ErrorCode::none);
      members[i].member_epoch = answer.member_epoch;
      list_by_topic(partitions_of(answer.assignment.value().topic_partitions),
                    members[i].topic_partitions.emplace());
    }
  }
  void settle(std::span<Request> members) {
    for (int round = 0; round < 5; ++round) {
      beat(members);
      world.run_for(1s);
    }
    EXPECT_EQ(groups().describe_consumers("g").group_state, "Stable");
  }
  Offset log_end() {
    world.run_for(100ms);
    return partition->log().end_offset();
  }
};

TEST_F(ConsumerGroupTest, AThousandMembersSettleAndThenWriteNothingUnderAnyCoordinator) {
  cluster.orders.partitions = 3000;
  std::vector<Request> members;
  for (int number = 0; number < 1000; ++number) members.push_back(member(std::to_string(number)));
  settle(members);
  std::set<PartitionId> all;
  for (const Request& each : members) {
    const Partitions share = owned(each);
    EXPECT_EQ(share.size(), 3U);
    all.insert(share.begin(), share.end());
  }
  EXPECT_EQ(all.size(), 3000U);
  EXPECT_EQ(world.times_logged("rebalances"), 2) << "one for the first member, and one for all the others";

  const Offset end = log_end();
  const auto before = groups().describe_consumers("g");
  change_coordinator();
  beat(members);
  EXPECT_TRUE(groups().describe_consumers("g") == before);
  EXPECT_EQ(log_end(), end);
}

TEST_F(ConsumerGroupTest, AJoinDoesNotGoOverTheOtherMembersTopics) {
  std::vector<Request> members;
  for (int number = 0; number < 200; ++number) {
    members.push_back(member(std::to_string(number)));
    members.back().subscribed_topic_names.value().push_back(fmt::format("replies-{}", number));
  }
  settle(members);
  EXPECT_LT(cluster.lookups, 10 * members.size());

  const auto before = groups().describe_consumers("g");
  change_coordinator();
  beat(members);
  EXPECT_TRUE(groups().describe_consumers("g") == before);
}

TEST_F(ConsumerGroupTest, TopicsThatChangeAtAnyStepOfARebalanceAreAssigned) {
  std::array members{member("a"), member("b")};
  for (int round = 0; round < 4; ++round) {
    members[1].server_assignor = round % 2 == 0 ? "range" : "uniform";
    world.run_for(round % 4 < 2 ? 0s : 2s);
    const auto under_way = send(members[1]);
    ++cluster.orders.partitions;
    members[1].member_epoch = await(under_way).member_epoch;
    settle(members);
    EXPECT_EQ(std::ssize(owned(members[0])) + std::ssize(owned(members[1])), cluster.orders.partitions);
  }
}

TEST_F(ConsumerGroupTest, TenThousandGroupsLoadAndExpire) {
  cluster.orders.partitions = 1;
  std::vector<Request> members;
  for (int number = 0; number < 10'000; ++number) members.push_back(member("m", std::to_string(number)));
  beat(members);
  change_coordinator();
  const auto count = [&](std::string_view state) {
    std::vector<protocol::ListGroupsResponse::ListedGroup> listed;
    groups().list(listed);
    return std::ranges::count(listed, state, &protocol::ListGroupsResponse::ListedGroup::group_state);
  };
  EXPECT_EQ(count("Stable"), 10'000);
  world.run_for(46s);
  EXPECT_EQ(count("Empty"), 10'000);
  world.run_for(10min);
  change_coordinator();
  EXPECT_EQ(count("Empty") + count("Stable"), 0);
}

TEST_F(ConsumerGroupTest, AMemberWaitsForItsOwnGroupsRecordsAndNoOthers) {
  cluster.orders.partitions = 1;
  std::array quiet{member("a")};
  settle(quiet);
  assign({1, 2}, {1, 2});
  const auto joining = send(member("b", "other"));
  world.run_for(1s);
  EXPECT_FALSE(joining.done());
  EXPECT_FALSE(send(member("b", "other")).done());
  EXPECT_TRUE(send(quiet[0]).done());
  EXPECT_EQ(await(joining).error_code, ErrorCode::coordinator_not_available);
}

TEST_F(ConsumerGroupTest, WithTooFewReplicasMembersStayAndNothingChanges) {
  std::array members{member("a"), member("b")};
  settle(members);
  assign({1, 2}, {1});
  EXPECT_EQ(await(send(member("c"))).error_code, ErrorCode::coordinator_not_available);
  for (int second = 0; second < 60; second += 5, world.run_for(5s)) beat({members.data(), 1});
  EXPECT_EQ(groups().describe_consumers("g").members.size(), 2U);
  assign({1}, {1});
  settle({members.data(), 1});
  EXPECT_EQ(owned(members[0]).size(), 1000U);
}

TEST_F(ConsumerGroupTest, APartitionIsNotReleasedWhileItsFormerOwnerCouldCommitForIt) {
  cluster.orders.partitions = 6;
  std::array members{member("a"), member("b"), member("c")};
  settle({members.data(), 1});
  const int32_t epoch = members[0].member_epoch;
  beat({&members[1], 1});
  beat({members.data(), 1});
  ASSERT_EQ(owned(members[0]).size(), 3U);
  world.run_for(1s);
  beat({&members[2], 1});
  beat(members);
  ASSERT_EQ(members[0].member_epoch, epoch) << "it has more to give up";
  EXPECT_TRUE(owned(members[1]).empty() && owned(members[2]).empty());
  settle(members);
}

TEST_F(ConsumerGroupTest, EpochsGoOnFromTheGenerationsOfAClassicGroupThatEmptied) {
  int32_t generation = 0;
  for (int round = 0; round < 3; ++round) {
    generation = form({request()}).front().generation_id;
    ASSERT_TRUE(world.run_until([&] { return state() == "Empty"; }, 10min));
  }
  std::vector members{member("a")};
  beat(members);
  EXPECT_GT(members[0].member_epoch, generation) << "a former member that came back could commit as before";
}

TEST_F(ConsumerGroupTest, OnlyOffsetsOfTopicsThatNobodyReadsExpire) {
  settings.offsets_retention = 1min;
  settings.offsets_retention_check_interval = 10s;
  change_coordinator();
  ASSERT_EQ(commit(outsider, 1), ErrorCode::none);
  std::array members{member("a")};
  for (int round = 0; round < 20; ++round) settle(members);
  EXPECT_EQ(fetch(), "1 4 note");
  members[0].subscribed_topic_names = {"other"};
  for (int round = 0; round < 3; ++round) settle(members);
  EXPECT_EQ(fetch(), "-1 -1 ");
}

TEST_F(ConsumerGroupTest, WhatIsTooLargeToStoreIsRefusedAndHarmsNoOtherGroup) {
  Request wordy = member("a");
  for (int number = 0; number < 5000; ++number)
    wordy.subscribed_topic_names->push_back(fmt::format("{:0>240}", number));
  EXPECT_EQ(await(send(wordy)).error_code, ErrorCode::unknown_server_error);
  EXPECT_EQ(groups().describe_consumers("g").error_code, ErrorCode::group_id_not_found);

  cluster.orders.partitions = 140'000;
  std::array members{member("a")};
  beat(members);
  world.run_for(1s);
  beat(members);
  EXPECT_EQ(groups().describe_consumers("g").group_state, "Assigning");
  EXPECT_EQ(world.times_logged("too many to store"), 1);
  EXPECT_EQ(world.times_logged("did not commit"), 0);
}

}  // namespace
}  // namespace skidway::coordinator
