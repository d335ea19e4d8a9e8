// Decisions that take a broker out of service: its leaderships, its replicas, and at last its registration.
#pragma once

#include "controller/draft.h"
#include "protocol/messages/set_broker_duty_request.h"
#include "protocol/messages/unregister_broker_request.h"

namespace skidway::controller {

// Leaderships move with the same records. Replicas are left to the balancer.
protocol::SetBrokerDutyResponse decide(Draft& draft, const protocol::SetBrokerDutyRequest& request);
// As in Kafka, partitions go on naming it as a replica, so a broker with its id can take them up again.
protocol::UnregisterBrokerResponse decide(Draft& draft, const protocol::UnregisterBrokerRequest& request);

}  // namespace skidway::controller
