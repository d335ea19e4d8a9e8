#include "broker/group_home.h"
#include "broker/handlers.h"
#include "protocol/messages/delete_groups_request.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::DeleteGroupsRequest> exchange) {
  using Response = protocol::DeleteGroupsResponse;
  std::vector<std::string> ids = std::move(exchange.request.groups_names);
  ask_each_group(broker, std::move(exchange), std::move(ids), &Response::results,
                 [](coordinator::Groups& groups, const std::string& id, auto answer) {
                   groups.delete_group(id, [id, answer = std::move(answer)](ErrorCode error) mutable {
                     answer(Response::DeletableGroupResult{.group_id = id, .error_code = error});
                   });
                 });
}

}  // namespace skidway::broker
