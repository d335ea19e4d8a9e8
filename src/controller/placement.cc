#include "controller/placement.h"

#include <map>

namespace skidway::controller {

bool is_cordoned(const metadata::Broker& broker) {
  return broker.cordoned_directories && !broker.directories.empty() &&
         std::ranges::all_of(broker.directories, [&](Uuid directory) {
           return std::ranges::count(*broker.cordoned_directories, directory) > 0;
         });
}

Placement::Placement(const metadata::Image& image) {
  std::map<std::string, size_t> rack_sizes;
  std::map<std::pair<size_t, std::string>, NodeId> by_rank_in_rack;
  for (const auto& [id, broker] : image.brokers) {
    if (is_cordoned(broker) || broker.duty == metadata::Duty::leaving) continue;
    const std::string rack = broker.rack.value_or("");
    if (broker.active()) {
      by_rank_in_rack[{rack_sizes[rack]++, rack}] = id;
    } else {
      inactive_.push_back({id, rack});
    }
  }
  for (const auto& [place, id] : by_rank_in_rack) active_.push_back({id, place.second});
}

std::vector<NodeId> Placement::replicas(size_t slot, size_t count) const {
  const size_t brokers = active_.size();
  std::vector<const Candidate*> line = {&active_[slot % brokers]};
  for (size_t step = 0; step + 1 < brokers; ++step) {
    line.push_back(&active_[(slot + 1 + (slot / brokers + step) % (brokers - 1)) % brokers]);
  }

  std::vector<NodeId> chosen;
  std::map<std::string_view, size_t> per_rack;
  while (chosen.size() < count) {
    if (line.empty()) {
      for (size_t step = 0; step < inactive_.size(); ++step)
        line.push_back(&inactive_[(slot + step) % inactive_.size()]);
    }
    const auto best =
        std::ranges::min_element(line, {}, [&](const Candidate* each) { return per_rack[each->rack]; });
    chosen.push_back((*best)->id);
    ++per_rack[(*best)->rack];
    line.erase(best);
  }
  return chosen;
}

size_t Placement::slot_led_by(NodeId broker) const {
  const auto found = std::ranges::find(active_, broker, &Candidate::id);
  return found == active_.end() ? 0 : static_cast<size_t>(found - active_.begin());
}

}  // namespace skidway::controller
