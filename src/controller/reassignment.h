// Decisions that change which brokers hold a partition.
//
// A partition first gains its new replicas, and lists them as adding and the old ones as removing. The old
// ones go once the new ones are in the ISR: `Leadership::commit` sees to that.
#pragma once

#include "controller/draft.h"
#include "protocol/messages/alter_partition_reassignments_request.h"
#include "protocol/messages/list_partition_reassignments_request.h"
#include "protocol/messages/set_replica_count_request.h"

namespace skidway::controller {

protocol::AlterPartitionReassignmentsResponse decide(
    Draft& draft, const protocol::AlterPartitionReassignmentsRequest& request);
protocol::ListPartitionReassignmentsResponse decide(
    Draft& draft, const protocol::ListPartitionReassignmentsRequest& request);
// It only records the wish, which the balancer then meets.
protocol::SetReplicaCountResponse decide(Draft& draft, const protocol::SetReplicaCountRequest& request);

// Whether a partition that has the replicas `present` may be given the replicas `wanted`.
Verdict<> check_assignment(const metadata::Image& image, const std::vector<NodeId>& wanted,
                           const std::vector<NodeId>& present = {});

enum class Author : uint8_t { user, balancer };

// It takes the place of a reassignment that is under way. `topic` is of a copy of the draft's image.
void reassign(Draft& draft, const metadata::Topic& topic, int32_t index, const std::vector<NodeId>& target,
              Author author);

}  // namespace skidway::controller
