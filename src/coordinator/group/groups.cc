#include "coordinator/group/groups.h"

#include "coordinator/group/group_shard.h"
#include "coordinator/placement.h"
#include "coordinator/shards.h"

namespace skidway::coordinator {

class Groups::Coordinator final : public Topics {
 public:
  Coordinator(replication::ReplicaSet& replicas, const config::Settings& settings)
      : replicas_(replicas),
        settings_(settings),
        shards_(replicas, offsets_topic, settings.offsets_commit_timeout,
                [this](Shard& shard) { return std::make_unique<GroupShard>(shard, settings_, *this); }) {
    replicas.watch_topic_removal(lifetime_.guard([this](const std::string& name, Uuid id) {
      shards_.for_each([&](GroupShard& shard) { shard.offsets().remove_topic(name, id); });
    }));
  }

  std::optional<Topic> named(std::string_view name) const override {
    return view(replicas_.image().topic(name));
  }
  std::optional<Topic> with_id(Uuid id) const override { return view(replicas_.image().topic(id)); }

  int32_t partition_of(std::string_view group_id) const {
    const auto topic = named(offsets_topic);
    return partition_for(group_id, topic && topic->partitions > 0 ? topic->partitions
                                                                  : settings_.offsets_topic_num_partitions);
  }
  Result<GroupShard*, ErrorCode> shard_of(std::string_view group_id) const {
    return shards_.find(partition_of(group_id));
  }
  // Offsets may be kept under an empty id, but a group with members needs a name.
  Result<GroupShard*, ErrorCode> shard_of_named(std::string_view group_id) const {
    if (group_id.empty()) return std::unexpected(ErrorCode::invalid_group_id);
    return shard_of(group_id);
  }
  const Shards<GroupShard>& shards() const { return shards_; }

 private:
  static std::optional<Topic> view(const metadata::Topic* topic) {
    if (topic == nullptr) return std::nullopt;
    return Topic{topic->name, topic->id, topic->partition_count()};
  }

  replication::ReplicaSet& replicas_;
  const config::Settings& settings_;
  Shards<GroupShard> shards_;
  runtime::Lifetime lifetime_;
};

Groups::Groups(replication::ReplicaSet& replicas, const config::Settings& settings)
    : coordinator_(std::make_unique<Coordinator>(replicas, settings)) {}

Groups::~Groups() = default;

int32_t Groups::partition_of(std::string_view group_id) const { return coordinator_->partition_of(group_id); }

void Groups::join(const protocol::JoinGroupRequest& request, const Caller& caller,
                  runtime::Callback<protocol::JoinGroupResponse> reply) {
  const auto shard = coordinator_->shard_of_named(request.group_id);
  if (!shard) return reply({.error_code = shard.error(), .member_id = request.member_id});
  (*shard)->join(request, caller, std::move(reply));
}

void Groups::sync(const protocol::SyncGroupRequest& request,
                  runtime::Callback<protocol::SyncGroupResponse> reply) {
  const auto shard = coordinator_->shard_of_named(request.group_id);
  if (shard) return (*shard)->sync(request, std::move(reply));
  // A rebalance that was under way is not among what is being loaded.
  const bool loading = shard.error() == ErrorCode::coordinator_load_in_progress;
  reply({.error_code = loading ? ErrorCode::rebalance_in_progress : shard.error()});
}

ErrorCode Groups::heartbeat(const protocol::HeartbeatRequest& request) {
  const auto shard = coordinator_->shard_of_named(request.group_id);
  if (shard) return (*shard)->heartbeat(request);
  // Members get a fresh session once they are loaded, so they need not be disturbed.
  return shard.error() == ErrorCode::coordinator_load_in_progress ? ErrorCode::none : shard.error();
}

void Groups::leave(const protocol::LeaveGroupRequest& request,
                   runtime::Callback<protocol::LeaveGroupResponse> reply) {
  const auto shard = coordinator_->shard_of_named(request.group_id);
  if (!shard) return reply({.error_code = shard.error()});
  (*shard)->leave(request, std::move(reply));
}

void Groups::commit(protocol::OffsetCommitRequest request, int16_t version,
                    runtime::Callback<protocol::OffsetCommitResponse> reply) {
  const auto shard = coordinator_->shard_of(request.group_id);
  if (!shard) return reply(refuse_commit(request, shard.error()));
  (*shard)->commit(std::move(request), version, std::move(reply));
}

Offsets::FetchResponse Groups::fetch(const Offsets::FetchRequest& request, int16_t version) {
  const auto shard = coordinator_->shard_of(request.group_id);
  if (!shard) return {.group_id = request.group_id, .error_code = shard.error()};
  return (*shard)->offsets().fetch(request, version);
}

protocol::DescribeGroupsResponse::DescribedGroup Groups::describe(const std::string& group_id,
                                                                  int16_t version) {
  const auto shard = coordinator_->shard_of(group_id);
  if (!shard) return {.error_code = shard.error(), .group_id = group_id};
  return (*shard)->describe(group_id, version);
}

protocol::ListGroupsResponse Groups::list() {
  protocol::ListGroupsResponse response;
  response.error_code =
      coordinator_->shards().for_each([&](const GroupShard& shard) { shard.list(response.groups); });
  return response;
}

}  // namespace skidway::coordinator
