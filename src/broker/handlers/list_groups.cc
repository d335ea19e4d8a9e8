#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>

#include "broker/handlers.h"
#include "coordinator/group/groups.h"
#include "protocol/messages/list_groups_request.h"

namespace skidway::broker {

namespace {

bool passes(const std::vector<std::string>& filter, const std::string& value) {
  return filter.empty() || std::ranges::any_of(filter, [&](const std::string& wanted) {
           return absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(wanted), value);
         });
}

}  // namespace

void handle(Broker& broker, Exchange<protocol::ListGroupsRequest> exchange) {
  const auto gathering = std::make_shared<Gathering<protocol::ListGroupsRequest>>(std::move(exchange));
  for (Broker* each : broker.all()) {
    gathering->expect();
    broker.ask<protocol::ListGroupsResponse>(
        *each, [](Broker& there, auto answer) { answer(there.groups().list()); },
        [gathering](protocol::ListGroupsResponse part) {
          const protocol::ListGroupsRequest& request = gathering->exchange.request;
          if (part.error_code != ErrorCode::none) gathering->response.error_code = part.error_code;
          for (auto& group : part.groups) {
            if (passes(request.states_filter, group.group_state) &&
                passes(request.types_filter, group.group_type)) {
              gathering->response.groups.push_back(std::move(group));
            }
          }
          gathering->arrived();
        });
  }
  gathering->arrived();
}

}  // namespace skidway::broker
