// The shipped nodes on simulated machines, started from empty disks as a user would start them.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "node/node.h"
#include "sim/runtime/world.h"

namespace skidway::sim {

struct Layout {
  int controllers = 3;
  // Nodes that are only brokers. With none, the controllers are brokers too.
  int brokers = 0;
  bool static_voters = false;
  config::Properties settings;
};

class Cluster {
 public:
  Cluster(World& world, Layout layout);

  int size() const { return static_cast<int>(nodes_.size()); }
  std::vector<Endpoint> broker_endpoints() const;
  Machine& machine(int node) { return nodes_[node].machine; }
  bool running(int node) const { return nodes_[node].process != nullptr; }

  void start(int node);
  void kill(int node);
  void cut_power(int node);
  // As SIGTERM does. It runs the world until the process has ended.
  void stop(int node);

 private:
  struct Member {
    Machine& machine;
    std::unique_ptr<node::Node> process;
    bool ended = false;
  };

  bool is_broker(int node) const { return layout_.brokers == 0 || node >= layout_.controllers; }
  config::Settings settings_of(int node) const;

  World& world_;
  Layout layout_;
  std::deque<Member> nodes_;
};

}  // namespace skidway::sim
