#include "controller/partitions.h"

#include <set>

namespace skidway::controller {
namespace {

using metadata::Broker;
using metadata::Image;
using metadata::Partition;
using metadata::Topic;
using protocol::AlterPartitionRequest;
using protocol::AlterPartitionResponse;

constexpr int8_t preferred_election = 0;
constexpr int8_t unclean_election = 1;

ErrorCode check_proposal(const Image& image, NodeId sender, const Partition& partition,
                         const AlterPartitionRequest::PartitionData& proposal, const Partition& wanted) {
  // The leader knows of a change that we do not, so another controller has made it.
  if (proposal.leader_epoch > partition.leader_epoch ||
      proposal.partition_epoch > partition.partition_epoch) {
    return ErrorCode::not_controller;
  }
  if (proposal.leader_epoch < partition.leader_epoch) return ErrorCode::fenced_leader_epoch;
  if (sender != partition.leader) return ErrorCode::invalid_request;
  if (proposal.partition_epoch < partition.partition_epoch) return ErrorCode::invalid_update_version;

  const std::set<NodeId> members(wanted.isr.begin(), wanted.isr.end());
  const bool well_formed =
      members.size() == wanted.isr.size() && members.contains(sender) &&
      std::ranges::all_of(members, [&](NodeId member) { return partition.has_replica(member); });
  const bool may_be_recovering = partition.leader_recovering && members.size() == 1;
  if (!well_formed || (wanted.leader_recovering && !may_be_recovering)) return ErrorCode::invalid_request;

  const bool eligible =
      std::ranges::all_of(members, [&](NodeId member) { return image.is_active(member); }) &&
      std::ranges::all_of(
          proposal.new_isr_with_epochs, [&](const AlterPartitionRequest::BrokerState& member) {
            return !member.broker_epoch.known() || has_epoch(image, member.broker_id, member.broker_epoch);
          });
  return eligible ? ErrorCode::none : ErrorCode::ineligible_replica;
}

AlterPartitionResponse::PartitionData alter_partition(Draft& draft, NodeId sender, Uuid topic_id,
                                                      const AlterPartitionRequest::PartitionData& proposal) {
  const int32_t index = proposal.partition_index;
  const Topic* topic = draft.image().topic(topic_id);
  if (topic == nullptr) return {index, ErrorCode::unknown_topic_id};
  const Partition* current = topic->partition(index);
  if (current == nullptr) return {index, ErrorCode::unknown_topic_or_partition};

  Leadership leadership(draft, *topic);
  Partition wanted = *current;
  wanted.leader_recovering = proposal.leader_recovery_state != metadata::leader_recovered;
  std::vector<NodeId> isr = proposal.new_isr_with_epochs.empty() ? proposal.new_isr : std::vector<NodeId>();
  for (const auto& member : proposal.new_isr_with_epochs) isr.push_back(member.broker_id);
  leadership.set_isr(wanted, std::move(isr));
  const ErrorCode error = check_proposal(draft.image(), sender, *current, proposal, wanted);
  // The leader stops waiting for the replica now, so a delayed copy of this request must never succeed.
  if (error == ErrorCode::ineligible_replica)
    draft.add(protocol::PartitionChangeRecord{.partition_id = index, .topic_id = topic_id});
  if (error != ErrorCode::none) return {index, error};

  for (const NodeId member : wanted.isr) {
    // It has caught up, so it has made a new copy in a directory that it does have.
    if (!current->in_isr(member) && !is_online(draft.image(), wanted, member)) {
      set_directory(wanted, member, default_directory(*draft.image().broker(member)));
    }
  }
  if (is_drained(draft.image(), sender)) leadership.elect(wanted);
  leadership.commit(index, std::move(wanted));
  const Partition& now = *draft.image().topic(topic_id)->partition(index);
  if (now.leader_epoch != proposal.leader_epoch) return {index, ErrorCode::new_leader_elected};
  return {index,
          ErrorCode::none,
          now.leader,
          now.leader_epoch,
          now.isr,
          now.leader_recovering ? metadata::leader_recovering : metadata::leader_recovered,
          now.partition_epoch};
}

ErrorCode assign_directory(Draft& draft, NodeId broker, Uuid topic_id, int32_t index, Uuid directory) {
  const Image& image = draft.image();
  const Topic* topic = image.topic(topic_id);
  if (topic == nullptr) return ErrorCode::unknown_topic_id;
  const Partition* current = topic->partition(index);
  if (current == nullptr) return ErrorCode::unknown_topic_or_partition;
  if (!current->has_replica(broker)) return ErrorCode::not_leader_or_follower;

  Partition wanted = *current;
  set_directory(wanted, broker, directory);
  // What takes the place of a lost replica is empty, so it cannot keep even the last place in the ISR.
  const bool replaced = !is_online(image, *current, broker) && is_online(image, wanted, broker);
  Leadership leadership(draft, *topic);
  if (replaced && wanted.replicas.size() > 1) {
    leadership.disqualify(wanted, broker);
    std::erase(wanted.isr, broker);
  }
  leadership.withdraw_if_unfit(wanted, broker);
  leadership.commit(index, std::move(wanted));
  return ErrorCode::none;
}

Verdict<> elect(Draft& draft, const Topic* topic, int32_t index, int8_t type, bool on_request = false) {
  if (topic == nullptr || topic->partition(index) == nullptr) {
    return refuse(ErrorCode::unknown_topic_or_partition, "There is no such partition.");
  }
  Leadership leadership(draft, *topic);
  Partition wanted = *draft.image().partition(topic->name, index);
  if (type == preferred_election) {
    const NodeId preferred = wanted.replicas.front();
    if (wanted.leader == preferred)
      return refuse(ErrorCode::election_not_needed, "The preferred replica leads.");
    if (!wanted.in_isr(preferred) || !can_serve(draft.image(), wanted, preferred)) {
      return refuse(ErrorCode::preferred_leader_not_available, "Broker {} is down or not in the ISR.",
                    preferred);
    }
    if (is_drained(draft.image(), preferred))
      return refuse(ErrorCode::preferred_leader_not_available, "Broker {} is drained.", preferred);
    wanted.leader = preferred;
  } else {
    if (wanted.leader.known()) return refuse(ErrorCode::election_not_needed, "The partition has a leader.");
    leadership.elect(wanted);
    if (!wanted.leader.known()) leadership.elect_uncleanly(index, wanted, on_request);
    if (!wanted.leader.known())
      return refuse(ErrorCode::eligible_leaders_not_available, "No replica is online.");
  }
  leadership.commit(index, std::move(wanted));
  return {};
}

std::vector<int32_t> indexes_of(const Topic& topic) {
  std::vector<int32_t> indexes;
  for (const auto& [index, partition] : topic.partitions) indexes.push_back(index);
  return indexes;
}

using Entry = protocol::ElectLeadersRequest::TopicPartitions;

// The topics that a request names, or all with all their partitions.
std::vector<Entry> or_all(const std::optional<std::vector<Entry>>& named, const Image& image) {
  if (named) return *named;
  std::vector<Entry> all;
  for (const auto& [name, topic] : image.topics) all.push_back({name, indexes_of(topic)});
  return all;
}

}  // namespace

void reconcile_partitions(Draft& draft, NodeId broker, Records records) {
  const Image before = draft.image();
  for (const auto& [name, topic] : before.topics) {
    Leadership leadership(draft, topic);
    for (const auto& [index, partition] : topic.partitions) {
      if (!partition.has_replica(broker)) continue;
      Partition wanted = partition;
      if (records == Records::maybe_lost) leadership.disqualify(wanted, broker);
      leadership.withdraw_if_unfit(wanted, broker);
      if (!wanted.leader.known() && leadership.allows_unclean_election())
        leadership.elect_uncleanly(index, wanted);
      leadership.commit(index, std::move(wanted));
    }
  }
}

void return_to_preferred_leaders(Draft& draft, const std::set<NodeId>& brokers) {
  // So that clients are not all sent elsewhere at once.
  constexpr size_t most_moves = 1000;
  const Image before = draft.image();
  size_t moves = 0;
  for (const auto& [name, topic] : before.topics) {
    for (const auto& [index, partition] : topic.partitions) {
      const NodeId preferred = partition.replicas.front();
      if (moves == most_moves || partition.leader == preferred || !brokers.contains(preferred)) continue;
      if (elect(draft, &topic, index, preferred_election)) ++moves;
    }
  }
  if (moves > 0) draft.note("gave {} partitions back to their preferred leaders", moves);
}

void elect_for_the_leaderless(Draft& draft, const Topic& topic) {
  for (const auto& [index, partition] : topic.partitions) {
    // With no replica online, it is elected for when one comes back.
    if (!partition.leader.known()) std::ignore = elect(draft, &topic, index, unclean_election);
  }
}

void follow_directory_change(Draft& draft, const Broker& old) {
  const Image before = draft.image();
  const Broker& broker = *before.broker(old.id);
  const auto gone =
      std::ranges::find_if(old.directories, [&](Uuid directory) { return !broker.has_online(directory); });
  // One that is back from a repair has replicas in it, and takes the place of no other.
  std::set<Uuid> fresh(broker.directories.begin(), broker.directories.end());
  std::erase_if(fresh, [&](Uuid directory) { return old.has_online(directory); });
  for (const auto& [name, topic] : before.topics) {
    for (const auto& [index, partition] : topic.partitions) fresh.erase(partition.directory_on(broker.id));
  }
  for (const auto& [name, topic] : before.topics) {
    for (const auto& [index, partition] : topic.partitions) {
      if (!partition.has_replica(broker.id)) continue;
      Partition wanted = partition;
      const Uuid directory = partition.directory_on(broker.id);
      // Nobody knows where it was, so it may have been in the one that is gone.
      const bool unplaced =
          directory == metadata::unassigned_directory || directory == metadata::migrating_directory;
      if (unplaced && gone != old.directories.end()) set_directory(wanted, broker.id, *gone);
      // With no other copy to wait for, the partition starts again on the new disk.
      if (!fresh.empty() && partition.replicas.size() == 1 && !is_online(before, wanted, broker.id)) {
        set_directory(wanted, broker.id, default_directory(broker));
      }
      Leadership(draft, topic).commit(index, std::move(wanted));
    }
  }
  if (gone != old.directories.end()) {
    draft.note(
        "broker {} no longer has directory {}: the replicas that were in it do not lead until they have "
        "caught up with another copy",
        broker.id, *gone);
  }
}

AlterPartitionResponse decide(Draft& draft, const AlterPartitionRequest& request) {
  if (!has_epoch(draft.image(), request.broker_id, request.broker_epoch)) {
    return {.error_code = ErrorCode::stale_broker_epoch};
  }
  AlterPartitionResponse response;
  for (const auto& topic : request.topics) {
    response.topics.push_back({.topic_id = topic.topic_id});
    for (const auto& proposal : topic.partitions) {
      response.topics.back().partitions.push_back(
          alter_partition(draft, request.broker_id, topic.topic_id, proposal));
    }
  }
  return response;
}

protocol::AssignReplicasToDirsResponse decide(Draft& draft,
                                              const protocol::AssignReplicasToDirsRequest& request) {
  if (!has_epoch(draft.image(), request.broker_id, request.broker_epoch)) {
    return {.error_code = ErrorCode::stale_broker_epoch};
  }
  protocol::AssignReplicasToDirsResponse response;
  for (const auto& directory : request.directories) {
    response.directories.push_back({.id = directory.id});
    auto& topics = response.directories.back().topics;
    for (const auto& topic : directory.topics) {
      topics.push_back({.topic_id = topic.topic_id});
      for (const auto& [index] : topic.partitions) {
        topics.back().partitions.push_back(
            {index, assign_directory(draft, request.broker_id, topic.topic_id, index, directory.id)});
      }
    }
  }
  return response;
}

protocol::ElectLeadersResponse decide(Draft& draft, const protocol::ElectLeadersRequest& request) {
  if (request.election_type != preferred_election && request.election_type != unclean_election) {
    return {.error_code = ErrorCode::invalid_request};
  }
  const Image before = draft.image();
  protocol::ElectLeadersResponse response;
  for (const auto& [name, indexes] : or_all(request.topic_partitions, before)) {
    response.replica_election_results.push_back({.topic = name});
    for (const int32_t index : indexes) {
      protocol::ElectLeadersResponse::PartitionResult result{.partition_id = index};
      report(result, elect(draft, before.topic(name), index, request.election_type, true));
      if (!request.topic_partitions && result.error_code == ErrorCode::election_not_needed) continue;
      response.replica_election_results.back().partition_result.push_back(std::move(result));
    }
  }
  return response;
}

}  // namespace skidway::controller
