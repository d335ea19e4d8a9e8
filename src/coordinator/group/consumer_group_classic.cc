// Classic members of a consumer group. A member's generation is its epoch, a join is its heartbeat, and a
// sync fetches its partitions. None of them is the leader, and none waits for another.
#include <algorithm>

#include "coordinator/group/consumer_group.h"
#include "coordinator/group/embedded_protocol.h"

namespace skidway::coordinator {
namespace {

using protocol::JoinGroupRequest;
using protocol::JoinGroupResponse;

constexpr std::string_view not_joining = "did not join again within its rebalance timeout";
constexpr std::string_view not_syncing = "did not ask for its assignment within its rebalance timeout";

const auto& protocols_of(const MemberState& member) {
  return member.profile.classic_member_metadata.value().supported_protocols;
}

}  // namespace

Profile classic_profile(const JoinGroupRequest& request, const Caller& caller,
                        const protocol::ConsumerProtocolSubscription& subscription) {
  Profile profile = MemberState().profile;
  profile.instance_id = request.group_instance_id;
  if (!subscription.rack_id.value_or("").empty()) profile.rack_id = subscription.rack_id;
  profile.client_id = caller.client_id;
  profile.client_host = caller.host;
  profile.subscribed_topic_names = sorted_set(subscription.topics);
  profile.rebalance_timeout_ms =
      request.rebalance_timeout_ms < 0 ? request.session_timeout_ms : request.rebalance_timeout_ms;
  Profile::ClassicMemberMetadata classic{.session_timeout_ms = request.session_timeout_ms};
  std::set<std::string_view> seen;
  for (const auto& [name, metadata] : request.protocols) {
    if (seen.insert(name).second)
      classic.supported_protocols.push_back({name, Bytes::copy_of(metadata.span())});
  }
  profile.classic_member_metadata = std::move(classic);
  return profile;
}

void ConsumerGroup::join(const JoinGroupRequest& request, const Caller& caller, JoinReply reply) {
  Result<JoinGroupResponse, Refusal> response = answer_join(request, caller);
  if (!response)
    response = JoinGroupResponse{.error_code = response.error().code, .member_id = request.member_id};
  reply_when_committed(std::move(reply), std::move(*response));
}

bool ConsumerGroup::can_agree_with(const JoinGroupRequest& request) const {
  return settings_.group_consumer_migration_policy != config::MigrationPolicy::disabled &&
         request.protocol_type == consumer_protocol_type &&
         std::ranges::any_of(request.protocols, [&](const auto& offered) {
           const auto supporters = classic_protocols_.find(offered.name);
           return (supporters == classic_protocols_.end() ? 0 : supporters->second) == classic_members_;
         });
}

Result<JoinGroupResponse, Refusal> ConsumerGroup::answer_join(const JoinGroupRequest& request,
                                                              const Caller& caller) {
  if (!can_agree_with(request)) return std::unexpected(Refusal{ErrorCode::inconsistent_group_protocol});
  const auto subscription = read_subscription(request.protocols.front().metadata);
  if (!subscription) return std::unexpected(Refusal{ErrorCode::inconsistent_group_protocol});
  const bool unknown = request.member_id.empty();
  const std::string id = unknown ? loop_.random().uuid().to_string() : request.member_id;
  if (unknown && !request.group_instance_id && caller.version >= first_join_version_with_invitation)
    return JoinGroupResponse{.error_code = ErrorCode::member_id_required, .member_id = id};

  Profile profile = classic_profile(request, caller, *subscription);
  SKIDWAY_TRY(check_writable());
  SKIDWAY_TRY(check_size(id_, id, profile, shard_));
  Member* member = nullptr;
  if (unknown || (!request.group_instance_id && !members_.contains(id))) {
    member = SKIDWAY_TRY(enter(id, std::move(profile)));
  } else {
    member = SKIDWAY_TRY(find(id, request.group_instance_id));
    if (!member->is_classic()) return std::unexpected(Refusal{ErrorCode::unknown_member_id});
    profile.instance_id = member->profile.instance_id;
    SKIDWAY_TRY(update(*member, std::move(profile)));
  }
  settle();
  advance(*member, partitions_named(subscription->owned_partitions, topics_));
  renew_session(*member);
  set_deadline(*member, not_syncing);
  return JoinGroupResponse{.generation_id = member->progress.epoch,
                           .protocol_type = std::string(consumer_protocol_type),
                           .protocol_name = protocols_of(*member).front().name,
                           .member_id = id};
}

auto ConsumerGroup::find_classic(MemberClaim claim) -> Result<Member*, ErrorCode> {
  const auto member = find(claim.member_id, claim.instance_id);
  if (!member) return std::unexpected(member.error().code);
  if (!(*member)->is_classic()) return std::unexpected(ErrorCode::unknown_member_id);
  if ((*member)->progress.epoch != claim.generation) return std::unexpected(ErrorCode::illegal_generation);
  return *member;
}

void ConsumerGroup::sync(const protocol::SyncGroupRequest& request, SyncReply reply) {
  const auto found = find_classic({request.member_id, request.group_instance_id, request.generation_id});
  if (!found) return reply({.error_code = found.error()});
  Member& member = **found;
  const auto& [name, subscription] = protocols_of(member).front();
  if ((request.protocol_type && request.protocol_type != consumer_protocol_type) ||
      (request.protocol_name && request.protocol_name != name)) {
    return reply({.error_code = ErrorCode::inconsistent_group_protocol});
  }
  renew_session(member);
  // One that must revoke learns that only from its assignment.
  const bool revoking = member.progress.state == Progress::State::revoking;
  if (member.progress.epoch < epochs_.target && !revoking)
    return reply({.error_code = ErrorCode::rebalance_in_progress});
  member.deadline.cancel();
  reply_when_committed(
      std::move(reply),
      protocol::SyncGroupResponse{
          .protocol_type = std::string(consumer_protocol_type),
          .protocol_name = name,
          .assignment = write_assignment(Progress::keys(member.progress.assigned), subscription, topics_)});
}

ErrorCode ConsumerGroup::heartbeat(MemberClaim claim) {
  const auto found = find_classic(claim);
  if (!found) return found.error();
  Member& member = **found;
  renew_session(member);
  settle();
  write();
  const Progress& progress = member.progress;
  // To spare it rounds of joining, it is called back only once all that it waits for is free.
  const bool all_released = progress.state == Progress::State::awaiting_release &&
                            std::ranges::none_of(member.target, [&](const PartitionId& partition) {
                              return held_.contains(partition) && !progress.assigned.contains(partition);
                            });
  if (progress.epoch >= epochs_.target && progress.state != Progress::State::revoking && !all_released)
    return ErrorCode::none;
  if (!member.deadline.pending()) set_deadline(member, not_joining);
  return ErrorCode::rebalance_in_progress;
}

// Operators remove members of either kind this way, a static one by its instance id alone.
ErrorCode ConsumerGroup::leave(const protocol::LeaveGroupRequest::MemberIdentity& identity) {
  const auto named = identity.member_id.empty() && identity.group_instance_id
                         ? static_members_.find(*identity.group_instance_id)
                         : static_members_.end();
  const auto member = find(named == static_members_.end() ? identity.member_id : named->second->id,
                           identity.group_instance_id);
  if (!member) return member.error().code;
  if (const ErrorCode error = shard_.writable(); error != ErrorCode::none) return error;
  expel(**member, departure(identity));
  return ErrorCode::none;
}

bool ConsumerGroup::wants_downgrade() const {
  using enum config::MigrationPolicy;
  const config::MigrationPolicy policy = settings_.group_consumer_migration_policy;
  return !members_.empty() && classic_members_ == members_.size() && !stays_ &&
         (policy == downgrade || policy == bidirectional) &&
         std::cmp_less_equal(members_.size(), settings_.group_max_size) && shared_protocol().has_value();
}

std::optional<std::string> ConsumerGroup::shared_protocol() const {
  for (const auto& offered : protocols_of(members_.begin()->second)) {
    if (classic_protocols_.at(offered.name) >= members_.size()) return offered.name;
  }
  return std::nullopt;
}

void ConsumerGroup::stay() {
  stays_ = true;
  settle();
  write();
}

protocol::GroupMetadataValue ConsumerGroup::as_classic() const {
  // The generation is the epoch that settled members are in, so that they can still commit.
  protocol::GroupMetadataValue value{
      .protocol_type = std::string(consumer_protocol_type),
      .generation = epochs_.target,
      .protocol = shared_protocol(),
      .leader = stable() ? std::optional(members_.begin()->first) : std::nullopt,
      .current_state_timestamp = loop_.wall_time_ms()};
  for (const auto& [id, member] : members_) {
    const Profile& profile = member.profile;
    const Bytes& subscription =
        std::ranges::find(protocols_of(member), value.protocol, &Profile::ClassicProtocol::name)->metadata;
    value.members.push_back(
        {.member_id = id,
         .group_instance_id = profile.instance_id,
         .client_id = profile.client_id,
         .client_host = profile.client_host,
         .rebalance_timeout = profile.rebalance_timeout_ms,
         .session_timeout = profile.classic_member_metadata.value().session_timeout_ms,
         .subscription = subscription,
         .assignment = write_assignment(Progress::keys(member.progress.assigned), subscription, topics_)});
  }
  return value;
}

}  // namespace skidway::coordinator
