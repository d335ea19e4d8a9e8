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
  static Layout any(World& world) {
    return {.brokers = world.random().one_in(3) ? 3 : 0, .static_voters = world.random().one_in(2)};
  }
  int controllers = 3;
  // Nodes that are only brokers. With none, the controllers are brokers too.
  int brokers = 0;
  bool static_voters = false;
  config::Properties settings;
  // For the nodes that are only brokers.
  config::Properties broker_settings;
  // Brokers also have `second_directory`.
  bool two_directories = false;
  // Of each directory.
  std::optional<uint64_t> capacity;
};

// This one holds the metadata log.
constexpr const char* first_directory = "/data";
constexpr const char* second_directory = "/more";

class Cluster {
 public:
  Cluster(World& world, Layout layout);

  int size() const { return static_cast<int>(nodes_.size()); }
  std::vector<Endpoint> broker_endpoints() const;
  const Layout& layout() const { return layout_; }
  // For the next start of each node.
  config::Properties& settings() { return layout_.settings; }
  config::Settings settings_of(int node) const;
  SimDisk::Volume& volume(int node, const char* directory) { return machine(node).disk().volume(directory); }
  Machine& machine(int node) { return nodes_[node].machine; }
  bool running(int node) const { return nodes_[node].process != nullptr; }

  void start(int node);
  void kill(int node);
  void cut_power(int node);
  // As SIGTERM does. The second runs the world until the process has ended.
  void begin_stop(int node);
  void stop(int node);
  // The node is then allowed to give up.
  void fail_disk(int node, bool only_syncs);
  // For a fault of the test's own making, until the node starts again.
  void allow_giving_up(int node) { nodes_[node].may_give_up = true; }
  // Undoes all faults of the disk and its directories.
  void mend_disk(int node);
  // Cuts the power, and gives the machine an empty disk.
  void wipe(int node);
  // From now on a node that ends is started again, as by a service manager.
  void keep_running() { keep_running_ = true; }

 private:
  struct Member {
    Machine& machine;
    std::unique_ptr<node::Node> process;
    bool may_give_up = false;
  };

  bool is_broker(int node) const { return layout_.brokers == 0 || node >= layout_.controllers; }
  bool is_excused(int node, const Error& error);
  void on_ended(int node, const Result<>& outcome);

  World& world_;
  Layout layout_;
  bool keep_running_ = false;
  std::deque<Member> nodes_;
  runtime::Lifetime lifetime_;
};

}  // namespace skidway::sim
