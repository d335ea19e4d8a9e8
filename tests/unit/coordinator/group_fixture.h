// Groups on a real shard, partition and log, on the simulated disk.
#pragma once

#include <gtest/gtest.h>

#include "coordinator/group/group_shard.h"
#include "log/directory.h"
#include "sim/runtime/world.h"

namespace skidway::coordinator {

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
    ++lookups;
    return name == orders.name ? orders : std::optional<Topic>();
  }
  std::optional<Topic> with_id(Uuid id) const override {
    return id == orders.id ? orders : std::optional<Topic>();
  }
  std::shared_ptr<const std::vector<std::string>> names() const override {
    return std::make_shared<std::vector<std::string>>(1, std::string(orders.name));
  }
  uint64_t hash_of(std::string_view /*name*/) const override { return orders.id.low + orders.partitions; }
  config::GroupSettings settings_of(const std::string& /*group_id*/) const override { return {45s, 5s, 1s}; }
  int64_t metadata_offset() const override { return layout_version(); }
  int64_t layout_version() const override { return static_cast<int64_t>(hash_of("")); }

  Topic orders{"orders", {1, 1}, 1000};
  mutable size_t lookups = 0;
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
    return groups().heartbeat(
        protocol::HeartbeatRequest{"g", member.generation_id, member.member_id, std::move(instance_id)});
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

}  // namespace skidway::coordinator
