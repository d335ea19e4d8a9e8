// What is kept of a group under the consumer protocol, and Kafka's records for it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/group/assignors.h"
#include "coordinator/group/records.h"
#include "coordinator/shard.h"
#include "protocol/messages/consumer_group_member_metadata_value.h"
#include "protocol/messages/consumer_group_regular_expression_value.h"

namespace skidway::coordinator {

// What a member has said of itself.
using Profile = protocol::ConsumerGroupMemberMetadataValue;
// The topics that a regular expression stands for.
using Matches = protocol::ConsumerGroupRegularExpressionValue;

// How far a member has come towards its target.
struct Progress {
  // Kafka's numbers.
  enum class State : int8_t { stable, revoking, awaiting_release };
  // Each with the epoch in which the member got it.
  using Held = std::map<PartitionId, int32_t>;

  static Partitions keys(const Held& held);
  bool operator==(const Progress&) const = default;

  int32_t epoch = 0;
  int32_t previous_epoch = -1;
  State state = State::stable;
  Held assigned;
  Held revoking;
};

struct MemberState {
  bool is_classic() const { return profile.classic_member_metadata.has_value(); }

  Profile profile{.instance_id = std::nullopt,
                  .rack_id = std::nullopt,
                  .subscribed_topic_regex = "",
                  .server_assignor = std::nullopt,
                  .classic_member_metadata = std::nullopt};
  Partitions target;
  Progress progress;
};

struct GroupEpochs {
  // Rises with every change that calls for a new assignment.
  int32_t group = 1;
  int64_t metadata_hash = 0;
  // The group's epoch when the targets were computed.
  int32_t target = 1;
  int64_t target_time_ms = 0;
};

struct ConsumerState {
  GroupEpochs epochs;
  std::map<std::string, MemberState> members;
  std::map<std::string, Matches> patterns;
};

// Records about one group. The order within each method is the one that Kafka insists on when it loads them.
class ConsumerRecords {
 public:
  explicit ConsumerRecords(std::string group_id) : group_id_(std::move(group_id)) {}

  void put_group_epoch(const GroupEpochs& epochs);
  void put_target_epoch(const GroupEpochs& epochs);
  void put_profile(const std::string& member_id, const Profile& profile);
  void put_target(const std::string& member_id, const Partitions& target);
  void put_progress(const std::string& member_id, const Progress& progress);
  void put_member(const std::string& member_id, const MemberState& member);
  void put_pattern(const std::string& pattern, const Matches& matches);
  void put_all(const ConsumerState& state);

  void remove_member(const std::string& member_id);
  void remove_pattern(const std::string& pattern);
  // After its members and patterns.
  void remove_group();

  bool empty() const { return records_.empty(); }
  std::vector<StateRecord> take() { return std::exchange(records_, {}); }

 private:
  Bytes key(RecordKind kind) const;
  Bytes key(RecordKind kind, const std::string& name) const;

  std::string group_id_;
  std::vector<StateRecord> records_;
};

// Compaction may have dropped any record that a later one replaces, so nothing is assumed of their order.
class ConsumerReplay {
 public:
  // `key` is past the kind. Other kinds of record are passed over.
  Result<> apply(RecordKind kind, protocol::Reader& key, const std::optional<Bytes>& value);
  std::map<std::string, ConsumerState> take() { return std::exchange(groups_, {}); }

 private:
  std::map<std::string, ConsumerState> groups_;
};

}  // namespace skidway::coordinator
