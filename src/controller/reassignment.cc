#include "controller/reassignment.h"

#include <fmt/ranges.h>

#include <set>

#include "controller/leadership.h"

namespace skidway::controller {
namespace {

using metadata::Image;
using metadata::Partition;
using metadata::Topic;
using protocol::AlterPartitionReassignmentsRequest;
using protocol::ListPartitionReassignmentsResponse;
using Replicas = std::vector<NodeId>;

constexpr ErrorCode invalid = ErrorCode::invalid_replica_assignment;

// Whether another replica is known to hold all that was committed.
bool can_do_without(const Partition& partition, const Replicas& replicas) {
  return !without(partition.isr.empty() ? partition.elr : partition.isr, replicas).empty();
}

Verdict<> cancel(Draft& draft, const Topic& topic, int32_t index) {
  Partition wanted = *draft.image().partition(topic.name, index);
  if (!wanted.is_reassigning())
    return refuse(ErrorCode::no_reassignment_in_progress, "The partition is not being reassigned.");
  Leadership leadership(draft, topic);
  const bool safe = wanted.adding_replicas.empty() || can_do_without(wanted, wanted.adding_replicas);
  if (!safe && !leadership.allows_unclean_election()) {
    return refuse(invalid,
                  "None of the old replicas is known to hold all records, so cancelling could lose some. "
                  "Bring one back first.");
  }
  wanted.removing_replicas.clear();
  wanted.wanted_replicas = 0;
  leadership.drop(wanted, wanted.adding_replicas);
  if (!safe) leadership.elect_uncleanly(index, wanted);
  leadership.commit(index, std::move(wanted));
  draft.note("cancelled the reassignment of {}-{}", topic.name, index);
  return {};
}

Verdict<> alter(Draft& draft, const Topic* topic,
                const AlterPartitionReassignmentsRequest::ReassignablePartition& wish,
                bool may_change_count) {
  const int32_t index = wish.partition_index;
  if (topic == nullptr || topic->partition(index) == nullptr)
    return refuse(ErrorCode::unknown_topic_or_partition, "There is no such partition.");
  if (!wish.replicas) return cancel(draft, *topic, index);
  const Partition& current = *draft.image().partition(topic->name, index);
  SKIDWAY_TRY(check_assignment(draft.image(), *wish.replicas, current.replicas));
  if (const size_t count = current.target_replicas().size();
      !may_change_count && wish.replicas->size() != count) {
    return refuse(ErrorCode::invalid_replication_factor,
                  "The request forbids a change of the replica count, and asks for {} in place of {}.",
                  wish.replicas->size(), count);
  }
  reassign(draft, *topic, index, *wish.replicas, Author::user);
  return {};
}

void list(const Topic& topic, int32_t index, ListPartitionReassignmentsResponse& response) {
  const Partition* partition = topic.partition(index);
  if (partition == nullptr || !partition->is_reassigning()) return;
  if (response.topics.empty() || response.topics.back().name != topic.name)
    response.topics.push_back({topic.name});
  response.topics.back().partitions.push_back(
      {index, partition->replicas, partition->adding_replicas, partition->removing_replicas});
}

Verdict<> set_replica_count(Draft& draft, const protocol::SetReplicaCountRequest& request) {
  const Image before = draft.image();
  const Topic* topic = before.topic(request.topic);
  if (topic == nullptr)
    return refuse(ErrorCode::unknown_topic_or_partition, "There is no topic '{:.250}'.", request.topic);
  const auto brokers = std::ranges::count_if(
      before.brokers, [](const auto& entry) { return entry.second.duty != metadata::Duty::leaving; });
  if (request.count < 1 || request.count > brokers) {
    return refuse(ErrorCode::invalid_replication_factor,
                  "The replica count must be from 1 to the number of brokers, which is {}.", brokers);
  }
  Leadership leadership(draft, *topic);
  for (const auto& [index, partition] : topic->partitions) {
    Partition wanted = partition;
    wanted.wanted_replicas = request.count;
    leadership.commit(index, std::move(wanted));
  }
  draft.note("topic '{}' is to have {} replicas", topic->name, request.count);
  return {};
}

}  // namespace

Verdict<> check_assignment(const Image& image, const Replicas& wanted, const Replicas& present) {
  if (wanted.empty()) return refuse(invalid, "A partition is assigned to no broker.");
  std::set<NodeId> seen;
  for (const NodeId id : wanted) {
    const metadata::Broker* broker = image.broker(id);
    if (broker == nullptr) return refuse(invalid, "Broker {} is not registered.", id);
    if (!seen.insert(id).second) return refuse(invalid, "A partition is assigned to broker {} twice.", id);
    if (broker->duty == metadata::Duty::leaving && std::ranges::count(present, id) == 0)
      return refuse(invalid, "Broker {} is being decommissioned.", id);
  }
  return {};
}

void reassign(Draft& draft, const Topic& topic, int32_t index, const Replicas& target, Author author) {
  Partition wanted = *draft.image().partition(topic.name, index);
  Leadership leadership(draft, topic);
  // Of what an earlier reassignment added in vain, only that stays for now which may hold records.
  for (const NodeId surplus : without(wanted.adding_replicas, target)) {
    const bool counted_on =
        wanted.in_isr(surplus) || std::ranges::count(wanted.elr, surplus) > 0 || wanted.lacks_safe_replica();
    if (!counted_on) leadership.drop(wanted, {surplus});
  }
  const Partition before = wanted;
  const Replicas established = without(before.replicas, before.adding_replicas);
  wanted.adding_replicas = without(target, established);
  wanted.removing_replicas = without(before.replicas, target);
  std::ranges::sort(wanted.adding_replicas);
  std::ranges::sort(wanted.removing_replicas);
  wanted.replicas = target;
  std::ranges::copy(wanted.removing_replicas, std::back_inserter(wanted.replicas));
  wanted.directories.clear();
  for (const NodeId id : wanted.replicas) {
    wanted.directories.push_back(before.has_replica(id) ? before.directory_on(id)
                                                        : default_directory(*draft.image().broker(id)));
  }
  wanted.paced = author == Author::balancer;
  if (author == Author::user) wanted.wanted_replicas = 0;
  if (wanted.is_reassigning())
    draft.note("reassigning {}-{} from {} to {}", topic.name, index, fmt::join(established, ","),
               fmt::join(target, ","));
  leadership.commit(index, std::move(wanted));
}

protocol::AlterPartitionReassignmentsResponse decide(Draft& draft,
                                                     const AlterPartitionReassignmentsRequest& request) {
  const Image before = draft.image();
  protocol::AlterPartitionReassignmentsResponse response{
      .allow_replication_factor_change = request.allow_replication_factor_change,
      .error_message = std::nullopt};
  for (const auto& [name, partitions] : request.topics) {
    response.responses.push_back({name});
    for (const auto& wish : partitions) {
      auto& result = response.responses.back().partitions.emplace_back();
      result.partition_index = wish.partition_index;
      report(result, alter(draft, before.topic(name), wish, request.allow_replication_factor_change));
    }
  }
  return response;
}

ListPartitionReassignmentsResponse decide(Draft& draft,
                                          const protocol::ListPartitionReassignmentsRequest& request) {
  ListPartitionReassignmentsResponse response{.error_message = std::nullopt};
  if (!request.topics) {
    for (const auto& [name, topic] : draft.image().topics) {
      for (const auto& [index, partition] : topic.partitions) list(topic, index, response);
    }
    return response;
  }
  for (const auto& [name, indexes] : *request.topics) {
    const Topic* topic = draft.image().topic(name);
    if (topic == nullptr) continue;
    for (const int32_t index : indexes) list(*topic, index, response);
  }
  return response;
}

protocol::SetReplicaCountResponse decide(Draft& draft, const protocol::SetReplicaCountRequest& request) {
  protocol::SetReplicaCountResponse response;
  report(response, set_replica_count(draft, request));
  return response;
}

}  // namespace skidway::controller
