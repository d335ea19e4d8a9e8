// Tells the controller, when it asks, how large this broker's logs and disks are. It lives on the control
// loop.
#pragma once

#include <vector>

#include "raft/leader_channel.h"
#include "replication/replica_set.h"
#include "runtime/task.h"

namespace skidway::broker {

class SizeReporter {
 public:
  // The list outlives it.
  SizeReporter(runtime::Loop& loop, raft::Quorum& quorum, NodeId self,
               const std::vector<replication::ReplicaSet*>& replica_sets);

  // Does nothing while a report is under way.
  void report(BrokerEpoch epoch);

 private:
  runtime::Task<> gather_and_send(BrokerEpoch epoch);

  runtime::Loop& loop_;
  NodeId self_;
  const std::vector<replication::ReplicaSet*>& replica_sets_;
  raft::LeaderChannel channel_;
  runtime::TaskScope task_;
};

}  // namespace skidway::broker
