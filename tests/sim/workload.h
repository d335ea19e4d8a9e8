// Clients that use a simulated cluster, remember what it acknowledged and showed, and hold it to that.
//
// Each partition has an idempotent producer and a reader of its tail, and one group commits offsets.
// Checked: an acknowledged record is at its offset; an offset holds one value for every reader and replica;
// a producer's records appear once and in order; an acknowledged commit is never undone.
//
// A deposed leader that is cut off may show an old state for a while, so a client that misses something asks
// again, and does nothing else until it is there. A real loss therefore stops that client for good.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "rpc/client.h"
#include "sim/runtime/world.h"

namespace skidway::sim {

class Workload {
 public:
  // Creates its topic, and then goes on until `finish`.
  Workload(World& world, std::vector<Endpoint> brokers, int partitions);

  // Runs the world until each partition and the group have had `count` more acknowledgements.
  testing::AssertionResult makes_progress(int count);
  // Ends the clients, waits for full ISRs, and reads every replica back. Failures go to the test.
  void finish();

 private:
  class Route;
  struct History {
    int32_t acknowledged = 0;
    // Past the last offset that a producer was told or a reader shown.
    Offset known_end{0};
  };

  runtime::Task<> begin();
  runtime::Task<> produce(int32_t partition);
  runtime::Task<Offset> read(Route* route, NodeId reader, int32_t partition, Offset from);
  runtime::Task<> follow_tail(int32_t partition);
  runtime::Task<> commit_offsets();
  runtime::Task<> check_commit();
  runtime::Task<> check_replicas();
  void witness(int32_t partition, Offset offset, const std::string& value);

  World& world_;
  runtime::Loop& loop_;
  std::vector<Endpoint> brokers_;
  Uuid topic_id_;
  std::vector<History> histories_;
  int64_t committed_ = 0;
  runtime::TaskScope clients_;
};

}  // namespace skidway::sim
