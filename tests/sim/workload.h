// Clients that use a simulated cluster, remember what it acknowledged and showed, and hold it to that.
//
// Each partition has an idempotent producer, a careless one whose records may be lost and so make logs
// diverge, and a reader of its tail. One group commits offsets, and an operator creates and deletes topics.
//
// Checked: an acknowledged record is at its offset; an offset holds one value for every reader and replica;
// an idempotent producer's records appear once and in order; no commit or admin change is undone; no producer
// id is given twice.
//
// A deposed leader that is cut off may show an old state for a while, so a client that misses something asks
// again, and does nothing else until it is there. A real loss therefore stops that client for good.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "sim/route.h"
#include "sim/runtime/world.h"

namespace skidway::sim {

class Workload {
 public:
  // Creates its topic, and then goes on until `finish`.
  Workload(World& world, std::vector<Endpoint> brokers, int partitions);

  // Runs the world until each partition and the group have had `count` more acknowledgements. Both of these
  // also fail if any check has so far.
  [[nodiscard]] testing::AssertionResult makes_progress(int count);
  // Ends the clients, waits for full ISRs, and reads every replica back.
  [[nodiscard]] testing::AssertionResult finish();

 private:
  struct History {
    int32_t acknowledged_batches = 0;
    // By offset, the start of the value that a producer was told or a reader shown.
    std::map<Offset, std::string> labels;
  };
  struct Cursor {
    Offset offset{0};
    int32_t sequence = 0;
  };

  runtime::Task<> begin();
  runtime::Task<> create_topic(std::string name, int32_t partitions);
  runtime::Task<ProducerId> get_producer_id(Route* route);
  runtime::Task<> produce(int32_t partition);
  runtime::Task<> produce_carelessly(int32_t partition);
  // One fetch, of which what lies below `limit` is checked.
  runtime::Task<Cursor> read(Route* route, NodeId reader, int32_t partition, Cursor from, Offset limit);
  runtime::Task<> follow_tail(int32_t partition);
  runtime::Task<> commit_offsets();
  runtime::Task<> administer();
  runtime::Task<> check_commit();
  runtime::Task<> check_topics();
  runtime::Task<> check_replicas();
  runtime::Task<> check_everything();
  void witness(int32_t partition, Offset offset, std::string_view value);
  testing::AssertionResult verdict(bool in_time, std::string_view what) const;
  runtime::Task<> pause(Duration longest) {
    return runtime::sleep(loop_, loop_.random().between(0ms, longest));
  }

  World& world_;
  runtime::Loop& loop_;
  std::vector<Endpoint> brokers_;
  Uuid topic_id_;
  std::vector<History> histories_;
  int64_t committed_ = 0;
  std::set<ProducerId> producer_ids_;
  // Whether each exists, for the topics whose last change was acknowledged.
  std::map<std::string, bool> topics_;
  std::vector<std::string> violations_;
  std::string awaited_;
  bool finished_ = false;
  runtime::TaskScope clients_;
};

}  // namespace skidway::sim
