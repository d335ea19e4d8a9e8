#include "coordinator/group/classic_group.h"

#include <algorithm>
#include <set>

#include "coordinator/group/embedded_protocol.h"
#include "coordinator/group/records.h"
#include "protocol/messages/group_metadata_key.h"

namespace skidway::coordinator {
namespace {

constexpr int16_t group_value_version = 3;
// A client that gave up on its first join would otherwise hold a place until the rebalance ends.
constexpr Millis new_member_timeout = 5min;

}  // namespace

StateRecord classic_group_record(const std::string& group_id, const protocol::GroupMetadataValue& value) {
  return {encode_key(RecordKind::group, protocol::GroupMetadataKey{group_id}),
          encode_value(value, group_value_version)};
}

Bytes ClassicGroup::Member::metadata_for(const std::optional<std::string>& protocol) const {
  const auto found =
      std::ranges::find_if(protocols, [&](const auto& offered) { return offered.name == protocol; });
  return found == protocols.end() ? Bytes() : found->metadata;
}

ClassicGroup::ClassicGroup(Shard& shard, const config::Settings& settings, std::string id)
    : shard_(shard), loop_(shard.loop()), settings_(settings), id_(std::move(id)), phase_(loop_) {}

void ClassicGroup::restore(const protocol::GroupMetadataValue& stored) {
  generation_ = stored.generation;
  protocol_type_ = stored.protocol_type;
  protocol_ = stored.protocol;
  for (const auto& entry : stored.members) {
    if (members_.contains(entry.member_id)) continue;
    Member& member = add(entry.member_id, entry.group_instance_id);
    member.client_id = entry.client_id;
    member.client_host = entry.client_host;
    member.session_timeout = Millis(entry.session_timeout);
    member.rebalance_timeout =
        Millis(entry.rebalance_timeout < 0 ? entry.session_timeout : entry.rebalance_timeout);
    member.assignment = Bytes::copy_of(entry.assignment.span());
    set_protocols(member, {{protocol_.value_or(""), entry.subscription}});
    renew_session(member);
  }
  if (stored.current_state_timestamp >= 0) empty_since_ms_ = stored.current_state_timestamp;
  if (members_.empty()) return;
  leader_ = stored.leader.value_or(leader_);
  state_ = State::stable;
  if (!stored.leader) return rebalance("it has left the consumer protocol");
  if (std::cmp_greater(members_.size(), settings_.group_max_size))
    rebalance("it is larger than group.max.size");
}

protocol::GroupMetadataValue ClassicGroup::snapshot() const {
  protocol::GroupMetadataValue value{.protocol_type = protocol_type_,
                                     .generation = generation_,
                                     .protocol = protocol_,
                                     .leader = members_.empty() ? std::nullopt : std::optional(leader_),
                                     .current_state_timestamp = loop_.wall_time_ms()};
  for (const auto& [id, member] : members_) {
    value.members.push_back({.member_id = id,
                             .group_instance_id = member.instance_id,
                             .client_id = member.client_id,
                             .client_host = member.client_host,
                             .rebalance_timeout = static_cast<int32_t>(member.rebalance_timeout.count()),
                             .session_timeout = static_cast<int32_t>(member.session_timeout.count()),
                             .subscription = member.metadata_for(protocol_),
                             .assignment = member.assignment});
  }
  return value;
}

ErrorCode ClassicGroup::store() {
  const StateRecord record = classic_group_record(id_, snapshot());
  const ErrorCode error = shard_.write({&record, 1});
  if (error != ErrorCode::message_too_large) return error;
  loop_.logger("group").error(
      "Group {} takes {} bytes, too many to store. Raise max.message.bytes of the topic __consumer_offsets",
      id_, record.value->size());
  return ErrorCode::unknown_server_error;
}

void ClassicGroup::sync(const protocol::SyncGroupRequest& request, SyncReply reply) {
  const auto found = find_current({request.member_id, request.group_instance_id, request.generation_id});
  if (!found) return reply({.error_code = found.error()});
  if ((request.protocol_type && request.protocol_type != protocol_type_) ||
      (request.protocol_name && request.protocol_name != protocol_)) {
    return reply({.error_code = ErrorCode::inconsistent_group_protocol});
  }
  if (state_ == State::preparing_rebalance) return reply({.error_code = ErrorCode::rebalance_in_progress});

  Member& member = **found;
  // A retry takes the place of the request that the client gave up on.
  const bool retry = member.syncing != nullptr;
  answer_sync(member, ErrorCode::rebalance_in_progress);
  member.syncing = std::move(reply);
  member.owes_sync = false;
  if (state_ == State::stable) return answer_sync(member, ErrorCode::none);
  if (member.id == leader_ && !retry) assign(request);
}

void ClassicGroup::assign(const protocol::SyncGroupRequest& request) {
  for (const auto& entry : request.assignments) {
    const auto member = members_.find(entry.member_id);
    if (member != members_.end()) member->second.assignment = Bytes::copy_of(entry.assignment.span());
  }
  if (const ErrorCode error = store(); error != ErrorCode::none) {
    for (auto& [id, member] : members_) answer_sync(member, error);
    return rebalance(fmt::format("its assignment could not be stored ({})", protocol::error_name(error)));
  }
  shard_.after_commit(lifetime_.guard([this, generation = generation_](ErrorCode error) {
    if (state_ != State::completing_rebalance || generation_ != generation) return;
    if (error == ErrorCode::none) state_ = State::stable;
    for (auto& [id, member] : members_) answer_sync(member, error);
  }));
}

void ClassicGroup::expel_unsynced_members() {
  std::vector<Member*> late;
  for (auto& [id, member] : members_) {
    if (member.owes_sync) late.push_back(&member);
  }
  if (late.empty()) return;
  const std::string reason =
      fmt::format("{} of its members, {} among them, did not ask for their assignment in time", late.size(),
                  late.front()->id);
  for (Member* member : late) remove(*member);
  rebalance(reason);
}

ErrorCode ClassicGroup::heartbeat(MemberClaim claim) {
  const auto member = find_current(claim);
  if (!member) return member.error();
  renew_session(**member);
  return state_ == State::preparing_rebalance ? ErrorCode::rebalance_in_progress : ErrorCode::none;
}

ErrorCode ClassicGroup::admit_commit(const protocol::OffsetCommitRequest& request, int16_t /*version*/) {
  const MemberClaim claim{request.member_id, request.group_instance_id,
                          request.generation_id_or_member_epoch};
  // Consumers that assign partitions themselves, and tools, commit from outside.
  if (claim.generation < 0 && state_ == State::empty) return ErrorCode::none;
  const auto member = find_current(claim);
  if (!member) return member.error();
  if (state_ == State::completing_rebalance) return ErrorCode::rebalance_in_progress;
  renew_session(**member);
  return ErrorCode::none;
}

ErrorCode ClassicGroup::leave(const protocol::LeaveGroupRequest::MemberIdentity& identity) {
  if (invited_.erase(identity.member_id) != 0) {
    complete_join_if_all_joined();
    return ErrorCode::none;
  }
  const auto member =
      find(named_by(identity.member_id, identity.group_instance_id), identity.group_instance_id);
  if (!member) return member.error();
  expel(**member, departure(identity));
  return ErrorCode::none;
}

std::string ClassicGroup::named_by(const std::string& member_id,
                                   const std::optional<std::string>& instance_id) const {
  const auto holder =
      member_id.empty() && instance_id ? static_members_.find(*instance_id) : static_members_.end();
  return holder == static_members_.end() ? member_id : holder->second->id;
}

auto ClassicGroup::find(const std::string& member_id, const std::optional<std::string>& instance_id)
    -> Result<Member*, ErrorCode> {
  if (instance_id) {
    const auto holder = static_members_.find(*instance_id);
    if (holder == static_members_.end()) return std::unexpected(ErrorCode::unknown_member_id);
    if (holder->second->id != member_id) return std::unexpected(ErrorCode::fenced_instance_id);
  }
  const auto member = members_.find(member_id);
  if (member == members_.end()) return std::unexpected(ErrorCode::unknown_member_id);
  return &member->second;
}

auto ClassicGroup::find_current(MemberClaim claim) -> Result<Member*, ErrorCode> {
  Member* member = SKIDWAY_TRY(find(claim.member_id, claim.instance_id));
  if (claim.generation != generation_) return std::unexpected(ErrorCode::illegal_generation);
  return member;
}

ClassicGroup::Member& ClassicGroup::add(std::string member_id, std::optional<std::string> instance_id) {
  if (members_.empty()) leader_ = member_id;
  Member& member = members_.try_emplace(member_id, loop_).first->second;
  member.id = std::move(member_id);
  if (instance_id && static_members_.emplace(*instance_id, &member).second)
    member.instance_id = std::move(instance_id);
  return member;
}

void ClassicGroup::set_protocols(Member& member, const Protocols& protocols) {
  for (const auto& former : std::exchange(member.protocols, {})) {
    if (--supporters_[former.name] == 0) supporters_.erase(former.name);
  }
  std::set<std::string_view> seen;
  for (const auto& offered : protocols) {
    if (!seen.insert(offered.name).second) continue;
    ++supporters_[offered.name];
    member.protocols.push_back({offered.name, Bytes::copy_of(offered.metadata.span())});
  }
}

void ClassicGroup::remove(Member& member) {
  answer_join(member, {.error_code = ErrorCode::unknown_member_id});
  answer_sync(member, ErrorCode::unknown_member_id);
  set_protocols(member, {});
  if (member.instance_id) static_members_.erase(*member.instance_id);
  members_.erase(members_.find(member.id));
}

void ClassicGroup::expel(Member& member, std::string_view why) {
  const std::string reason = fmt::format("member {} {}", member.id, why);
  remove(member);
  rebalance(reason);
}

void ClassicGroup::renew_session(Member& member) {
  member.session.start(member.is_new ? new_member_timeout : member.session_timeout, [this, &member] {
    // A member that waits for an answer cannot send heartbeats.
    if (!member.is_new && (member.joining || member.syncing)) return renew_session(member);
    expel(member, fmt::format("sent no heartbeat for {} ms", member.session_timeout.count()));
  });
}

Millis ClassicGroup::longest_rebalance_timeout() const {
  Millis longest{0};
  for (const auto& [id, member] : members_) longest = std::max(longest, member.rebalance_timeout);
  return longest;
}

void ClassicGroup::answer(JoinReply reply, protocol::JoinGroupResponse response) {
  loop_.defer(
      [reply = std::move(reply), response = std::move(response)]() mutable { reply(std::move(response)); });
}

void ClassicGroup::answer_join(Member& member, protocol::JoinGroupResponse response) {
  if (!member.joining) return;
  --members_joining_;
  answer(std::exchange(member.joining, nullptr), std::move(response));
}

void ClassicGroup::answer_sync(Member& member, ErrorCode error) {
  if (!member.syncing) return;
  protocol::SyncGroupResponse response{.error_code = error};
  if (error == ErrorCode::none) {
    response.protocol_type = protocol_type_;
    response.protocol_name = protocol_;
    response.assignment = member.assignment;
  }
  loop_.defer([reply = std::exchange(member.syncing, nullptr), response = std::move(response)]() mutable {
    reply(std::move(response));
  });
  renew_session(member);
}

void ClassicGroup::refuse_waiting_members(ErrorCode error) {
  for (auto& [id, member] : members_) {
    answer_join(member, {.error_code = error, .member_id = id});
    answer_sync(member, error);
  }
}

Retention ClassicGroup::retention() const {
  if (state_ == State::empty)
    return {.empty_since_ms = protocol_type_.empty() ? std::nullopt : empty_since_ms_};
  if (protocol_type_ != consumer_protocol_type) return {.opaque = true, .subscribed = std::nullopt};
  Retention retention{.rebalancing = state_ != State::stable};
  for (const auto& [id, member] : members_) {
    const auto subscription = read_subscription(member.metadata_for(protocol_));
    if (!subscription) return {.subscribed = std::nullopt};
    retention.subscribed->insert(subscription->topics.begin(), subscription->topics.end());
  }
  return retention;
}

std::vector<StateRecord> ClassicGroup::tombstones() const {
  return {{.key = encode_key(RecordKind::group, protocol::GroupMetadataKey{id_})}};
}

std::string ClassicGroup::state_name() const {
  constexpr std::array names = {"Empty", "PreparingRebalance", "CompletingRebalance", "Stable"};
  return names[static_cast<size_t>(state_)];
}

protocol::ListGroupsResponse::ListedGroup ClassicGroup::listing() const {
  return {id_, protocol_type_, state_name(), "classic"};
}

protocol::DescribeGroupsResponse::DescribedGroup ClassicGroup::describe() const {
  const bool stable = state_ == State::stable;
  protocol::DescribeGroupsResponse::DescribedGroup group{
      .group_id = id_,
      .group_state = state_name(),
      .protocol_type = protocol_type_,
      .protocol_data = stable ? protocol_.value_or("") : ""};
  for (const auto& [id, member] : members_) {
    group.members.push_back({.member_id = id,
                             .group_instance_id = member.instance_id,
                             .client_id = member.client_id,
                             .client_host = member.client_host,
                             .member_metadata = stable ? member.metadata_for(protocol_) : Bytes(),
                             .member_assignment = stable ? member.assignment : Bytes()});
  }
  return group;
}

}  // namespace skidway::coordinator
