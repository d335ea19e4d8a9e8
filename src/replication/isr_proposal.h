// A leader's wish to change a partition's ISR, and the controller's answer.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "base/uuid.h"
#include "protocol/error_code.h"

namespace skidway::replication {

struct IsrProposal {
  Uuid topic_id;
  int32_t partition = 0;
  LeaderEpoch leader_epoch;
  int32_t partition_epoch = 0;
  std::vector<std::pair<NodeId, BrokerEpoch>> isr;
};

struct IsrVerdict {
  protocol::ErrorCode error = protocol::ErrorCode::none;
  int32_t partition_epoch = 0;
  std::vector<NodeId> isr;
};

}  // namespace skidway::replication
