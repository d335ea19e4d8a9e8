// The simulated network: TCP connections between machines, with latency, fragments, a window, and links
// that can be cut.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runtime/network.h"
#include "sim/runtime/world.h"

namespace skidway::sim {

struct End;

class Fabric {
 public:
  explicit Fabric(World& world) : world_(world) {}

  void add(Machine& machine) { machines_[machine.host()] = &machine; }
  void cut(const std::string& from, const std::string& to) { cuts_.emplace(from, to); }
  void reset(const std::string& host);
  void heal() { cuts_.clear(); }
  // Whether a packet would arrive now.
  bool reaches(const Machine& from, const Machine& to) const;
  Duration latency() { return world_.random().between(world_.shortest_latency, world_.longest_latency); }

  Result<std::unique_ptr<runtime::Listener>> listen(
      Machine& machine, runtime::Loop& loop, uint16_t port,
      runtime::Callback<std::unique_ptr<runtime::Socket>> accept);
  void dial(Machine& machine, runtime::Loop& loop, const Endpoint& endpoint,
            runtime::Callback<Result<std::unique_ptr<runtime::Socket>>> done);

 private:
  class SimListener;

  World& world_;
  std::map<std::string, Machine*> machines_;
  std::set<std::pair<std::string, std::string>> cuts_;
  std::map<Endpoint, SimListener*> listeners_;
  std::vector<std::pair<std::weak_ptr<End>, std::weak_ptr<End>>> connections_;
  uint16_t next_port_ = 40000;
};

}  // namespace skidway::sim
