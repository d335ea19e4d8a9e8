#include "unit/controller/decisions.h"

#include "controller/log_ends.h"

namespace skidway::controller {
namespace {

using namespace protocol;

const metadata::ConfigResource topic_t{metadata::ConfigResource::topic, "t"};
const metadata::ConfigResource all_brokers{metadata::ConfigResource::broker, ""};
const metadata::ConfigResource broker_2{metadata::ConfigResource::broker, "2"};

TEST_F(Decisions, RegistrationIsRefusedWithKafkasCodes) {
  start_brokers(1);
  sessions.renew(NodeId(1), 1s, {});
  const metadata::Image before = image;
  const auto refusal_of = [&](auto edit) {
    BrokerRegistrationRequest request = registration(2);
    edit(request);
    return ask(request).error_code;
  };
  EXPECT_EQ(refusal_of([](auto& request) { request.cluster_id = "other"; }),
            ErrorCode::inconsistent_cluster_id);
  EXPECT_EQ(refusal_of([](auto& request) { request.features.clear(); }), ErrorCode::unsupported_version);
  EXPECT_EQ(refusal_of([](auto& request) { request.log_dirs.clear(); }), ErrorCode::invalid_registration);
  EXPECT_EQ(refusal_of([](auto& request) { request.log_dirs = registration(1).log_dirs; }),
            ErrorCode::invalid_registration);
  EXPECT_EQ(ask(registration(1, 2, 2)).error_code, ErrorCode::duplicate_broker_registration);
  // A repeated request changes nothing either.
  EXPECT_EQ(ask(registration(1)).broker_epoch, before.broker(NodeId(1))->epoch);
  EXPECT_TRUE(image == before);
}

class EligibleReplicas : public Decisions {
 protected:
  // All three have stopped, broker 3 first.
  void SetUp() override {
    image.features.emplace(metadata::eligible_replicas_feature, 1);
    image.configs[{metadata::ConfigResource::broker, ""}] = {{"min.insync.replicas", "2"}};
    start_cluster();
    for (const int id : {3, 2, 1}) stop(id);
  }
  void restart(int id, bool cleanly) {
    BrokerRegistrationRequest request = registration(id, ++incarnation);
    if (cleanly) request.previous_broker_epoch = image.broker(NodeId(id))->epoch;
    start(request);
  }
  void report(int id, int last_epoch, int64_t end) {
    Draft draft({settings, sessions, random, "cluster", 1, next_offset}, image);
    log_ends.decide(
        draft, {NodeId(id),
                image.broker(NodeId(id))->epoch,
                {{image.topic("t")->id, 0, partition().leader_epoch, LeaderEpoch(last_epoch), Offset(end)}}});
    image = draft.image();
  }

  uint64_t incarnation = 1;
  LogEnds log_ends;
};

TEST_F(EligibleReplicas, AreThoseThatLeftWhileTheHighWatermarkStoodStill) {
  EXPECT_TRUE(partition().isr.empty());
  EXPECT_EQ(partition().elr, nodes({2, 1}));
  restart(3, true);
  EXPECT_FALSE(partition().leader.known());
  restart(2, true);
  EXPECT_EQ(partition().leader, NodeId(2));
  EXPECT_EQ(partition().elr, nodes({1}));
  ASSERT_EQ(propose(proposal(nodes({2, 3}))), ErrorCode::none);
  EXPECT_TRUE(partition().elr.empty());
}

TEST_F(EligibleReplicas, DoNotIncludeABrokerThatMayHaveLostRecords) {
  restart(1, false);
  EXPECT_FALSE(partition().leader.known());
  EXPECT_EQ(partition().elr, nodes({2}));
}

TEST_F(EligibleReplicas, ASoleReplicaLeadsAgainWhateverItHasLost) {
  restart(1, true);
  ASSERT_EQ(create(creation("sole", 1, 1)), ErrorCode::none);
  ASSERT_EQ(image.partition("sole", 0)->leader, NodeId(1));
  restart(1, false);
  EXPECT_EQ(image.partition("sole", 0)->leader, NodeId(1));
}

TEST_F(EligibleReplicas, WithoutAnyTheMostCompleteOfAllReplicasLeads) {
  for (const int id : {1, 2, 3}) restart(id, false);
  report(1, 4, 90);
  report(2, 5, 70);
  restart(2, false);
  report(3, 5, 60);
  EXPECT_FALSE(partition().leader.known()) << "a report does not outlive its broker's run";
  report(2, 5, 50);
  EXPECT_EQ(partition().leader, NodeId(3));
}

TEST_F(EligibleReplicas, OutlastAChangeOfTheMinimumOnlyWhileThereIsNoIsr) {
  ASSERT_EQ(alter(topic_t, "min.insync.replicas", "3"), ErrorCode::none);
  EXPECT_EQ(partition().elr, nodes({2, 1}));
  restart(1, true);
  // Neither changes the minimum of this partition.
  ASSERT_EQ(alter(topic_t, "min.insync.replicas", "5"), ErrorCode::none);
  ASSERT_EQ(alter(all_brokers, "min.insync.replicas", "1"), ErrorCode::none);
  EXPECT_EQ(partition().elr, nodes({2}));
  ASSERT_EQ(alter(topic_t, "min.insync.replicas", std::nullopt), ErrorCode::none);
  EXPECT_TRUE(partition().elr.empty());
}

TEST_F(EligibleReplicas, AreNotMadeByALeaderThatHasMissedAHigherMinimum) {
  restart(1, true);
  restart(2, true);
  ASSERT_EQ(propose(proposal(nodes({1, 2}))), ErrorCode::none);
  const AlterPartitionRequest unaware = proposal(nodes({1}));
  ASSERT_EQ(alter(all_brokers, "min.insync.replicas", "3"), ErrorCode::none);
  EXPECT_EQ(propose(unaware), ErrorCode::invalid_update_version);
}

TEST_F(EligibleReplicas, NeedOneMinimumForAllNodes) {
  EXPECT_EQ(alter(broker_2, "min.insync.replicas", "2"), ErrorCode::invalid_config);
  EXPECT_EQ(alter(all_brokers, "min.insync.replicas", std::nullopt), ErrorCode::invalid_config);
  image.features.erase(std::string(metadata::eligible_replicas_feature));
  EXPECT_EQ(alter(broker_2, "min.insync.replicas", "2"), ErrorCode::none);
  EXPECT_EQ(alter(all_brokers, "min.insync.replicas", std::nullopt), ErrorCode::none);
}

TEST_F(EligibleReplicas, AreGivenUpOnceUncleanElectionsAreInForce) {
  const std::string key = "unclean.leader.election.enable";
  restart(3, true);
  ASSERT_EQ(alter(topic_t, key, "false"), ErrorCode::none);
  ASSERT_EQ(alter(all_brokers, key, "true"), ErrorCode::none);
  EXPECT_FALSE(partition().leader.known());
  ASSERT_EQ(alter(topic_t, key, std::nullopt), ErrorCode::none);
  EXPECT_EQ(partition().leader, NodeId(3));
  EXPECT_TRUE(partition().leader_recovering);
}

TEST_F(Decisions, OnlyAKafkaBrokerMayBeGivenWhatSkidwayLacks) {
  start_brokers(1);
  BrokerRegistrationRequest kafka = registration(2);
  std::erase_if(kafka.features,
                [](const auto& feature) { return feature.name == metadata::skidway_feature; });
  start(kafka);
  const std::string key = "listener.name.out.ssl.engine.factory.class";
  EXPECT_EQ(alter({metadata::ConfigResource::broker, "1"}, key, "/a"), ErrorCode::invalid_request);
  EXPECT_EQ(alter(all_brokers, key, "/a"), ErrorCode::invalid_request);
  EXPECT_EQ(alter(broker_2, key, "/a"), ErrorCode::none);
  // An unchanged value is recorded too, which is how that broker is told to load something again.
  const Offset before = next_offset;
  EXPECT_EQ(alter(broker_2, key, "/a"), ErrorCode::none);
  EXPECT_EQ(next_offset, before + 1);
}

TEST_F(Decisions, ChangesOfSettingsAreBounded) {
  start_cluster();
  const std::string key = "leader.replication.throttled.replicas";
  ASSERT_EQ(alter(topic_t, key, "0:" + std::string(longest_string - 2, '1')), ErrorCode::none);
  const metadata::Image before = image;
  IncrementalAlterConfigsRequest request;
  request.resources = {
      {topic_t.type, topic_t.name, {{key, std::to_underlying(config::Operation::append), "0:1"}}}};
  EXPECT_EQ(ask(request).responses.at(0).error_code, ErrorCode::invalid_config);
  request.resources = {{all_brokers.type, ""}};
  for (size_t i = 0; i <= most_changes_per_request; ++i)
    request.resources[0].configs.push_back({std::to_string(i)});
  EXPECT_EQ(ask(request).responses.at(0).error_code, ErrorCode::policy_violation);
  EXPECT_TRUE(image == before);
}

TEST_F(Decisions, ABrokerStaysFencedUntilItHasSeenItsRegistration) {
  ask(registration(1));
  BrokerHeartbeatRequest behind = heartbeat(image, 1);
  behind.current_metadata_offset = behind.current_metadata_offset - 1;
  EXPECT_EQ(ask(behind), (BrokerHeartbeatResponse{.is_caught_up = false, .is_fenced = true}));
  EXPECT_EQ(ask(heartbeat(image, 1)), (BrokerHeartbeatResponse{.is_caught_up = true, .is_fenced = false}));
}

TEST_F(Decisions, ARestartedLeaderReplacesItselfAtOnceAndLeadsNoMore) {
  start_cluster();
  sessions.renew(NodeId(1), 1s, {});
  const BrokerHeartbeatRequest of_predecessor = heartbeat(image, 1);
  EXPECT_EQ(ask(registration(1, 2)).error_code, ErrorCode::none);
  EXPECT_EQ(partition().leader, NodeId(2));
  EXPECT_EQ(partition().leader_epoch, LeaderEpoch(1));
  EXPECT_EQ(partition().isr, nodes({2, 3}));
  EXPECT_EQ(ask(of_predecessor).error_code, ErrorCode::stale_broker_epoch);
}

TEST_F(Decisions, OnlyTheLastMemberOfTheIsrLeadsAgain) {
  start_cluster();
  for (const int id : {1, 2, 3}) stop(id);
  start(registration(1, 2));
  EXPECT_FALSE(partition().leader.known());
  EXPECT_EQ(partition().isr, nodes({3}));
  start(registration(3, 2));
  EXPECT_EQ(partition().leader, NodeId(3));
}

TEST_F(Decisions, AReplicaOnANewDiskIsNeverElectedCleanly) {
  start_cluster();
  for (const int id : {1, 2, 3}) stop(id);
  start(registration(3, 2, 2));
  EXPECT_FALSE(partition().leader.known());
  start(registration(3, 3, 1));
  EXPECT_EQ(partition().leader, NodeId(3)) << "its old disk is back";

  start(registration(3, 4, 2));
  ask(AssignReplicasToDirsRequest{
      NodeId(3), image.broker(NodeId(3))->epoch, {{{2, 3}, {{image.topic("t")->id, {{0}}}}}}});
  EXPECT_FALSE(partition().leader.known());
  start(registration(1, 2));
  EXPECT_FALSE(partition().leader.known());
  EXPECT_EQ(elect(1), ErrorCode::none);
  EXPECT_EQ(partition().isr, nodes({1}));
  EXPECT_TRUE(partition().leader_recovering);
}

TEST_F(Decisions, AReplicaOnANewDiskLeadsOnceItHasCaughtUpOrIsTheOnlyOne) {
  start_cluster();
  CreateTopicsRequest single = creation("single");
  single.topics[0].assignments = {{0, nodes({1})}};
  ASSERT_EQ(create(single), ErrorCode::none);
  start(registration(1, 2, 2));
  EXPECT_EQ(image.partition("single", 0)->leader, NodeId(1));
  EXPECT_EQ(elect(0), ErrorCode::preferred_leader_not_available);
  EXPECT_EQ(propose(proposal(nodes({1, 2, 3}))), ErrorCode::none);
  EXPECT_EQ(elect(0), ErrorCode::none);
  EXPECT_EQ(partition().leader, NodeId(1));
  EXPECT_EQ(elect(0), ErrorCode::election_not_needed);
}

TEST_F(Decisions, ALeaderShutsDownOnlyAfterTheOthersHaveSeenTheHandover) {
  start_cluster();
  Session& other = sessions.renew(NodeId(2), 1s, {});
  BrokerHeartbeatRequest leaving = heartbeat(image, 1);
  leaving.want_shut_down = true;
  EXPECT_FALSE(ask(leaving).should_shut_down);
  EXPECT_EQ(partition().leader, NodeId(2));
  EXPECT_EQ(propose(proposal(nodes({1, 2, 3}))), ErrorCode::ineligible_replica);
  EXPECT_FALSE(ask(leaving).should_shut_down);
  other.metadata_offset = next_offset - 1;
  EXPECT_TRUE(ask(leaving).should_shut_down);
  EXPECT_TRUE(image.broker(NodeId(1))->fenced);
}

TEST_F(Decisions, ADeadProcesssDelayedRegistrationDoesNotEvictItsSuccessor) {
  start_brokers(1);
  BrokerRegistrationRequest delayed = registration(1, 2);
  BrokerRegistrationRequest successor = registration(1, 3);
  delayed.previous_broker_epoch = successor.previous_broker_epoch = image.broker(NodeId(1))->epoch;
  start(successor);
  sessions.renew(NodeId(1), 1s, {}).heard = true;
  EXPECT_EQ(ask(delayed).error_code, ErrorCode::duplicate_broker_registration);
  delayed.previous_broker_epoch = BrokerEpoch();
  EXPECT_EQ(ask(delayed).error_code, ErrorCode::duplicate_broker_registration);
}

TEST_F(Decisions, ARepairedDirectoryDoesNotStandInForAnotherThatIsBroken) {
  const std::vector<Uuid> both{{1, 1}, {2, 1}};
  BrokerRegistrationRequest request = registration(1);
  request.log_dirs = both;
  start(request);
  ASSERT_EQ(create(creation("t", 2, 1)), ErrorCode::none);
  const Uuid topic = image.topic("t")->id;
  ask(AssignReplicasToDirsRequest{
      NodeId(1), image.broker(NodeId(1))->epoch, {{both[0], {{topic, {{0}}}}}, {both[1], {{topic, {{1}}}}}}});
  start(registration(1, 2, 1));
  start(registration(1, 3, 2));
  EXPECT_EQ(partition().leader, NodeId());
  EXPECT_EQ(image.partition("t", 1)->leader, NodeId(1));
}

TEST_F(Decisions, ADelayedCopyOfARefusedIsrChangeNeverSucceeds) {
  start_cluster();
  stop(3);
  const AlterPartitionRequest grow = proposal(nodes({1, 2, 3}));
  EXPECT_EQ(propose(grow), ErrorCode::ineligible_replica);
  ASSERT_FALSE(ask(heartbeat(image, 3)).is_fenced);
  EXPECT_EQ(propose(grow), ErrorCode::invalid_update_version);
  EXPECT_EQ(propose(proposal(nodes({1, 2, 3}))), ErrorCode::none);
}

TEST_F(Decisions, AnIsrChangeNeedsEveryEpochToBeCurrent) {
  start_cluster();
  const AlterPartitionRequest shrink = proposal(nodes({1, 2}));
  EXPECT_EQ(propose(shrink), ErrorCode::none);
  EXPECT_EQ(partition().leader_epoch, LeaderEpoch(0));
  EXPECT_EQ(propose(shrink), ErrorCode::invalid_update_version);
  EXPECT_EQ(propose(proposal(nodes({2}))), ErrorCode::invalid_request);
  EXPECT_EQ(propose(proposal(nodes({1, 2, 2}))), ErrorCode::invalid_request);

  const AlterPartitionRequest grow = proposal(nodes({1, 2, 3}));
  start(registration(3, 2));
  EXPECT_EQ(propose(grow), ErrorCode::ineligible_replica);
  stop(1);
  EXPECT_EQ(propose(grow), ErrorCode::fenced_leader_epoch);
  EXPECT_EQ(partition().isr, nodes({2}));
}

TEST_F(Decisions, LeadersAreSafeWhateverBrokersDo) {
  start_cluster();
  for (uint64_t step = 2; step < 2000; ++step) {
    const metadata::Partition before = partition();
    const int id = 1 + static_cast<int>(random.below(3));
    const uint64_t action = random.below(4);
    if (action == 0) stop(id);
    if (action == 1) ask(registration(id, step));
    if (action == 2) ask(heartbeat(image, id));
    if (action == 3 && before.leader.known())
      propose(proposal(before.leader == NodeId(id) ? nodes({id}) : nodes({before.leader.value, id})));

    const metadata::Partition& after = partition();
    ASSERT_FALSE(after.isr.empty());
    ASSERT_EQ(after.leader_epoch > before.leader_epoch, after.leader != before.leader);
    ASSERT_EQ(after.leader.known(),
              std::ranges::any_of(after.isr, [&](NodeId each) { return image.is_active(each); }));
    ASSERT_TRUE(!after.leader.known() || (before.in_isr(after.leader) && image.is_active(after.leader)));
    ASSERT_FALSE(action == 1 && after.leader == NodeId(id));
  }
}

TEST_F(Decisions, BadTopicsGetKafkasCodesAndLeaveNothing) {
  start_brokers(2);
  ASSERT_EQ(create(creation("a.b_c")), ErrorCode::none);
  const Offset before = next_offset;
  EXPECT_EQ(create(creation("a.b_c")), ErrorCode::topic_already_exists);
  for (const char* name : {"a_b.c", "a.b.c", "", "..", "a/b"})
    EXPECT_EQ(create(creation(name)), ErrorCode::invalid_topic_exception) << name;
  EXPECT_EQ(create(creation("t", 0)), ErrorCode::invalid_partitions);
  EXPECT_EQ(create(creation("t", INT32_MAX)), ErrorCode::policy_violation);
  EXPECT_EQ(create(creation("t", 1, 0)), ErrorCode::invalid_replication_factor);
  EXPECT_EQ(create(creation("t", 1, 3)), ErrorCode::invalid_replication_factor);

  CreateTopicsRequest request = creation("t");
  for (const auto& brokers : {nodes({}), nodes({1, 1}), nodes({1, 9}), nodes({1})}) {
    request.topics[0].assignments = {{0, nodes({1, 2})}, {1, brokers}};
    EXPECT_EQ(create(request), ErrorCode::invalid_replica_assignment);
  }
  request = creation("t");
  request.topics.push_back(request.topics[0]);
  EXPECT_EQ(create(request), ErrorCode::invalid_request);
  request = creation("t");
  request.validate_only = true;
  EXPECT_EQ(create(request), ErrorCode::none);
  request.topics[0].configs = {{"retention.ms", "soon"}};
  EXPECT_EQ(create(request), ErrorCode::invalid_config);
  EXPECT_EQ(next_offset, before);
}

TEST_F(Decisions, ANewTopicHasItsSettingsAndCountsFencedBrokers) {
  start_brokers(3);
  stop(1);
  CreateTopicsRequest request = creation("t");
  request.topics[0].configs = {{"retention.ms", "5"}};
  const auto result = ask(request).topics.at(0);
  EXPECT_EQ(result.replication_factor, 3);
  EXPECT_EQ(partition().isr, nodes({2, 3}));
  EXPECT_EQ(image.topic_configs("t").at("retention.ms"), "5");
  const CreateTopicsResponse::CreatableTopicConfigs echoed{
      .name = "retention.ms", .value = "5", .config_source = 1};
  EXPECT_EQ(std::ranges::count(*result.configs, echoed), 1);
}

TEST_F(Decisions, PlacementIsEvenAcrossTopicsAndGrowth) {
  start_brokers(4);
  for (int topic = 0; topic < 12; ++topic) create(creation(fmt::format("small{}", topic)));
  create(creation("t", 5));
  const auto grow = [&](int32_t count) {
    return ask(CreatePartitionsRequest{{{"t", count, std::nullopt}}}).results.at(0).error_code;
  };
  EXPECT_EQ(grow(5), ErrorCode::invalid_partitions);
  EXPECT_EQ(grow(12), ErrorCode::none);
  const std::map<NodeId, int> even = {{NodeId(1), 6}, {NodeId(2), 6}, {NodeId(3), 6}, {NodeId(4), 6}};
  for (size_t rank = 0; rank < 3; ++rank) EXPECT_EQ(spread(rank), even);

  stop(1);
  std::map<NodeId, int> leaderships;
  for (const auto& [index, each] : image.topic("t")->partitions) ++leaderships[each.leader];
  EXPECT_EQ(leaderships, (std::map<NodeId, int>{{NodeId(2), 4}, {NodeId(3), 4}, {NodeId(4), 4}}));
}

TEST_F(Decisions, ReplicasAreInDifferentRacks) {
  for (int id = 1; id <= 6; ++id) {
    BrokerRegistrationRequest request = registration(id);
    request.rack = std::to_string((id - 1) / 2);
    start(request);
  }
  create(creation("t", 30));
  for (const auto& [index, each] : image.topic("t")->partitions) {
    std::set<std::string> racks;
    for (const NodeId id : each.replicas) racks.insert(image.broker(id)->rack.value());
    EXPECT_EQ(racks.size(), 3U);
  }
  for (size_t rank = 0; rank < 3; ++rank) {
    for (const auto& [id, count] : spread(rank)) EXPECT_EQ(count, 5);
  }
}

TEST_F(Decisions, TopicsAreDeletedByNameOrId) {
  start_cluster();
  const Uuid id = image.topic("t")->id;
  const auto remove = [&](DeleteTopicsRequest request) { return ask(request).responses.at(0).error_code; };
  EXPECT_EQ(remove({.topics = {{.name = "t"}, {.topic_id = id}}}), ErrorCode::invalid_request);
  EXPECT_EQ(remove({.topics = {{"t", id}}}), ErrorCode::invalid_request);
  EXPECT_EQ(remove({.topic_names = {"t"}}), ErrorCode::none);
  EXPECT_EQ(remove({.topic_names = {"t"}}), ErrorCode::unknown_topic_or_partition);
  EXPECT_EQ(remove({.topics = {{.topic_id = id}}}), ErrorCode::unknown_topic_id);
}

TEST_F(Decisions, BlocksOfProducerIdsNeverOverlap) {
  start_brokers(1);
  const AllocateProducerIdsRequest request{NodeId(1), image.broker(NodeId(1))->epoch};
  const AllocateProducerIdsResponse first = ask(request);
  EXPECT_EQ(ask(request).producer_id_start, first.producer_id_start + first.producer_id_len);
  EXPECT_EQ(ask(AllocateProducerIdsRequest{NodeId(1), BrokerEpoch(0)}).error_code,
            ErrorCode::stale_broker_epoch);
}

TEST(Sessions, APauseOfTheControllerDoesNotCount) {
  const Instant start{1h};
  Sessions sessions;
  sessions.renew(NodeId(1), 1500ms, start);
  sessions.excuse(10s, start + 11s);
  EXPECT_EQ(sessions.expire(start + 11s), nodes({}));
  EXPECT_EQ(sessions.expire(start + 11500ms), nodes({1}));
}

}  // namespace
}  // namespace skidway::controller
