// Decisions about nodes: registration, fencing, controlled shutdown, and blocks of producer ids.
#pragma once

#include "controller/draft.h"
#include "protocol/messages/allocate_producer_ids_request.h"
#include "protocol/messages/broker_heartbeat_request.h"
#include "protocol/messages/broker_registration_request.h"
#include "protocol/messages/controller_registration_request.h"

namespace skidway::controller {

// A new incarnation starts fenced, and the same records take its predecessor's leaderships and ISR places
// away.
protocol::BrokerRegistrationResponse decide(Draft& draft, const protocol::BrokerRegistrationRequest& request);
protocol::BrokerHeartbeatResponse decide(Draft& draft, const protocol::BrokerHeartbeatRequest& request);
protocol::ControllerRegistrationResponse decide(Draft& draft,
                                                const protocol::ControllerRegistrationRequest& request);
protocol::AllocateProducerIdsResponse decide(Draft& draft,
                                             const protocol::AllocateProducerIdsRequest& request);

// Does nothing to a broker that is fenced already. `reason` is for the log.
void fence(Draft& draft, NodeId broker, std::string_view reason);

}  // namespace skidway::controller
