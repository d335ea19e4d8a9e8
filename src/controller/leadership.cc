#include "controller/leadership.h"

#include <algorithm>

#include "metadata/features.h"

namespace skidway::controller {

using metadata::Image;
using metadata::Partition;

bool is_online(const Image& image, const Partition& partition, NodeId replica) {
  const metadata::Broker* broker = image.broker(replica);
  return broker != nullptr && broker->has_online(partition.directory_on(replica));
}

bool can_serve(const Image& image, const Partition& partition, NodeId replica) {
  return image.is_active(replica) && is_online(image, partition, replica);
}

bool is_drained(const Image& image, NodeId broker) {
  return image.broker(broker) != nullptr && image.broker(broker)->duty != metadata::Duty::full;
}

std::vector<NodeId> without(std::vector<NodeId> replicas, const std::vector<NodeId>& unwanted) {
  std::erase_if(replicas, [&](NodeId replica) { return std::ranges::count(unwanted, replica) > 0; });
  return replicas;
}

void set_directory(Partition& partition, NodeId replica, Uuid directory) {
  partition.directories[std::ranges::find(partition.replicas, replica) - partition.replicas.begin()] =
      directory;
}

Uuid default_directory(const metadata::Broker& broker) {
  return broker.directories.size() == 1 ? broker.directories.front() : metadata::unassigned_directory;
}

bool Leadership::tracks_eligible() const {
  return draft_.image().feature_level(metadata::eligible_replicas_feature) > 0;
}

const config::TopicSettings& Leadership::settings() {
  if (!settings_)
    settings_ = config::TopicSettings::resolve(draft_.image().topic_configs(name_), draft_.broker_layers());
  return *settings_;
}

void Leadership::set_isr(Partition& partition, std::vector<NodeId> isr) {
  const std::vector<NodeId> before = std::exchange(partition.isr, std::move(isr));
  if (!tracks_eligible()) return;
  if (partition.isr.size() >= partition.least_isr(settings().min_insync_replicas)) {
    return partition.elr.clear();
  }
  partition.elr.insert(partition.elr.end(), before.begin(), before.end());
  std::erase_if(partition.elr, [&](NodeId replica) { return partition.in_isr(replica); });
}

void Leadership::withdraw_if_unfit(Partition& partition, NodeId replica) {
  const bool may_leave = tracks_eligible() || partition.isr.size() > 1;
  if (partition.in_isr(replica) && may_leave && !can_serve(draft_.image(), partition, replica)) {
    std::vector<NodeId> isr = partition.isr;
    std::erase(isr, replica);
    set_isr(partition, std::move(isr));
  }
  elect(partition);
}

void Leadership::disqualify(Partition& partition, NodeId replica) {
  // Whatever a sole replica has lost, there is no better one to wait for.
  if (!tracks_eligible() || partition.replicas.size() == 1) return;
  std::vector<NodeId> isr = partition.isr;
  if (std::erase(isr, replica) > 0) set_isr(partition, std::move(isr));
  std::erase(partition.elr, replica);
}

void Leadership::drop(Partition& partition, std::vector<NodeId> replicas) {
  for (const NodeId replica : replicas) {
    const auto place = std::ranges::find(partition.replicas, replica);
    partition.directories.erase(partition.directories.begin() + (place - partition.replicas.begin()));
    partition.replicas.erase(place);
  }
  for (auto* list : {&partition.adding_replicas, &partition.removing_replicas, &partition.isr, &partition.elr,
                     &partition.last_known_elr})
    *list = without(std::move(*list), replicas);
  set_isr(partition, partition.isr);
  elect(partition);
}

// The old replicas go only if that leaves as many in sync as there would be without the new ones, and enough
// to take writes.
void Leadership::end_reassignment(Partition& partition) {
  if (!partition.leader.known() || !without(partition.adding_replicas, partition.isr).empty()) return;
  const size_t target = partition.replicas.size() - partition.removing_replicas.size();
  const size_t needed = std::max<size_t>(partition.isr.size() - partition.adding_replicas.size(),
                                         settings().min_insync_replicas);
  if (!partition.removing_replicas.empty() &&
      without(partition.isr, partition.removing_replicas).size() < std::min(target, needed))
    return;
  partition.adding_replicas.clear();
  drop(partition, partition.removing_replicas);
}

void Leadership::elect(Partition& partition) {
  const std::vector<NodeId>& safe = partition.isr.empty() ? partition.elr : partition.isr;
  const auto fit = [&](NodeId replica) {
    return std::ranges::count(safe, replica) > 0 && can_serve(draft_.image(), partition, replica);
  };
  const auto willing = [&](NodeId replica) { return fit(replica) && !is_drained(draft_.image(), replica); };
  if (!willing(partition.leader)) {
    auto found = std::ranges::find_if(partition.replicas, willing);
    if (found == partition.replicas.end())
      found = std::ranges::find_if(partition.replicas, [&](NodeId replica) {
        return fit(partition.leader) ? replica == partition.leader : fit(replica);
      });
    partition.leader = found == partition.replicas.end() ? NodeId() : *found;
  }
  if (partition.leader.known() && partition.isr.empty()) set_isr(partition, {partition.leader});
}

void Leadership::elect_uncleanly(int32_t index, Partition& partition, bool on_request) {
  std::vector<NodeId> candidates = without(partition.replicas, partition.adding_replicas);
  if (on_request) std::ranges::copy(partition.adding_replicas, std::back_inserter(candidates));
  const auto found = std::ranges::find_if(
      candidates, [&](NodeId replica) { return can_serve(draft_.image(), partition, replica); });
  if (found == candidates.end()) return;
  crown(partition, *found);
  draft_.note("elected broker {} for {}-{} from outside the ISR: acknowledged records may be lost", *found,
              name_, index);
}

void Leadership::crown(Partition& partition, NodeId replica) {
  partition.leader = replica;
  partition.isr = {replica};
  partition.elr.clear();
  partition.leader_recovering = true;
}

void Leadership::commit(int32_t index, Partition wanted) {
  const Partition& current = *draft_.image().topic(id_)->partition(index);
  if (wanted.is_reassigning()) end_reassignment(wanted);
  if (!wanted.is_reassigning()) wanted.paced = false;
  if (!wanted.is_reassigning() && wanted.wanted_replicas == std::ssize(wanted.replicas))
    wanted.wanted_replicas = 0;
  // Only a Kafka controller reads this: it is whom that elects once both sets are empty.
  if (wanted.leader.known()) wanted.last_known_elr.clear();
  if (!wanted.leader.known() && current.leader.known() && tracks_eligible())
    wanted.last_known_elr = {current.leader};
  if (wanted == current) return;
  if (wanted.lacks_safe_replica() && !current.lacks_safe_replica()) {
    draft_.note(
        "every replica of {}-{} may have lost records, so it waits until all have said where their logs end. "
        "If one is gone for good, or is Kafka's, ask for an unclean election",
        name_, index);
  }

  protocol::PartitionChangeRecord record{.partition_id = index, .topic_id = id_};
  if (wanted.isr != current.isr) record.isr = wanted.isr;
  if (wanted.elr != current.elr) record.eligible_leader_replicas = wanted.elr;
  if (wanted.last_known_elr != current.last_known_elr) record.last_known_elr = wanted.last_known_elr;
  // With a new epoch, no fetch of a dropped replica can count for one that is added on the same broker later.
  if (wanted.leader != current.leader || !without(current.replicas, wanted.replicas).empty())
    record.leader = wanted.leader;
  if (wanted.replicas != current.replicas) record.replicas = wanted.replicas;
  if (record.replicas || wanted.directories != current.directories) record.directories = wanted.directories;
  if (wanted.adding_replicas != current.adding_replicas) record.adding_replicas = wanted.adding_replicas;
  if (wanted.removing_replicas != current.removing_replicas)
    record.removing_replicas = wanted.removing_replicas;
  if (wanted.wanted_replicas != current.wanted_replicas) record.wanted_replicas = wanted.wanted_replicas;
  if (wanted.paced != current.paced) record.paced = wanted.paced ? metadata::switch_on : metadata::switch_off;
  if (wanted.leader_recovering != current.leader_recovering) {
    record.leader_recovery_state =
        wanted.leader_recovering ? metadata::leader_recovering : metadata::leader_recovered;
  }
  draft_.add(std::move(record));
}

}  // namespace skidway::controller
