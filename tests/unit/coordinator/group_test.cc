// Groups on a real shard, partition and log, on the simulated disk.
#include <gtest/gtest.h>

#include "coordinator/group/group_shard.h"
#include "coordinator/group/records.h"
#include "coordinator/placement.h"
#include "log/directory.h"
#include "protocol/messages/group_metadata_key.h"
#include "sim/runtime/world.h"

namespace skidway::coordinator {
namespace {

using protocol::JoinGroupRequest;
using protocol::JoinGroupResponse;
using protocol::SyncGroupResponse;

template <class T>
struct Pending {
  auto callback() const {
    return [value = value](T answer) { *value = std::move(answer); };
  }
  bool done() const { return value->has_value(); }

  std::shared_ptr<std::optional<T>> value = std::make_shared<std::optional<T>>();
};

class Cluster final : public replication::PartitionHost, public Topics {
 public:
  BrokerEpoch eligible_epoch(NodeId /*broker*/) const override { return BrokerEpoch(1); }
  BrokerEpoch registered_epoch(NodeId /*broker*/) const override { return BrokerEpoch(1); }
  void propose(replication::IsrProposal /*proposal*/,
               runtime::Callback<replication::IsrVerdict> /*done*/) override {}
  void watch_lag(std::shared_ptr<replication::Partition> /*partition*/) override {}
  void watch_disk(std::shared_ptr<replication::Partition> /*partition*/) override {}
  std::optional<Instant> followers_needed_since() const override { return std::nullopt; }

  std::optional<Topic> named(std::string_view name) const override {
    return name == orders.name ? orders : std::optional<Topic>();
  }
  std::optional<Topic> with_id(Uuid id) const override {
    return id == orders.id ? orders : std::optional<Topic>();
  }

  Topic orders{"orders", {1, 1}, 1000};
};

class GroupTest : public testing::Test {
 protected:
  GroupTest() {
    EXPECT_TRUE(loop.disk().make_directories("/data"));
    partition->configure(std::make_shared<config::TopicSettings>(
        config::TopicSettings::resolve({{"min.insync.replicas", "2"}})));
    assign({1}, {1});
    change_coordinator();
  }

  void assign(const std::vector<int>& replicas, const std::vector<int>& isr) {
    replication::Assignment assignment{.leader = NodeId(1), .partition_epoch = ++partition_epoch};
    for (const int id : replicas) assignment.replicas.emplace_back(id);
    for (const int id : isr) assignment.isr.emplace_back(id);
    partition->assign(assignment);
  }
  void change_coordinator() {
    if (shard) shard->unload();
    shard = std::make_unique<Shard>(loop, partition, 5s, [this](Shard& owner) {
      return std::make_unique<GroupShard>(owner, settings, cluster);
    });
    await_load();
  }
  void await_load() {
    EXPECT_TRUE(world.run_until([&] { return shard->machine().has_value(); }));
  }
  GroupShard& groups() { return static_cast<GroupShard&>(*shard->machine().value()); }

  template <class T>
  T await(const Pending<T>& pending) {
    EXPECT_TRUE(world.run_until([&] { return pending.done(); }, 600s));
    return pending.value->value();
  }

  static JoinGroupRequest request(std::string member_id = "",
                                  const std::vector<std::string>& protocols = {"range"}) {
    JoinGroupRequest join{.group_id = "g",
                          .session_timeout_ms = 10'000,
                          .rebalance_timeout_ms = 30'000,
                          .member_id = std::move(member_id),
                          .protocol_type = "consumer"};
    for (const std::string& name : protocols) join.protocols.push_back({name, Bytes::copy_of("for " + name)});
    return join;
  }
  static JoinGroupRequest static_request(const std::string& instance_id) {
    JoinGroupRequest join = request();
    join.group_instance_id = instance_id;
    return join;
  }
  Pending<JoinGroupResponse> join(const JoinGroupRequest& join, int16_t version = 3) {
    const Pending<JoinGroupResponse> joined;
    groups().join(join, {version, "client", "/127.0.0.1"}, joined.callback());
    return joined;
  }
  // The leader assigns each member its own id.
  Pending<SyncGroupResponse> sync(const JoinGroupResponse& joined) {
    protocol::SyncGroupRequest sync{
        .group_id = "g", .generation_id = joined.generation_id, .member_id = joined.member_id};
    for (const auto& member : joined.members)
      sync.assignments.push_back({member.member_id, Bytes::copy_of(member.member_id)});
    const Pending<SyncGroupResponse> synced;
    groups().sync(sync, synced.callback());
    return synced;
  }
  // The first is the leader.
  std::vector<JoinGroupResponse> form(const std::vector<JoinGroupRequest>& requests) {
    std::vector<Pending<JoinGroupResponse>> joining;
    for (const JoinGroupRequest& each : requests) joining.push_back(join(each));
    std::vector<JoinGroupResponse> members;
    for (const auto& pending : joining) members.push_back(await(pending));
    for (const auto& member : members) EXPECT_EQ(await(sync(member)).assignment.text(), member.member_id);
    return members;
  }
  ErrorCode heartbeat(const JoinGroupResponse& member, std::optional<std::string> instance_id = {}) {
    return groups().heartbeat({"g", member.generation_id, member.member_id, std::move(instance_id)});
  }
  std::string state() { return groups().describe("g", 5).group_state; }

  Pending<protocol::OffsetCommitResponse> start_commit(const JoinGroupResponse& member, int64_t offset,
                                                       const std::string& metadata = "note",
                                                       int32_t count = 1) {
    protocol::OffsetCommitRequest commit{.group_id = "g",
                                         .generation_id_or_member_epoch = member.generation_id,
                                         .member_id = member.member_id};
    commit.topics.push_back({.name = "orders"});
    for (int32_t i = 0; i < count; ++i)
      commit.topics[0].partitions.push_back({i, Offset(offset), LeaderEpoch(4), -1, metadata});
    const Pending<protocol::OffsetCommitResponse> committed;
    groups().commit(std::move(commit), 9, committed.callback());
    return committed;
  }
  ErrorCode commit(const JoinGroupResponse& member, int64_t offset, const std::string& metadata = "note",
                   int32_t count = 1) {
    return await(start_commit(member, offset, metadata, count)).topics[0].partitions[0].error_code;
  }
  std::string fetch() {
    Offsets::FetchRequest fetch{.group_id = "g"};
    fetch.topics.emplace().push_back({.topic_id = cluster.orders.id, .partition_indexes = {0}});
    const auto found = groups().offsets().fetch(fetch, 10).topics[0].partitions[0];
    return fmt::format("{} {} {}", found.committed_offset, found.committed_leader_epoch,
                       found.metadata.value());
  }

  const JoinGroupResponse outsider;
  sim::World world{1};
  runtime::Loop& loop = world.add_machine("broker").add_loop();
  config::Settings settings = config::Settings::from({}).value();
  Cluster cluster;
  log::Directory directory{loop, "/data", 0};
  std::shared_ptr<replication::Partition> partition = std::make_shared<replication::Partition>(
      loop, cluster, NodeId(1), directory.create({"__consumer_offsets", 0}, {2, 2}, {}), Offset(0));
  int32_t partition_epoch = 0;
  std::unique_ptr<Shard> shard;
};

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

TEST_F(GroupTest, AStableGroupAndItsOffsetsSurviveAChangeOfCoordinator) {
  const auto members = form({request(), request()});
  for (int offset = 1; offset <= 10; ++offset)
    ASSERT_EQ(commit(members[0], offset, "note", 1000), ErrorCode::none);
  const StateRecord unknown_kind{encode_tagged(3, protocol::GroupMetadataKey{"g"}, 0), Bytes::copy_of("?")};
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

}  // namespace
}  // namespace skidway::coordinator
