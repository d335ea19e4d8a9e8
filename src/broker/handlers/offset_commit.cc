#include "broker/group_home.h"
#include "broker/handlers.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::OffsetCommitRequest> exchange) {
  Broker& home = home_of_group(broker, exchange.request.group_id);
  broker.ask<protocol::OffsetCommitResponse>(
      home,
      [request = std::move(exchange.request), version = exchange.version()](Broker& there,
                                                                            auto answer) mutable {
        there.groups().commit(std::move(request), version, std::move(answer));
      },
      exchange.take_reply());
}

}  // namespace skidway::broker
