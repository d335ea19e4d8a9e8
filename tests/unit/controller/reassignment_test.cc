#include "controller/reassignment.h"

#include "controller/duties.h"
#include "metadata/replay.h"
#include "metadata/snapshot.h"
#include "unit/controller/decisions.h"

namespace skidway::controller {
namespace {

using namespace protocol;
using metadata::Duty;

// Partition t-0 is on brokers 1, 2 and 3, and brokers 4 and 5 are empty.
class Reassignment : public Decisions {
 protected:
  void SetUp() override {
    image.features.emplace(metadata::eligible_replicas_feature, 1);
    image.configs[{metadata::ConfigResource::broker, ""}] = {{"min.insync.replicas", "2"}};
    start_cluster();
    for (const int id : {4, 5}) start(registration(id));
  }
  ErrorCode move_to(const std::optional<std::vector<NodeId>>& target, bool may_change_count = true) {
    const AlterPartitionReassignmentsRequest request{0, may_change_count, {{"t", {{0, target}}}}};
    return ask(request).responses.at(0).partitions.at(0).error_code;
  }
  ErrorCode cancel() { return move_to(std::nullopt); }
  ErrorCode set_duty(int id, Duty duty) {
    return ask(SetBrokerDutyRequest{NodeId(id), std::to_underlying(duty)}).error_code;
  }
};

TEST_F(Reassignment, AddsFirstAndRemovesOnceTheNewReplicaIsInSync) {
  ASSERT_EQ(move_to(nodes({4, 2, 3})), ErrorCode::none);
  EXPECT_EQ(partition().replicas, nodes({4, 2, 3, 1}));
  EXPECT_EQ(partition().leader, NodeId(1));
  const auto listed = ask(ListPartitionReassignmentsRequest()).topics.at(0).partitions.at(0);
  EXPECT_EQ(std::pair(listed.adding_replicas, listed.removing_replicas), std::pair(nodes({4}), nodes({1})));

  EXPECT_EQ(propose(proposal(nodes({1, 2, 3, 4}))), ErrorCode::new_leader_elected);
  EXPECT_EQ(partition().replicas, nodes({4, 2, 3}));
  EXPECT_EQ(partition().isr, nodes({2, 3, 4}));
  EXPECT_EQ(partition().leader, NodeId(4));
  EXPECT_EQ(partition().directory_on(NodeId(2)), registration(2).log_dirs[0]);
  EXPECT_TRUE(ask(ListPartitionReassignmentsRequest()).topics.empty());
}

TEST_F(Reassignment, DroppingAReplicaBeginsANewLeaderEpoch) {
  const LeaderEpoch before = partition().leader_epoch;
  ASSERT_EQ(move_to(nodes({1, 2})), ErrorCode::none);
  EXPECT_EQ(std::pair(partition().leader, partition().leader_epoch), std::pair(NodeId(1), before + 1));
}

TEST_F(Reassignment, NeverTradesAReplicaThatIsInSyncForOneThatIsNot) {
  stop(2);
  ASSERT_EQ(move_to(nodes({1, 2})), ErrorCode::none);
  EXPECT_EQ(partition().removing_replicas, nodes({3}));
  stop(3);
  EXPECT_EQ(partition().elr, nodes({3}));
  start(registration(2));
  std::ignore = propose(proposal(nodes({1, 2})));
  EXPECT_EQ(partition().replicas, nodes({1, 2}));
}

TEST_F(Reassignment, ReplacesADeadBrokerWhileAnotherIsDown) {
  stop(2);
  stop(3);
  ASSERT_EQ(move_to(nodes({1, 2, 4})), ErrorCode::none);
  std::ignore = propose(proposal(nodes({1, 4})));
  EXPECT_EQ(partition().replicas, nodes({1, 2, 4}));
}

TEST_F(Reassignment, NewReplicasDoNotRaiseTheLeastIsrUntilTheyAreInIt) {
  ASSERT_EQ(move_to(nodes({1})), ErrorCode::none);
  ASSERT_EQ(move_to(nodes({1, 2, 3})), ErrorCode::none);
  EXPECT_EQ(partition().least_isr(2), 1);
  ASSERT_EQ(propose(proposal(nodes({1, 2}))), ErrorCode::none);
  stop(2);
  EXPECT_TRUE(partition().elr.empty()) << "the high watermark moves on without it";
  start(registration(2));
  ASSERT_EQ(propose(proposal(nodes({1, 2, 3}))), ErrorCode::none);
  EXPECT_EQ(partition().least_isr(2), 2);
}

TEST_F(Reassignment, IsCancelledUnlessOnlyTheNewReplicasHoldEverything) {
  EXPECT_EQ(cancel(), ErrorCode::no_reassignment_in_progress);
  ASSERT_EQ(move_to(nodes({1, 4, 5})), ErrorCode::none);
  ASSERT_EQ(propose(proposal(nodes({1, 2, 3, 4}))), ErrorCode::none);
  const metadata::Image halfway = image;
  ASSERT_EQ(cancel(), ErrorCode::none);
  EXPECT_EQ(std::pair(partition().replicas, partition().isr), std::pair(nodes({1, 2, 3}), nodes({1, 2, 3})));

  image = halfway;
  for (const int id : {1, 2, 3}) stop(id);
  EXPECT_EQ(cancel(), ErrorCode::invalid_replica_assignment);
  EXPECT_EQ(partition().leader, NodeId(4));
}

TEST_F(Reassignment, ASecondOneTakesThePlaceOfTheFirst) {
  ASSERT_EQ(move_to(nodes({1, 2, 4})), ErrorCode::none);
  ASSERT_EQ(move_to(nodes({1, 5, 3})), ErrorCode::none);
  EXPECT_EQ(partition().replicas, nodes({1, 5, 3, 2}));
  EXPECT_EQ(std::pair(partition().adding_replicas, partition().removing_replicas),
            std::pair(nodes({5}), nodes({2})));
  ASSERT_EQ(move_to(nodes({1, 2, 3})), ErrorCode::none);
  EXPECT_FALSE(partition().is_reassigning());
}

TEST_F(Reassignment, AnUncleanElectionTakesANewReplicaOnlyOnRequestAndLast) {
  ASSERT_EQ(alter({metadata::ConfigResource::topic, "t"}, "unclean.leader.election.enable", "true"),
            ErrorCode::none);
  ASSERT_EQ(move_to(nodes({4, 1, 2, 3})), ErrorCode::none);
  ASSERT_EQ(propose(proposal(nodes({1, 2}))), ErrorCode::none);
  stop(2);
  stop(1);
  EXPECT_EQ(partition().leader, NodeId(3));
  stop(3);
  EXPECT_FALSE(partition().leader.known());
  ASSERT_EQ(elect(1), ErrorCode::none);
  EXPECT_EQ(partition().leader, NodeId(4));
}

TEST_F(Reassignment, BadTargetsAreRefused) {
  ASSERT_EQ(set_duty(5, Duty::leaving), ErrorCode::none);
  const metadata::Image before = image;
  for (const auto& target : {nodes({}), nodes({1, 1}), nodes({1, 9}), nodes({1, 2, 5})})
    EXPECT_EQ(move_to(target), ErrorCode::invalid_replica_assignment);
  EXPECT_EQ(move_to(nodes({1, 2}), false), ErrorCode::invalid_replication_factor);
  EXPECT_EQ(ask(SetReplicaCountRequest{"t", 5}).error_code, ErrorCode::invalid_replication_factor);
  EXPECT_TRUE(image == before);
}

TEST_F(Reassignment, ADrainedBrokerLeadsOnlyWhatNoOtherCan) {
  ASSERT_EQ(set_duty(1, Duty::drained), ErrorCode::none);
  EXPECT_EQ(partition().leader, NodeId(2));
  EXPECT_EQ(elect(0), ErrorCode::preferred_leader_not_available);
  stop(2);
  stop(3);
  EXPECT_EQ(partition().leader, NodeId(1));
  start(registration(2));
  EXPECT_EQ(propose(proposal(nodes({1, 2}))), ErrorCode::new_leader_elected);
  EXPECT_EQ(partition().leader, NodeId(2));
  ASSERT_EQ(set_duty(1, Duty::full), ErrorCode::none);
  EXPECT_EQ(partition().leader, NodeId(1));
}

TEST_F(Reassignment, WhatTheBalancerIsToDoOutlastsRestartsAndSnapshots) {
  ASSERT_EQ(set_duty(1, Duty::drained), ErrorCode::none);
  ASSERT_EQ(ask(SetReplicaCountRequest{"t", 4}).error_code, ErrorCode::none);
  start(registration(1, 2));
  metadata::Image loaded;
  metadata::Delta unused;
  for (const Bytes& value : metadata::snapshot_records(image))
    ASSERT_TRUE(metadata::replay(metadata::decode_record(value).value(), loaded, unused));
  EXPECT_EQ(loaded.broker(NodeId(1))->duty, Duty::drained);
  EXPECT_EQ(loaded.partition("t", 0)->wanted_replicas, 4);
}

TEST_F(Reassignment, ABrokerIsNotDecommissionedIfTooFewWouldRemain) {
  ASSERT_EQ(set_duty(4, Duty::leaving), ErrorCode::none);
  ASSERT_EQ(set_duty(1, Duty::leaving), ErrorCode::none);
  EXPECT_EQ(set_duty(2, Duty::leaving), ErrorCode::invalid_replication_factor);
  ASSERT_EQ(create(creation("new", 12)), ErrorCode::none);
  for (const auto& [index, each] : image.topic("new")->partitions)
    EXPECT_TRUE(std::ranges::is_permutation(each.replicas, nodes({2, 3, 5})));
}

TEST_F(Reassignment, AnUnregisteredBrokerIsNeitherInSyncNorEligible) {
  stop(3);
  EXPECT_EQ(ask(UnregisterBrokerRequest{NodeId(1)}).error_code, ErrorCode::none);
  EXPECT_EQ(partition().isr, nodes({2}));
  EXPECT_TRUE(partition().elr.empty());
  EXPECT_EQ(partition().leader, NodeId(2));
  EXPECT_EQ(ask(UnregisterBrokerRequest{NodeId(1)}).error_code, ErrorCode::broker_id_not_registered);
}

}  // namespace
}  // namespace skidway::controller
