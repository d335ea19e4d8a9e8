#include "coordinator/group/consumer_state.h"

#include "coordinator/group/partition_lists.h"
#include "protocol/messages/consumer_group_current_member_assignment_value.h"
#include "protocol/messages/consumer_group_member_metadata_key.h"
#include "protocol/messages/consumer_group_metadata_key.h"
#include "protocol/messages/consumer_group_metadata_value.h"
#include "protocol/messages/consumer_group_target_assignment_member_value.h"
#include "protocol/messages/consumer_group_target_assignment_metadata_value.h"

namespace skidway::coordinator {
namespace {

// Every key has one of these two layouts.
using GroupKey = protocol::ConsumerGroupMetadataKey;
using NamedKey = protocol::ConsumerGroupMemberMetadataKey;

using GroupEpochValue = protocol::ConsumerGroupMetadataValue;
using TargetEpochValue = protocol::ConsumerGroupTargetAssignmentMetadataValue;
using TargetValue = protocol::ConsumerGroupTargetAssignmentMemberValue;
using ProgressValue = protocol::ConsumerGroupCurrentMemberAssignmentValue;
using HeldList = std::vector<ProgressValue::TopicPartitions>;

HeldList list_of(const Progress::Held& held) {
  HeldList list;
  for (const auto& [partition, epoch] : held) {
    if (list.empty() || list.back().topic_id != partition.topic)
      list.push_back({.topic_id = partition.topic});
    list.back().partitions.push_back(partition.index);
    list.back().assignment_epochs->push_back(epoch);
  }
  return list;
}

// Older records do not say when a partition was assigned.
Progress::Held held_in(const HeldList& list, int32_t member_epoch) {
  Progress::Held held;
  for (const auto& [topic, indexes, epochs] : list) {
    const bool dated = epochs && epochs->size() == indexes.size();
    for (size_t i = 0; i < indexes.size(); ++i)
      held[{topic, indexes[i]}] = dated ? (*epochs)[i] : std::max(member_epoch, 0);
  }
  return held;
}

Result<> apply_to_member(MemberState& member, RecordKind kind, const Bytes& value) {
  if (kind == RecordKind::member) {
    member.profile = SKIDWAY_TRY(decode_value<Profile>(Bytes::copy_of(value.span())));
    auto& classic = member.profile.classic_member_metadata;
    if (classic && classic->supported_protocols.empty()) classic.reset();
  } else if (kind == RecordKind::member_target) {
    member.target = partitions_of(SKIDWAY_TRY(decode_value<TargetValue>(value)).topic_partitions);
  } else {
    const auto stored = SKIDWAY_TRY(decode_value<ProgressValue>(value));
    member.progress = {stored.member_epoch, stored.previous_member_epoch, Progress::State{stored.state},
                       held_in(stored.assigned_partitions, stored.member_epoch),
                       held_in(stored.partitions_pending_revocation, stored.member_epoch)};
  }
  return {};
}

void remove_from(ConsumerState& group, RecordKind kind, const std::string& name) {
  if (kind == RecordKind::regular_expression) {
    group.patterns.erase(name);
  } else if (kind == RecordKind::member) {
    group.members.erase(name);
  } else if (const auto member = group.members.find(name); member != group.members.end()) {
    if (kind == RecordKind::member_target) member->second.target.clear();
    if (kind == RecordKind::member_assignment) member->second.progress = {};
  }
}

}  // namespace

Partitions Progress::keys(const Held& held) {
  Partitions partitions;
  for (const auto& [partition, epoch] : held) partitions.push_back(partition);
  return partitions;
}

Bytes ConsumerRecords::key(RecordKind kind) const { return encode_key(kind, GroupKey{group_id_}); }

Bytes ConsumerRecords::key(RecordKind kind, const std::string& name) const {
  return encode_key(kind, NamedKey{group_id_, name});
}

void ConsumerRecords::put_group_epoch(const GroupEpochs& epochs) {
  records_.push_back({key(RecordKind::consumer_group),
                      encode_value(GroupEpochValue{epochs.group, epochs.metadata_hash}, 0)});
}

void ConsumerRecords::put_target_epoch(const GroupEpochs& epochs) {
  records_.push_back({key(RecordKind::target_epoch),
                      encode_value(TargetEpochValue{epochs.target, epochs.target_time_ms}, 0)});
}

void ConsumerRecords::put_profile(const std::string& member_id, const Profile& profile) {
  records_.push_back({key(RecordKind::member, member_id), encode_value(profile, 0)});
}

void ConsumerRecords::put_target(const std::string& member_id, const Partitions& target) {
  TargetValue value;
  list_by_topic(target, value.topic_partitions);
  records_.push_back({key(RecordKind::member_target, member_id), encode_value(value, 0)});
}

void ConsumerRecords::put_progress(const std::string& member_id, const Progress& progress) {
  const ProgressValue value{progress.epoch, progress.previous_epoch, std::to_underlying(progress.state),
                            list_of(progress.assigned), list_of(progress.revoking)};
  records_.push_back({key(RecordKind::member_assignment, member_id), encode_value(value, 0)});
}

void ConsumerRecords::put_member(const std::string& member_id, const MemberState& member) {
  put_profile(member_id, member.profile);
  put_target(member_id, member.target);
  put_progress(member_id, member.progress);
}

void ConsumerRecords::put_pattern(const std::string& pattern, const Matches& matches) {
  records_.push_back({key(RecordKind::regular_expression, pattern), encode_value(matches, 0)});
}

void ConsumerRecords::put_all(const ConsumerState& state) {
  put_group_epoch(state.epochs);
  for (const auto& [id, member] : state.members) put_member(id, member);
  for (const auto& [pattern, matches] : state.patterns) put_pattern(pattern, matches);
  put_target_epoch(state.epochs);
}

void ConsumerRecords::remove_member(const std::string& member_id) {
  for (const RecordKind kind : {RecordKind::member_assignment, RecordKind::member_target, RecordKind::member})
    records_.push_back({.key = key(kind, member_id)});
}

void ConsumerRecords::remove_pattern(const std::string& pattern) {
  records_.push_back({.key = key(RecordKind::regular_expression, pattern)});
}

void ConsumerRecords::remove_group() {
  for (const RecordKind kind :
       {RecordKind::target_epoch, RecordKind::partition_metadata, RecordKind::consumer_group}) {
    records_.push_back({.key = key(kind)});
  }
}

Result<> ConsumerReplay::apply(RecordKind kind, protocol::Reader& key, const std::optional<Bytes>& value) {
  using enum RecordKind;
  if (kind == consumer_group || kind == target_epoch) {
    const std::string id = SKIDWAY_TRY(protocol::decode<GroupKey>(key, 0)).group_id;
    if (!value) {
      if (kind == consumer_group) groups_.erase(id);
    } else if (GroupEpochs& epochs = groups_[id].epochs; kind == consumer_group) {
      const auto stored = SKIDWAY_TRY(decode_value<GroupEpochValue>(*value));
      epochs.group = stored.epoch;
      epochs.metadata_hash = stored.metadata_hash;
    } else {
      const auto stored = SKIDWAY_TRY(decode_value<TargetEpochValue>(*value));
      epochs.target = stored.assignment_epoch;
      epochs.target_time_ms = stored.assignment_timestamp;
    }
  } else if (kind == member || kind == member_target || kind == member_assignment ||
             kind == regular_expression) {
    const auto [id, name] = SKIDWAY_TRY(protocol::decode<NamedKey>(key, 0));
    if (!value) {
      if (const auto found = groups_.find(id); found != groups_.end()) remove_from(found->second, kind, name);
    } else if (kind == regular_expression) {
      groups_[id].patterns[name] = SKIDWAY_TRY(decode_value<Matches>(*value));
    } else {
      return apply_to_member(groups_[id].members[name], kind, *value);
    }
  }
  return {};
}

}  // namespace skidway::coordinator
