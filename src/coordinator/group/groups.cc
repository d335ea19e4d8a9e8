#include "coordinator/group/groups.h"

#include "coordinator/group/group_shard.h"
#include "coordinator/group/image_topics.h"
#include "coordinator/pattern.h"
#include "coordinator/placement.h"
#include "coordinator/shards.h"
#include "metadata/features.h"

namespace skidway::coordinator {

class Groups::Coordinator {
 public:
  Coordinator(replication::ReplicaSet& replicas, const config::Settings& settings)
      : replicas_(replicas),
        settings_(settings),
        topics_(replicas, settings),
        patterns_(replicas.loop()),
        shards_(replicas, offsets_topic, settings.offsets_commit_timeout,
                [this](Shard& shard) { return std::make_unique<GroupShard>(shard, settings_, topics_); }) {
    replicas.watch_topic_removal(lifetime_.guard([this](const std::string& name, Uuid id) {
      topics_.note_removal();
      shards_.for_each([&](GroupShard& shard) { shard.offsets().remove_topic(name, id); });
    }));
  }

  const config::Settings& settings() const { return settings_; }
  Result<void, Refusal> check_consumer_protocol() const {
    if (!settings_.serves_consumer_protocol) {
      return refuse(ErrorCode::unsupported_version,
                    "This broker's group.coordinator.rebalance.protocols lacks 'consumer'.");
    }
    if (replicas_.image().feature_level(metadata::group_version_feature) > 0) return {};
    return refuse(ErrorCode::unsupported_version,
                  "The consumer protocol needs group.version=1, and this cluster has 0.");
  }

  int32_t partition_of(std::string_view group_id) const {
    const auto topic = topics_.named(offsets_topic);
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
  PatternChecker& patterns() { return patterns_; }
  const Shards<GroupShard>& shards() const { return shards_; }

 private:
  replication::ReplicaSet& replicas_;
  const config::Settings& settings_;
  ImageTopics topics_;
  PatternChecker patterns_;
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

void Groups::heartbeat(const ConsumerGroup::Request& request, const Caller& caller,
                       runtime::Callback<ConsumerGroup::Response> reply) {
  Result<void, Refusal> valid = coordinator_->check_consumer_protocol();
  if (valid) valid = ConsumerGroup::check(request, caller.version, coordinator_->settings());
  if (!valid) return reply({.error_code = valid.error().code, .error_message = valid.error().message});
  const auto pass_on = [this](const auto& checked, const Caller& from, auto answer) {
    const auto shard = coordinator_->shard_of(checked.group_id);
    if (!shard) return answer({.error_code = shard.error()});
    (*shard)->heartbeat(checked, from, std::move(answer));
  };
  if (!request.subscribed_topic_regex || request.subscribed_topic_regex->empty() || request.member_epoch < 0)
    return pass_on(request, caller, std::move(reply));
  coordinator_->patterns().check(*request.subscribed_topic_regex, [pass_on, request, caller,
                                                                   reply = std::move(reply)](
                                                                      const Result<>& compiled) mutable {
    if (compiled) return pass_on(request, caller, std::move(reply));
    reply({.error_code = ErrorCode::invalid_regular_expression, .error_message = compiled.error().message});
  });
}

void Groups::commit(protocol::OffsetCommitRequest request, int16_t version,
                    runtime::Callback<protocol::OffsetCommitResponse> reply, Producer producer) {
  const auto shard = coordinator_->shard_of(request.group_id);
  if (!shard) return reply(refuse_commit(request, shard.error()));
  (*shard)->commit(std::move(request), version, std::move(reply), producer);
}

Shard* Groups::shard(int32_t partition) const { return coordinator_->shards().shard(partition); }

Offsets::FetchResponse Groups::fetch(const Offsets::FetchRequest& request, int16_t version,
                                     bool require_stable) {
  const auto shard = coordinator_->shard_of(request.group_id);
  if (!shard) return {.group_id = request.group_id, .error_code = shard.error()};
  Offsets::FetchResponse response = (*shard)->fetch(request, version);
  if (require_stable) (*shard)->offsets().hide_unstable(response);
  return response;
}

protocol::DescribeGroupsResponse::DescribedGroup Groups::describe(const std::string& group_id,
                                                                  int16_t version) {
  const auto shard = coordinator_->shard_of(group_id);
  if (!shard) return {.error_code = shard.error(), .group_id = group_id};
  return (*shard)->describe(group_id, version);
}

protocol::ConsumerGroupDescribeResponse::DescribedGroup Groups::describe_consumers(
    const std::string& group_id) {
  if (const auto served = coordinator_->check_consumer_protocol(); !served)
    return {.error_code = served.error().code, .error_message = served.error().message, .group_id = group_id};
  const auto shard = coordinator_->shard_of_named(group_id);
  if (!shard) return {.error_code = shard.error(), .group_id = group_id};
  return (*shard)->describe_consumers(group_id);
}

void Groups::delete_group(const std::string& group_id, runtime::Callback<ErrorCode> reply) {
  const auto shard = coordinator_->shard_of(group_id);
  if (!shard) return reply(shard.error());
  (*shard)->delete_group(group_id, std::move(reply));
}

void Groups::delete_offsets(const protocol::OffsetDeleteRequest& request,
                            runtime::Callback<protocol::OffsetDeleteResponse> reply) {
  const auto shard = coordinator_->shard_of_named(request.group_id);
  if (!shard) return reply({.error_code = shard.error()});
  (*shard)->delete_offsets(request, std::move(reply));
}

protocol::ListGroupsResponse Groups::list() {
  protocol::ListGroupsResponse response;
  response.error_code =
      coordinator_->shards().for_each([&](const GroupShard& shard) { shard.list(response.groups); });
  return response;
}

}  // namespace skidway::coordinator
