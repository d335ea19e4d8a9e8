#include "broker/group_home.h"
#include "broker/handlers.h"
#include "broker/repeats.h"
#include "protocol/messages/describe_groups_request.h"

namespace skidway::broker {

namespace {

using Described = protocol::DescribeGroupsResponse::DescribedGroup;

// Without an authorizer, all that can be done to a group: read, delete, describe, and describe and alter its
// settings.
constexpr int32_t group_operations = 1 << 3 | 1 << 6 | 1 << 8 | 1 << 10 | 1 << 11;

}  // namespace

void handle(Broker& broker, Exchange<protocol::DescribeGroupsRequest> exchange) {
  const auto gathering = std::make_shared<Gathering<protocol::DescribeGroupsRequest>>(std::move(exchange));
  std::vector<std::string>& ids = gathering->exchange.request.groups;
  drop_repeats(ids, [](const std::string& id) { return id; });
  gathering->response.groups.resize(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    gathering->expect();
    broker.ask<Described>(
        home_of_group(broker, ids[i]),
        [id = ids[i], version = gathering->exchange.version()](Broker& there, auto answer) {
          answer(there.groups().describe(id, version));
        },
        [gathering, i](Described group) {
          if (gathering->exchange.request.include_authorized_operations &&
              group.error_code == ErrorCode::none) {
            group.authorized_operations = group_operations;
          }
          gathering->response.groups[i] = std::move(group);
          gathering->arrived();
        });
  }
  gathering->arrived();
}

}  // namespace skidway::broker
