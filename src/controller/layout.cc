#include "controller/layout.h"

#include "controller/placement.h"

namespace skidway::controller {

Layout::Layout(const metadata::Image& image, const Survey& survey) : survey_(survey) {
  for (const auto& [id, broker] : image.brokers) site_of(id, image);
  for (const auto& [name, topic] : image.topics) {
    for (const auto& [index, partition] : topic.partitions) {
      Item item{&topic, shares_.size(), index, &partition};
      for (const NodeId replica : partition.replicas)
        item.bytes = std::max(item.bytes, bytes_on(replica, item));
      for (const NodeId replica : partition.target_replicas()) item.sites.push_back(site_of(replica, image));
      items_.push_back(std::move(item));
    }
    shares_.emplace_back();
  }
  std::ranges::stable_sort(items_, {},
                           [](const Item& item) { return scramble(item.topic->id.low + item.index); });
  for (size_t item = 0; item < items_.size(); ++item) count(item, 1);

  for (Site& site : sites_) {
    const auto use = survey.find(site.id);
    if (site.registration != nullptr && is_cordoned(*site.registration)) site.room = -1;
    if (use == survey.end() || site.room < 0) continue;
    // It keeps a tenth of its disks free, or half of what is free if that is less.
    const int64_t free = use->second->free_bytes;
    site.room = free - std::min(use->second->total_bytes / 10, free / 2);
  }
  for (const Item& item : items_) {
    for (const NodeId gaining : item.partition->adding_replicas)
      sites_[site_of(gaining, image)].room -= item.bytes - bytes_on(gaining, item);
  }
}

size_t Layout::site_of(NodeId id, const metadata::Image& image) {
  const auto [entry, added] = numbers_.try_emplace(id, sites_.size());
  if (added) {
    const metadata::Broker* broker = image.broker(id);
    const std::string rack = broker != nullptr ? broker->rack.value_or("") : "";
    sites_.push_back({id, broker, racks_.try_emplace(rack, racks_.size()).first->second});
  }
  return entry->second;
}

int64_t Layout::bytes_on(NodeId broker, const Item& item) const {
  const auto use = survey_.find(broker);
  if (use == survey_.end()) return 0;
  const auto log = use->second->logs.find({item.topic->id, item.index});
  return log == use->second->logs.end() ? 0 : log->second;
}

size_t Layout::in_rack_of(const Item& item, size_t site) const {
  return std::ranges::count(item.sites, sites_[site].rack, [this](size_t each) { return sites_[each].rack; });
}

Load Layout::share(const Item& item, size_t site) const {
  const auto found = shares_[item.topic_number].find(site);
  return found == shares_[item.topic_number].end() ? Load() : found->second;
}

void Layout::count(size_t number, int sign) {
  const Item& item = items_[number];
  for (const size_t site : item.sites) {
    for (Load* load : {&sites_[site].load, &shares_[item.topic_number][site]}) {
      load->leaders += site == item.sites.front() ? sign : 0;
      load->replicas += sign;
      load->bytes += sign * item.bytes;
    }
    if (sign < 0) sites_[site].movable.erase({item.bytes, number});
    if (sign > 0 && !item.is_fixed()) sites_[site].movable.emplace(item.bytes, number);
  }
}

template <class Change>
void Layout::edit(size_t item, Change change) {
  count(item, -1);
  change(items_[item].sites);
  count(item, 1);
}

// What leaves a broker gives it no room, since that may go last.
void Layout::add(size_t item, size_t site) {
  sites_[site].room -= items_[item].bytes;
  edit(item, [site](std::vector<size_t>& sites) { sites.push_back(site); });
}

void Layout::remove(size_t item, size_t site) {
  edit(item, [site](std::vector<size_t>& sites) { std::erase(sites, site); });
}

void Layout::move(size_t item, size_t from, size_t to) {
  sites_[to].room -= items_[item].bytes;
  edit(item, [from, to](std::vector<size_t>& sites) { std::ranges::replace(sites, from, to); });
}

void Layout::prefer(size_t item, size_t site) {
  edit(item,
       [site](std::vector<size_t>& sites) { std::swap(sites.front(), *std::ranges::find(sites, site)); });
}

BalancePlan Layout::plan() const {
  BalancePlan plan;
  for (const Site& site : sites_) plan.planned[site.id] = site.load;
  for (const Item& item : items_) {
    const metadata::Partition& partition = *item.partition;
    if (partition.leader.known()) ++plan.present[partition.leader].leaders;
    for (const NodeId replica : partition.replicas) {
      ++plan.present[replica].replicas;
      plan.present[replica].bytes += partition.in_isr(replica) ? item.bytes : bytes_on(replica, item);
    }
    std::vector<NodeId> target;
    for (const size_t site : item.sites) target.push_back(sites_[site].id);
    const bool changed = target != partition.target_replicas();
    if (!changed && !partition.is_reassigning()) continue;
    Move move{item.topic->name,
              item.topic->id,
              item.index,
              partition.replicas,
              partition.wanted_replicas,
              target,
              {},
              !changed,
              item.necessary};
    for (const NodeId replica : target) {
      if (!partition.has_replica(replica) || std::ranges::count(partition.adding_replicas, replica) > 0)
        move.bytes_to_copy[replica] =
            partition.in_isr(replica) ? 0 : std::max<int64_t>(item.bytes - bytes_on(replica, item), 0);
    }
    plan.moves.push_back(std::move(move));
  }
  std::ranges::stable_partition(plan.moves, &Move::necessary);
  return plan;
}

}  // namespace skidway::controller
