#include "coordinator/group/group_shard.h"

#include "coordinator/group/records.h"
#include "coordinator/group/upgrade.h"
#include "protocol/messages/group_metadata_key.h"

namespace skidway::coordinator {
namespace {

constexpr int16_t first_commit_version_with_group_not_found = 9;
constexpr int16_t first_describe_version_with_group_not_found = 6;

std::string no_consumer_group(const std::string& group_id, bool is_classic) {
  return is_classic ? fmt::format("Group {:.200} is a classic group.", group_id)
                    : fmt::format("There is no group {:.200}.", group_id);
}

// All or nothing, so that no coordinator finds half a group.
bool replace_records(Shard& shard, const Group& former, const std::vector<StateRecord>& fresh) {
  std::vector<StateRecord> records = former.tombstones();
  records.insert(records.end(), fresh.begin(), fresh.end());
  return shard.write(records) == ErrorCode::none;
}

}  // namespace

GroupShard::GroupShard(Shard& shard, const config::Settings& settings, const Topics& topics)
    : shard_(shard),
      settings_(settings),
      topics_(topics),
      offsets_(shard, topics, settings.offset_metadata_max_bytes),
      expiry_(shard.loop()) {}

Result<> GroupShard::replay(const StateRecord& record) {
  protocol::Reader reader(record.key);
  const auto kind = static_cast<RecordKind>(reader.int16());
  if (kind == RecordKind::offset || kind == RecordKind::legacy_offset) {
    const auto key = SKIDWAY_TRY(protocol::decode<protocol::OffsetCommitKey>(reader, 0));
    std::optional<protocol::OffsetCommitValue> value;
    if (record.value) value = SKIDWAY_TRY(decode_value<protocol::OffsetCommitValue>(*record.value));
    if (value && record.transaction.known()) {
      offsets_.hold(record.transaction, key, std::move(*value));
    } else {
      offsets_.set(key, std::move(value));
    }
  } else if (kind == RecordKind::group) {
    const auto key = SKIDWAY_TRY(protocol::decode<protocol::GroupMetadataKey>(reader, 0));
    stored_.erase(key.group);
    if (record.value) {
      stored_[key.group] =
          SKIDWAY_TRY(decode_value<protocol::GroupMetadataValue>(Bytes::copy_of(record.value->span())));
    }
  } else {
    return stored_consumers_.apply(kind, reader, record.value);
  }
  return {};
}

void GroupShard::on_loaded() {
  for (const auto& [id, stored] : std::exchange(stored_, {})) make_classic(id).restore(stored);
  for (auto& [id, stored] : stored_consumers_.take()) make_consumer(id, std::move(stored));
  offsets_.remove_vanished_topics();
  schedule_expiry();
}

void GroupShard::on_unloaded() {
  for (const auto& [id, group] : groups_) {
    if (auto* classic = dynamic_cast<ClassicGroup*>(group.get()))
      classic->refuse_waiting_members(ErrorCode::not_coordinator);
  }
}

ClassicGroup& GroupShard::make_classic(const std::string& group_id) {
  return static_cast<ClassicGroup&>(
      *(groups_[group_id] = std::make_unique<ClassicGroup>(shard_, settings_, group_id)));
}

ConsumerGroup& GroupShard::make_consumer(const std::string& group_id, ConsumerState state) {
  auto downgrade_later = [this, group_id] {
    shard_.loop().defer(lifetime_.guard([this, group_id] { downgrade(group_id); }));
  };
  return static_cast<ConsumerGroup&>(
      *(groups_[group_id] = std::make_unique<ConsumerGroup>(shard_, settings_, topics_, group_id,
                                                            std::move(state), std::move(downgrade_later))));
}

void GroupShard::join(const protocol::JoinGroupRequest& request, const Caller& caller,
                      Group::JoinReply reply) {
  const auto refuse_with = [&](ErrorCode error) {
    reply({.error_code = error, .member_id = request.member_id});
  };
  const Millis session(request.session_timeout_ms);
  if (session < settings_.group_min_session_timeout || session > settings_.group_max_session_timeout)
    return refuse_with(ErrorCode::invalid_session_timeout);
  Group* group = find(request.group_id);
  if (group != nullptr && (!group->empty() || find<ClassicGroup>(request.group_id) != nullptr))
    return group->join(request, caller, std::move(reply));

  // A group without members takes the protocol of whoever comes.
  if (!request.member_id.empty()) return refuse_with(ErrorCode::unknown_member_id);
  if (request.protocol_type.empty() || request.protocols.empty())
    return refuse_with(ErrorCode::inconsistent_group_protocol);
  if (const ErrorCode error = shard_.writable(); group != nullptr && error != ErrorCode::none)
    return refuse_with(error);
  remove(request.group_id);
  make_classic(request.group_id).join(request, caller, std::move(reply));
}

void GroupShard::sync(const protocol::SyncGroupRequest& request, Group::SyncReply reply) {
  Group* group = find(request.group_id);
  if (group == nullptr) return reply({.error_code = ErrorCode::unknown_member_id});
  group->sync(request, std::move(reply));
}

ErrorCode GroupShard::heartbeat(const protocol::HeartbeatRequest& request) {
  Group* group = find(request.group_id);
  if (group == nullptr) return ErrorCode::unknown_member_id;
  return group->heartbeat({request.member_id, request.group_instance_id, request.generation_id});
}

void GroupShard::heartbeat(const ConsumerGroup::Request& request, const Caller& caller,
                           runtime::Callback<ConsumerGroup::Response> reply) {
  const auto group = consumer_group_for(request, caller);
  if (!group) return reply({.error_code = group.error().code, .error_message = group.error().message});
  (*group)->heartbeat(request, caller, std::move(reply));
}

// A member that joins creates the group, or upgrades a classic one.
Result<ConsumerGroup*, Refusal> GroupShard::consumer_group_for(const ConsumerGroup::Request& request,
                                                               const Caller& caller) {
  const std::string& id = request.group_id;
  if (request.member_epoch == 0) SKIDWAY_TRY(ConsumerGroup::check_newcomer(request, caller, shard_));
  if (auto* group = find<ConsumerGroup>(id)) return group;
  if (request.member_epoch != 0)
    return refuse(ErrorCode::group_id_not_found, "{}", no_consumer_group(id, exists(id)));
  if (const ErrorCode error = shard_.writable(); error != ErrorCode::none)
    return std::unexpected(Refusal{error});

  auto* classic = find<ClassicGroup>(id);
  if (classic == nullptr) return &make_consumer(id, {});
  if (classic->empty()) {
    // A former member may come back under its id, and must not meet its old generation again.
    const int32_t epoch = std::max(classic->generation(), 1);
    ConsumerState state{.epochs = {.group = epoch, .target = epoch}};
    ConsumerRecords records(id);
    records.put_all(state);
    remove(id);
    shard_.write_or_reload(records.take());
    return &make_consumer(id, std::move(state));
  }
  ConsumerState state = SKIDWAY_TRY(upgraded(*classic, settings_, topics_));
  ConsumerRecords records(id);
  records.put_all(state);
  if (!replace_records(shard_, *classic, records.take())) {
    return refuse(
        ErrorCode::unknown_server_error,
        "The group is too large to upgrade. Raise max.message.bytes of the topic __consumer_offsets.");
  }
  shard_.loop().logger("group").info("Group {} moves to the consumer protocol, because member {} uses it", id,
                                     request.member_id);
  classic->refuse_waiting_members(ErrorCode::rebalance_in_progress);
  return &make_consumer(id, std::move(state));
}

void GroupShard::downgrade(const std::string& group_id) {
  auto* group = find<ConsumerGroup>(group_id);
  if (group == nullptr || !group->wants_downgrade() || shard_.writable() != ErrorCode::none) return;
  const protocol::GroupMetadataValue classic = group->as_classic();
  if (!replace_records(shard_, *group, {classic_group_record(group_id, classic)})) return group->stay();
  shard_.loop().logger("group").info("Group {} moves to the classic protocol, which all its members use",
                                     group_id);
  make_classic(group_id).restore(classic);
}

void GroupShard::leave(const protocol::LeaveGroupRequest& request,
                       runtime::Callback<protocol::LeaveGroupResponse> reply) {
  Group* group = find(request.group_id);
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
                        runtime::Callback<protocol::OffsetCommitResponse> reply, Producer producer) {
  ErrorCode error = ErrorCode::none;
  // Before KIP-447 a producer named no member, and was fenced by its transactional id alone.
  const bool nameless = producer.id.known() && request.generation_id_or_member_epoch < 0 &&
                        request.member_id.empty() && !request.group_instance_id;
  if (Group* group = find(request.group_id)) {
    if (!nameless) error = group->admit_commit(request, version);
    // The next owner waits for the transaction, when it asks for stable offsets.
    if (producer.id.known() && error == ErrorCode::rebalance_in_progress) error = ErrorCode::none;
  } else if (request.generation_id_or_member_epoch >= 0) {
    error = offsets_.has_group(request.group_id)                   ? ErrorCode::unknown_member_id
            : version >= first_commit_version_with_group_not_found ? ErrorCode::group_id_not_found
                                                                   : ErrorCode::illegal_generation;
  }
  if (error != ErrorCode::none) return reply(refuse_commit(request, error));
  offsets_.commit(std::move(request), version, std::move(reply), producer);
}

Offsets::FetchResponse GroupShard::fetch(const Offsets::FetchRequest& request, int16_t version) const {
  const auto* group = find<ConsumerGroup>(request.group_id);
  const ErrorCode error =
      group == nullptr ? ErrorCode::none : group->admit_fetch(request.member_id, request.member_epoch);
  if (error != ErrorCode::none) return {.group_id = request.group_id, .error_code = error};
  return offsets_.fetch(request, version);
}

protocol::DescribeGroupsResponse::DescribedGroup GroupShard::describe(const std::string& group_id,
                                                                      int16_t version) const {
  if (const auto* group = find<ClassicGroup>(group_id)) return group->describe();
  const bool is_consumer = groups_.contains(group_id);
  if (!is_consumer && offsets_.has_group(group_id)) return {.group_id = group_id, .group_state = "Empty"};
  protocol::DescribeGroupsResponse::DescribedGroup missing{.group_id = group_id, .group_state = "Dead"};
  if (version >= first_describe_version_with_group_not_found) {
    missing.error_code = ErrorCode::group_id_not_found;
    missing.error_message = is_consumer ? fmt::format("Group {:.200} is not a classic group.", group_id)
                                        : fmt::format("There is no group {:.200}.", group_id);
  }
  return missing;
}

protocol::ConsumerGroupDescribeResponse::DescribedGroup GroupShard::describe_consumers(
    const std::string& group_id) const {
  if (const auto* group = find<ConsumerGroup>(group_id)) return group->describe();
  return {.error_code = ErrorCode::group_id_not_found,
          .error_message = no_consumer_group(group_id, exists(group_id)),
          .group_id = group_id};
}

void GroupShard::list(std::vector<protocol::ListGroupsResponse::ListedGroup>& groups) const {
  for (const auto& [id, group] : groups_) groups.push_back(group->listing());
  for (const std::string& id : offsets_.group_ids()) {
    if (!groups_.contains(id)) groups.push_back({id, "", "Empty", "classic"});
  }
}

}  // namespace skidway::coordinator
