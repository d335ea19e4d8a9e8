#include "broker/group_home.h"
#include "broker/handlers.h"
#include "protocol/messages/heartbeat_response.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::HeartbeatRequest> exchange) {
  Broker& home = home_of_group(broker, exchange.request.group_id);
  broker.ask<protocol::HeartbeatResponse>(
      home,
      [request = std::move(exchange.request)](Broker& there, auto answer) {
        answer(protocol::HeartbeatResponse{.error_code = there.groups().heartbeat(request)});
      },
      exchange.take_reply());
}

}  // namespace skidway::broker
