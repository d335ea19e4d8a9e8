#include "broker/group_home.h"
#include "broker/handlers.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::JoinGroupRequest> exchange) {
  Broker& home = home_of_group(broker, exchange.request.group_id);
  broker.ask<protocol::JoinGroupResponse>(
      home,
      [request = std::move(exchange.request), caller = caller_of(exchange)](Broker& there, auto answer) {
        there.groups().join(request, caller, std::move(answer));
      },
      exchange.take_reply());
}

}  // namespace skidway::broker
