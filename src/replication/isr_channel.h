// Carries the ISR proposals of all loops to the controller, many to a request. It lives on the control loop.
// A proposal is sent again until the controller has answered it.
#pragma once

#include <map>
#include <utility>

#include "raft/leader_channel.h"
#include "replication/isr_proposal.h"

namespace skidway::protocol {
struct AlterPartitionResponse;
}

namespace skidway::replication {

class IsrChannel {
 public:
  IsrChannel(runtime::Loop& loop, raft::Quorum& quorum, NodeId self);

  void set_broker_epoch(BrokerEpoch epoch) { broker_epoch_ = epoch; }
  // Replaces an unsent proposal for the same partition, which newer metadata has overtaken.
  void propose(IsrProposal proposal, runtime::Callback<IsrVerdict> done);

 private:
  struct Pending {
    IsrProposal proposal;
    runtime::Callback<IsrVerdict> done;
  };
  using Batch = std::map<std::pair<Uuid, int32_t>, Pending>;

  void send();
  void on_response(const Result<protocol::AlterPartitionResponse>& response);

  NodeId self_;
  BrokerEpoch broker_epoch_;
  Batch unsent_, sent_;
  runtime::Timer next_send_;
  raft::LeaderChannel channel_;
};

}  // namespace skidway::replication
