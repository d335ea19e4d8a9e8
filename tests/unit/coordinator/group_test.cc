// Classic groups, and offsets.
#include "coordinator/placement.h"
#include "protocol/messages/group_metadata_key.h"
#include "unit/coordinator/group_fixture.h"

namespace skidway::coordinator {
namespace {

TEST(Placement, HashesAsJavaDoes) {
  EXPECT_EQ(java_hash_code("hello"), 99162322);
  EXPECT_EQ(java_hash_code("\u00e9"), 0xE9);
  EXPECT_EQ(java_hash_code("\U0001F600"), 31 * 0xD83D + 0xDE00);
  EXPECT_EQ(java_hash_code("\xE2\x82"), 0xFFFD);
  EXPECT_EQ(java_hash_code("polygenelubricants"), INT32_MIN);
  EXPECT_EQ(partition_for("polygenelubricants", 50), 0);
}

TEST_F(GroupTest, TheFirstRebalanceWaitsForMoreMembersAndVotesOnAProtocol) {
  const Instant began = world.now();
  const auto members = form({request("", {"range", "sticky"}), request("", {"own", "sticky", "range"}),
                             request("", {"sticky", "range"})});
  EXPECT_GE(world.now() - began, 6s);
  EXPECT_EQ(members[0].leader, members[0].member_id);
  EXPECT_EQ(members[0].members.at(2).metadata.text(), "for sticky");
  EXPECT_TRUE(members[1].members.empty());
  EXPECT_EQ(members[1].generation_id, 1);
  EXPECT_EQ(state(), "Stable");
  EXPECT_EQ(await(join(request("", {"own"}))).error_code, ErrorCode::inconsistent_group_protocol);
}

TEST_F(GroupTest, NewerClientsJoinWithTheIdThatTheyAreGiven) {
  const JoinGroupResponse invited = await(join(request(), 9));
  EXPECT_EQ(invited.error_code, ErrorCode::member_id_required);
  EXPECT_EQ(await(join(request("made-up"), 9)).error_code, ErrorCode::unknown_member_id);
  EXPECT_EQ(await(join(request(invited.member_id), 9)).leader, invited.member_id);
}

TEST_F(GroupTest, JoinsOutsideTheLimitsAreRefused) {
  JoinGroupRequest hasty = request();
  hasty.session_timeout_ms = 10;
  EXPECT_EQ(await(join(hasty)).error_code, ErrorCode::invalid_session_timeout);
  EXPECT_EQ(await(join(request("", {}))).error_code, ErrorCode::inconsistent_group_protocol);
  EXPECT_EQ(state(), "Dead");
  settings.group_max_size = 1;
  form({request()});
  EXPECT_EQ(await(join(request())).error_code, ErrorCode::group_max_size_reached);
}

TEST_F(GroupTest, ASilentMemberIsExpelledAndCanNoLongerCommit) {
  const auto members = form({request(), request()});
  while (heartbeat(members[1]) == ErrorCode::none) world.run_for(1s);
  EXPECT_EQ(commit(members[1], 5), ErrorCode::none);
  const JoinGroupResponse alone = await(join(request(members[1].member_id)));
  EXPECT_EQ(alone.members.size(), 1U);
  EXPECT_EQ(commit(alone, 6), ErrorCode::rebalance_in_progress);
  await(sync(alone));
  EXPECT_EQ(commit(members[0], 7), ErrorCode::unknown_member_id);
  EXPECT_EQ(commit(members[1], 7), ErrorCode::illegal_generation);
  EXPECT_EQ(commit(outsider, 7), ErrorCode::unknown_member_id);
  EXPECT_EQ(fetch(), "5 4 note");
  EXPECT_EQ(std::ranges::count_if(world.log_lines(),
                                  [](const std::string& line) { return line.contains("rebalances"); }),
            2);
}

TEST_F(GroupTest, MembersThatOnlyHeartbeatAreDroppedAtTheRebalanceTimeout) {
  const auto old = form({request()});
  const auto joining = join(request());
  for (; !joining.done(); world.run_for(1s)) EXPECT_EQ(heartbeat(old[0]), ErrorCode::rebalance_in_progress);
  const JoinGroupResponse newcomer = await(joining);
  EXPECT_EQ(newcomer.members.size(), 1U);
  int seconds = 0;
  for (; heartbeat(newcomer) == ErrorCode::none && seconds < 100; ++seconds) world.run_for(1s);
  EXPECT_NEAR(seconds, 30, 1) << "it never asked for its assignment";
  EXPECT_EQ(state(), "Empty");
}

TEST_F(GroupTest, LeavingRebalancesAndTheLastLeavesTheGroupEmpty) {
  const auto members = form({request(), request()});
  for (const auto& member : members) {
    const Pending<protocol::LeaveGroupResponse> left;
    groups().leave({.group_id = "g", .members = {{.member_id = member.member_id}}}, left.callback());
    EXPECT_EQ(await(left).members.at(0).error_code, ErrorCode::none);
    EXPECT_EQ(state(), &member == &members.back() ? "Empty" : "PreparingRebalance");
  }
  change_coordinator();
  EXPECT_EQ(state(), "Empty");
  EXPECT_EQ(commit(outsider, 1), ErrorCode::none);
}

TEST_F(GroupTest, ARestartedStaticMemberKeepsItsAssignmentAndFencesItsFormerSelf) {
  const auto members = form({static_request("a"), static_request("b")});
  const JoinGroupResponse back = await(join(static_request("a"), 9));
  EXPECT_EQ(back.generation_id, 1);
  EXPECT_TRUE(back.skip_assignment);
  const JoinGroupResponse older = await(join(static_request("a"), 5));
  EXPECT_NE(older.leader, older.member_id);
  change_coordinator();
  EXPECT_EQ(await(sync(older)).assignment.text(), members[0].member_id);
  EXPECT_EQ(heartbeat(back, "a"), ErrorCode::fenced_instance_id);
  EXPECT_EQ(heartbeat(members[1], "b"), ErrorCode::none);
}

TEST_F(GroupTest, AStaticMemberRestartsInAFullGroup) {
  settings.group_max_size = 2;
  const auto members = form({static_request("a"), static_request("b")});
  EXPECT_EQ(await(join(static_request("c"))).error_code, ErrorCode::group_max_size_reached);
  EXPECT_EQ(await(join(static_request("b"))).error_code, ErrorCode::none);
  EXPECT_EQ(heartbeat(members[0]), ErrorCode::none);
}

TEST_F(GroupTest, AStaticMemberThatRestartsWithTooFewReplicasDisturbsNoOther) {
  const auto members = form({static_request("a"), static_request("b")});
  assign({1, 2}, {1});
  const auto refused = join(static_request("b"));
  world.run_for(1s);
  ASSERT_EQ(heartbeat(members[0]), ErrorCode::none);
  EXPECT_EQ(await(refused).error_code, ErrorCode::coordinator_not_available);
  assign({1}, {1});
  EXPECT_EQ(await(join(static_request("b"))).generation_id, members[0].generation_id);
}

TEST_F(GroupTest, AStableGroupAndItsOffsetsSurviveAChangeOfCoordinator) {
  const auto members = form({request(), request()});
  for (int offset = 1; offset <= 10; ++offset)
    ASSERT_EQ(commit(members[0], offset, "note", 1000), ErrorCode::none);
  const StateRecord unknown_kind{encode_tagged(99, protocol::GroupMetadataKey{"g"}, 0), Bytes::copy_of("?")};
  ASSERT_EQ(shard->write({&unknown_kind, 1}), ErrorCode::none);
  world.run_for(1s);
  change_coordinator();
  EXPECT_EQ(heartbeat(members[1]), ErrorCode::none);
  EXPECT_EQ(await(sync(members[1])).assignment.text(), members[1].member_id);
  EXPECT_EQ(fetch(), "10 4 note");
}

TEST_F(GroupTest, WaitingMembersAreSentOnWhenLeadershipGoes) {
  const auto committing = start_commit(outsider, 1);
  const auto joining = join(request());
  shard->unload();
  EXPECT_EQ(await(joining).error_code, ErrorCode::not_coordinator);
  EXPECT_EQ(shard->machine().error(), ErrorCode::not_coordinator);
  EXPECT_EQ(await(committing).topics[0].partitions[0].error_code, ErrorCode::not_coordinator);
}

TEST_F(GroupTest, NothingIsAnsweredOrSeenBeforeItCommits) {
  ASSERT_EQ(commit(outsider, 1), ErrorCode::none);
  const JoinGroupResponse member = await(join(request()));
  assign({1, 2}, {1, 2});
  const auto synced = sync(member);
  world.run_for(1s);
  EXPECT_FALSE(synced.done());
  partition->note_fetch({NodeId(2), BrokerEpoch(1)}, {.offset = partition->log().end_offset()});
  EXPECT_EQ(await(synced).error_code, ErrorCode::none);

  const auto committed = start_commit(member, 2);
  world.run_for(1s);
  EXPECT_EQ(fetch(), "1 4 note");
  EXPECT_EQ(await(committed).topics[0].partitions[0].error_code, ErrorCode::coordinator_not_available);
  EXPECT_EQ(shard->machine().error(), ErrorCode::coordinator_load_in_progress);
  world.run_for(1s);
  partition->note_fetch({NodeId(2), BrokerEpoch(1)}, {.offset = partition->log().end_offset()});
  await_load();
  EXPECT_EQ(fetch(), "2 4 note") << "what committed after all is what any later coordinator would find";
}

TEST_F(GroupTest, WithTooFewReplicasCommitsFailAndTheGroupStays) {
  const auto members = form({request()});
  assign({1, 2}, {1});
  EXPECT_EQ(commit(members[0], 1), ErrorCode::coordinator_not_available);
  EXPECT_EQ(heartbeat(members[0]), ErrorCode::none);
}

TEST_F(GroupTest, TheCommitsOfATurnShareABatch) {
  start_commit(outsider, 1);
  start_commit(outsider, 2);
  ASSERT_EQ(commit(outsider, 3), ErrorCode::none);
  const Bytes bytes = partition->log().read(Offset(0), 1 << 20, Offset(3), true)->batches.gather().value();
  EXPECT_EQ(protocol::BatchView(bytes.span()).record_count(), 3);
  EXPECT_EQ(fetch(), "3 4 note");
}

TEST_F(GroupTest, OversizedCommitsStoreNothing) {
  EXPECT_EQ(commit(outsider, 1, std::string(4097, 'm')), ErrorCode::offset_metadata_too_large);
  EXPECT_EQ(commit(outsider, 1, std::string(4096, 'm'), 1000), ErrorCode::invalid_commit_offset_size);
  EXPECT_EQ(fetch(), "-1 -1 ");
}

TEST_F(GroupTest, ARecreatedTopicStartsWithoutOffsets) {
  for (const bool noticed : {true, false}) {
    ASSERT_EQ(commit(outsider, 1), ErrorCode::none);
    const Uuid deleted = std::exchange(cluster.orders.id, world.random().uuid());
    if (noticed) {
      groups().offsets().remove_topic("orders", deleted);
    } else {
      change_coordinator();
    }
    EXPECT_EQ(fetch(), "-1 -1 ");
    EXPECT_EQ(state(), "Dead");
  }
}

TEST_F(GroupTest, OffsetsExpireAWeekAfterTheirGroupBecameEmpty) {
  constexpr auto day = 24h;
  settings.offsets_retention_check_interval = 1h;
  settings.group_max_session_timeout = 20 * day;
  change_coordinator();
  JoinGroupRequest patient = request();
  patient.session_timeout_ms = static_cast<int32_t>(to_millis(10 * day));
  ASSERT_EQ(commit(form({patient})[0], 1), ErrorCode::none);
  world.run_for(11 * day);
  EXPECT_EQ(state(), "Empty");
  change_coordinator();
  world.run_for(5 * day + 23h);
  EXPECT_EQ(fetch(), "1 4 note");
  world.run_for(3h);
  change_coordinator();
  EXPECT_EQ(fetch(), "-1 -1 ");
  EXPECT_EQ(state(), "Dead");
}

TEST_F(GroupTest, ExpiryDoesNotUndoACommitThatIsUnderWay) {
  ASSERT_EQ(commit(outsider, 1), ErrorCode::none);
  const auto renewing = start_commit(outsider, 2);
  EXPECT_FALSE(groups().offsets().expire("g", {}, 0));
  EXPECT_EQ(await(renewing).topics[0].partitions[0].error_code, ErrorCode::none);
  change_coordinator();
  EXPECT_EQ(fetch(), "2 4 note");
}

TEST_F(GroupTest, DeletingAGroupTakesACommitThatIsUnderWayWithIt) {
  ASSERT_EQ(commit(outsider, 1), ErrorCode::none);
  start_commit(outsider, 2, "note", 5);
  const Pending<ErrorCode> deleted;
  groups().delete_group("g", deleted.callback());
  EXPECT_EQ(fetch(), "1 4 note");
  EXPECT_EQ(await(deleted), ErrorCode::none);
  EXPECT_EQ(state(), "Dead");
  change_coordinator();
  EXPECT_EQ(state(), "Dead");
}

}  // namespace
}  // namespace skidway::coordinator
