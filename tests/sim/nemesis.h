// Strikes a simulated cluster with faults that it must survive, drawn from the world's seed.
#pragma once

#include <deque>
#include <set>
#include <string>

#include "rpc/client.h"
#include "sim/cluster.h"

namespace skidway::sim {

class Nemesis {
 public:
  // `syncs` says whether the brokers sync before they acknowledge. If not, a power cut costs records.
  Nemesis(World& world, Cluster& cluster, bool syncs) : world_(world), cluster_(cluster), syncs_(syncs) {}

  void strike();
  // Undoes each fault that lasts, with a chance of one in `odds`.
  void relent(uint64_t odds);
  // At least ten faults in at least a minute, with calms of up to `longest_calm`. None lasts beyond the call.
  void rage(Duration longest_calm);

 private:
  int any_node() { return static_cast<int>(world_.random().below(cluster_.size())); }
  // Each of these says what it did.
  std::string hit_process(int node);
  std::string hit_everything();
  std::string hit_disk(int node);
  std::string hit_second_directory(int node);
  void move_replicas();
  std::string fill_disk(int node);
  std::string hit_network(int node);
  bool may_lose_a_copy() { return !std::exchange(copy_lost_, true); }

  World& world_;
  Cluster& cluster_;
  bool syncs_;
  // A record is on two disks at the least, so only one may lose what it reported.
  bool copy_lost_ = false;
  // Nodes that may have a directory offline, which only a restart brings back.
  std::set<int> to_restart_;
  // One for each broker, from the first move on.
  std::deque<rpc::Client> operators_;
};

}  // namespace skidway::sim
