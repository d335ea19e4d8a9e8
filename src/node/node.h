// One node, in the roles that its settings give it: wiring, start and stop.
//
// It is made, started and stopped on the control loop, and destroyed when none of its loops runs. It may be
// destroyed at any moment, which is a crash.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "config/settings.h"
#include "runtime/loop.h"

namespace skidway::node {

struct Resources {
  // For the quorum, the controller and heartbeats, so that load cannot cause an election.
  runtime::Loop& control_loop;
  // For partitions and clients. A broker needs at least one.
  std::vector<runtime::Loop*> data_loops;
  uint64_t memory_bytes = uint64_t{1} << 30;
  uint64_t open_files = 1024;
  std::string java_options;  // KAFKA_OPTS, which may name a JAAS file.
};

class Node {
 public:
  // `ended` is called once: after `stop`, or with the reason why the node cannot start or go on.
  Node(Resources resources, config::Settings settings, runtime::Callback<Result<>> ended);
  ~Node();

  // Hands over what it leads, and leaves its directories so that the next start needs no recovery.
  void stop();

 private:
  class Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace skidway::node
