// Decisions about who leads each partition and who is in its ISR, by the rules of leadership.h.
#pragma once

#include <set>

#include "controller/leadership.h"
#include "protocol/messages/alter_partition_request.h"
#include "protocol/messages/assign_replicas_to_dirs_request.h"
#include "protocol/messages/elect_leaders_request.h"

namespace skidway::controller {

protocol::AlterPartitionResponse decide(Draft& draft, const protocol::AlterPartitionRequest& request);
protocol::AssignReplicasToDirsResponse decide(Draft& draft,
                                              const protocol::AssignReplicasToDirsRequest& request);
protocol::ElectLeadersResponse decide(Draft& draft, const protocol::ElectLeadersRequest& request);

// What has become of the records that a broker had reported.
enum class Records : uint8_t { kept, maybe_lost };

// After a change to the broker's registration: takes it out of the partitions that it can no longer serve,
// and gives a leader to each of its partitions that lacks one.
void reconcile_partitions(Draft& draft, NodeId broker, Records records = Records::kept);

// Gives partitions back to their first replica, where that is among `brokers` and in the ISR.
void return_to_preferred_leaders(Draft& draft, const std::set<NodeId>& brokers);

// Gives each of the topic's partitions that has no leader one, from outside the ISR if need be.
void elect_for_the_leaderless(Draft& draft, const metadata::Topic& topic);

// After a broker has registered with other directories than `old` had.
void follow_directory_change(Draft& draft, const metadata::Broker& old);

}  // namespace skidway::controller
