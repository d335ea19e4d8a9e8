#include "coordinator/group/group_shard.h"

#include "coordinator/group/records.h"
#include "protocol/messages/group_metadata_key.h"

namespace skidway::coordinator {
namespace {

constexpr int16_t first_commit_version_with_group_not_found = 9;
constexpr int16_t first_describe_version_with_group_not_found = 6;

}  // namespace

GroupShard::GroupShard(Shard& shard, const config::Settings& settings, const Topics& topics)
    : shard_(shard), settings_(settings), offsets_(shard, topics, settings.offset_metadata_max_bytes) {}

// Other kinds of record belong to group protocols that this coordinator does not speak.
Result<> GroupShard::replay(const StateRecord& record) {
  protocol::Reader reader(record.key);
  const auto kind = static_cast<RecordKind>(reader.int16());
  if (kind == RecordKind::offset || kind == RecordKind::legacy_offset) {
    const auto key = SKIDWAY_TRY(protocol::decode<protocol::OffsetCommitKey>(reader, 0));
    std::optional<protocol::OffsetCommitValue> value;
    if (record.value) value = SKIDWAY_TRY(decode_value<protocol::OffsetCommitValue>(*record.value));
    offsets_.set(key, std::move(value));
  } else if (kind == RecordKind::group) {
    const auto key = SKIDWAY_TRY(protocol::decode<protocol::GroupMetadataKey>(reader, 0));
    stored_.erase(key.group);
    if (record.value) {
      stored_[key.group] =
          SKIDWAY_TRY(decode_value<protocol::GroupMetadataValue>(Bytes::copy_of(record.value->span())));
    }
  }
  return {};
}

void GroupShard::on_loaded() {
  for (const auto& [id, stored] : std::exchange(stored_, {})) {
    groups_.try_emplace(id, shard_, settings_, id).first->second.restore(stored);
  }
  offsets_.remove_vanished_topics();
}

void GroupShard::on_unloaded() {
  for (auto& [id, group] : groups_) group.refuse_waiting_members(ErrorCode::not_coordinator);
}

ClassicGroup* GroupShard::find(const std::string& group_id) {
  const auto found = groups_.find(group_id);
  return found == groups_.end() ? nullptr : &found->second;
}

void GroupShard::join(const protocol::JoinGroupRequest& request, const Caller& caller,
                      ClassicGroup::JoinReply reply) {
  const Millis session(request.session_timeout_ms);
  if (session < settings_.group_min_session_timeout || session > settings_.group_max_session_timeout) {
    return reply({.error_code = ErrorCode::invalid_session_timeout, .member_id = request.member_id});
  }
  const auto [entry, created] = groups_.try_emplace(request.group_id, shard_, settings_, request.group_id);
  entry->second.join(request, caller, std::move(reply));
  if (created && entry->second.unused()) groups_.erase(entry);
}

void GroupShard::sync(const protocol::SyncGroupRequest& request, ClassicGroup::SyncReply reply) {
  ClassicGroup* group = find(request.group_id);
  if (group == nullptr) return reply({.error_code = ErrorCode::unknown_member_id});
  group->sync(request, std::move(reply));
}

ErrorCode GroupShard::heartbeat(const protocol::HeartbeatRequest& request) {
  ClassicGroup* group = find(request.group_id);
  if (group == nullptr) return ErrorCode::unknown_member_id;
  return group->heartbeat({request.member_id, request.group_instance_id, request.generation_id});
}

void GroupShard::leave(const protocol::LeaveGroupRequest& request,
                       runtime::Callback<protocol::LeaveGroupResponse> reply) {
  ClassicGroup* group = find(request.group_id);
  protocol::LeaveGroupResponse response;
  for (const auto& identity : request.members) {
    response.members.push_back({identity.member_id, identity.group_instance_id,
                                group == nullptr ? ErrorCode::unknown_member_id : group->leave(identity)});
  }
  shard_.after_commit([response = std::move(response), reply = std::move(reply)](ErrorCode error) mutable {
    reply(error == ErrorCode::none ? std::move(response) : protocol::LeaveGroupResponse{.error_code = error});
  });
}

void GroupShard::commit(protocol::OffsetCommitRequest request, int16_t version,
                        runtime::Callback<protocol::OffsetCommitResponse> reply) {
  ErrorCode error = ErrorCode::none;
  if (ClassicGroup* group = find(request.group_id)) {
    error = group->admit_commit(
        {request.member_id, request.group_instance_id, request.generation_id_or_member_epoch});
  } else if (request.generation_id_or_member_epoch >= 0) {
    error = offsets_.has_group(request.group_id)                   ? ErrorCode::unknown_member_id
            : version >= first_commit_version_with_group_not_found ? ErrorCode::group_id_not_found
                                                                   : ErrorCode::illegal_generation;
  }
  if (error != ErrorCode::none) return reply(refuse_commit(request, error));
  offsets_.commit(std::move(request), version, std::move(reply));
}

protocol::DescribeGroupsResponse::DescribedGroup GroupShard::describe(const std::string& group_id,
                                                                      int16_t version) {
  if (const ClassicGroup* group = find(group_id)) return group->describe();
  if (offsets_.has_group(group_id)) return {.group_id = group_id, .group_state = "Empty"};
  protocol::DescribeGroupsResponse::DescribedGroup missing{.group_id = group_id, .group_state = "Dead"};
  if (version >= first_describe_version_with_group_not_found) {
    missing.error_code = ErrorCode::group_id_not_found;
    missing.error_message = fmt::format("There is no group {}.", group_id);
  }
  return missing;
}

void GroupShard::list(std::vector<protocol::ListGroupsResponse::ListedGroup>& groups) const {
  for (const auto& [id, group] : groups_) {
    groups.push_back({id, group.protocol_type(), std::string(group.state_name()), "classic"});
  }
  for (const std::string& id : offsets_.group_ids()) {
    if (!groups_.contains(id)) groups.push_back({id, "", "Empty", "classic"});
  }
}

}  // namespace skidway::coordinator
