#include "broker/group_home.h"
#include "broker/handlers.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::OffsetDeleteRequest> exchange) {
  Broker& home = home_of_group(broker, exchange.request.group_id);
  broker.ask<protocol::OffsetDeleteResponse>(
      home,
      [request = std::move(exchange.request)](Broker& there, auto answer) {
        there.groups().delete_offsets(request, std::move(answer));
      },
      exchange.take_reply());
}

}  // namespace skidway::broker
