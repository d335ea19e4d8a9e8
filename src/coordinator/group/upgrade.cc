#include "coordinator/group/upgrade.h"

#include "coordinator/group/embedded_protocol.h"
#include "coordinator/group/metadata_hash.h"

namespace skidway::coordinator {
namespace {

using Stored = protocol::GroupMetadataValue::MemberMetadata;

// It has Kafka's code.
std::unexpected<Refusal> stays_classic(std::string_view why) {
  return refuse(ErrorCode::group_id_not_found, "The group is a classic one, and cannot be upgraded: {}.",
                why);
}

// In the middle of a rebalance there is no assignment, and a member has what it says that it has.
Result<Partitions, Refusal> assignment_of(const Stored& member, const Partitions& owned,
                                          const Topics& topics) {
  if (member.assignment.empty()) return owned;
  const auto assignment = decode_value<protocol::ConsumerProtocolAssignment>(member.assignment);
  if (!assignment) return stays_classic("a member's assignment is malformed");
  if (assignment->user_data && !assignment->user_data->empty())
    return stays_classic("its assignor passes data of its own, so move it to a standard assignor first");
  return partitions_named(assignment->assigned_partitions, topics);
}

Profile profile_of(const Stored& member, const ClassicGroup::Protocols& protocols,
                   const protocol::ConsumerProtocolSubscription& subscription) {
  return classic_profile({.session_timeout_ms = member.session_timeout,
                          .rebalance_timeout_ms = member.rebalance_timeout,
                          .group_instance_id = member.group_instance_id,
                          .protocols = protocols},
                         {.client_id = member.client_id, .host = member.client_host}, subscription);
}

}  // namespace

Result<ConsumerState, Refusal> upgraded(const ClassicGroup& group, const config::Settings& settings,
                                        const Topics& topics) {
  using enum config::MigrationPolicy;
  const protocol::GroupMetadataValue classic = group.snapshot();
  const config::MigrationPolicy policy = settings.group_consumer_migration_policy;
  if (policy != upgrade && policy != bidirectional)
    return stays_classic("group.consumer.migration.policy forbids it");
  if (classic.protocol_type != consumer_protocol_type) return stays_classic("its members are not consumers");
  if (std::cmp_greater(classic.members.size(), settings.group_consumer_max_size))
    return stays_classic("it is larger than group.consumer.max.size");

  const int32_t epoch = std::max(classic.generation, 1);
  ConsumerState state{.epochs = {.group = epoch, .target = epoch}};
  std::set<PartitionId> held;
  std::set<std::string> names;
  std::map<std::string, Partitions> owned;
  for (const Stored& stored : classic.members) {
    const ClassicGroup::Protocols& protocols = group.protocols_of(stored.member_id);
    const auto subscription =
        read_subscription(stored.subscription.empty() ? protocols.front().metadata : stored.subscription);
    if (!subscription) return stays_classic("a member's subscription is malformed");
    names.insert(subscription->topics.begin(), subscription->topics.end());
    const Partitions& own = owned[stored.member_id] =
        partitions_named(subscription->owned_partitions, topics);
    MemberState& member = state.members[stored.member_id];
    member.profile = profile_of(stored, protocols, *subscription);
    member.progress.epoch = member.progress.previous_epoch = classic.generation;
    for (const PartitionId& partition : SKIDWAY_TRY(assignment_of(stored, own, topics))) {
      if (held.insert(partition).second) member.progress.assigned[partition] = classic.generation;
    }
    member.target = Progress::keys(member.progress.assigned);
  }
  // A cooperative member may still be giving up what its assignment has left to nobody.
  for (auto& [id, member] : state.members) {
    for (const PartitionId& partition : owned[id]) {
      if (!held.insert(partition).second) continue;
      member.progress.revoking[partition] = classic.generation;
      member.progress.state = Progress::State::revoking;
    }
  }
  state.epochs.metadata_hash = group_hash(names, topics);
  // Targets that come from an unfinished rebalance are not to be kept.
  if (!group.stable()) ++state.epochs.group;
  return state;
}

}  // namespace skidway::coordinator
