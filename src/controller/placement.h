// Chooses the brokers of new partitions.
//
// Partitions take consecutive slots of an endless pattern. Each round of it gives every active broker one
// leadership, and pairs it with other followers than the round before, so that a dead broker's load spreads.
// A partition's replicas are in as many racks as there are. Inactive brokers are used only to make up the
// count, and those that are leaving not at all.
#pragma once

#include <string>
#include <vector>

#include "metadata/image.h"

namespace skidway::controller {

// It wants no new replicas.
bool is_cordoned(const metadata::Broker& broker);

class Placement {
 public:
  explicit Placement(const metadata::Image& image);

  size_t active_brokers() const { return active_.size(); }
  size_t usable_brokers() const { return active_.size() + inactive_.size(); }

  // Needs an active broker, and `count` usable ones. The first is the preferred leader.
  std::vector<NodeId> replicas(size_t slot, size_t count) const;
  // A slot that the broker leads, or 0.
  size_t slot_led_by(NodeId broker) const;

 private:
  struct Candidate {
    NodeId id;
    std::string rack;
  };

  std::vector<Candidate> active_;  // Neighbours are in different racks, as far as possible.
  std::vector<Candidate> inactive_;
};

}  // namespace skidway::controller
