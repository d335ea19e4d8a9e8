// An operator who never lets replicas rest: it reassigns and cancels, changes replica counts, drains and
// empties brokers, throttles, and runs the balancer.
#pragma once

#include <gtest/gtest.h>

#include "sim/route.h"
#include "sim/runtime/world.h"

namespace skidway::sim {

class Reshuffler {
 public:
  Reshuffler(World& world, std::vector<Endpoint> brokers, std::vector<NodeId> ids);

  // Once the faults have ended: puts all brokers back in service, and has the balancer even the cluster out.
  [[nodiscard]] testing::AssertionResult finish();

 private:
  runtime::Task<> meddle();
  runtime::Task<> settle();
  std::vector<NodeId> some_brokers();

  World& world_;
  runtime::Loop& loop_;
  std::vector<Endpoint> brokers_;
  std::vector<NodeId> ids_;
  Route route_;
  std::string awaited_;
  bool settled_ = false;
  runtime::TaskScope task_;
};

}  // namespace skidway::sim
