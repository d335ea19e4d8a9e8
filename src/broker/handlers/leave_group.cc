#include "broker/group_home.h"
#include "broker/handlers.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::LeaveGroupRequest> exchange) {
  constexpr int16_t first_batched_version = 3;
  const bool single = exchange.version() < first_batched_version;
  if (single) exchange.request.members.push_back({.member_id = exchange.request.member_id});
  Broker& home = home_of_group(broker, exchange.request.group_id);
  broker.ask<protocol::LeaveGroupResponse>(
      home,
      [request = std::move(exchange.request)](Broker& there, auto answer) {
        there.groups().leave(request, std::move(answer));
      },
      [single, reply = exchange.take_reply()](protocol::LeaveGroupResponse response) mutable {
        if (single && !response.members.empty()) response.error_code = response.members.front().error_code;
        reply(response);
      });
}

}  // namespace skidway::broker
