// Decisions about who leads each partition and who is in its ISR.
//
// A leader is an active broker of the ISR whose replica is in a directory that it still has. The last member
// of an ISR stays in it, however dead, since it alone is known to have every acknowledged record.
#pragma once

#include <set>

#include "controller/draft.h"
#include "protocol/messages/alter_partition_request.h"
#include "protocol/messages/assign_replicas_to_dirs_request.h"
#include "protocol/messages/elect_leaders_request.h"
#include "protocol/messages/list_partition_reassignments_request.h"

namespace skidway::controller {

protocol::AlterPartitionResponse decide(Draft& draft, const protocol::AlterPartitionRequest& request);
protocol::AssignReplicasToDirsResponse decide(Draft& draft,
                                              const protocol::AssignReplicasToDirsRequest& request);
protocol::ElectLeadersResponse decide(Draft& draft, const protocol::ElectLeadersRequest& request);
protocol::ListPartitionReassignmentsResponse decide(
    Draft& draft, const protocol::ListPartitionReassignmentsRequest& request);

// After a change to the broker's registration: takes it out of the partitions that it can no longer serve,
// and gives a leader to each of its partitions that lacks one.
void reconcile_partitions(Draft& draft, NodeId broker);

// Gives partitions back to their first replica, where that is among `brokers` and in the ISR.
void return_to_preferred_leaders(Draft& draft, const std::set<NodeId>& brokers);

// After a broker has registered with other directories than `old` had.
void follow_directory_change(Draft& draft, const metadata::Broker& old);

// Where a new replica is taken to be until its broker says otherwise.
Uuid default_directory(const metadata::Broker& broker);

}  // namespace skidway::controller
