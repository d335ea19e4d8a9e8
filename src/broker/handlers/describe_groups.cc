// DescribeGroups for classic groups, and ConsumerGroupDescribe for the others.
#include "broker/group_home.h"
#include "broker/handlers.h"
#include "protocol/messages/consumer_group_describe_request.h"
#include "protocol/messages/describe_groups_request.h"

namespace skidway::broker {

namespace {

// Without an authorizer, all that can be done to a group: read, delete, describe, and describe and alter its
// settings.
constexpr int32_t group_operations = 1 << 3 | 1 << 6 | 1 << 8 | 1 << 10 | 1 << 11;

template <class Request, class Describe>
void describe_each(Broker& broker, Exchange<Request> exchange, std::vector<std::string> ids,
                   Describe describe) {
  const bool with_operations = exchange.request.include_authorized_operations;
  ask_each_group(
      broker, std::move(exchange), std::move(ids), &Request::Response::groups,
      [describe, with_operations](coordinator::Groups& groups, const std::string& id, auto answer) {
        auto group = describe(groups, id);
        if (with_operations && group.error_code == ErrorCode::none)
          group.authorized_operations = group_operations;
        answer(std::move(group));
      });
}

}  // namespace

void handle(Broker& broker, Exchange<protocol::DescribeGroupsRequest> exchange) {
  std::vector<std::string> ids = std::move(exchange.request.groups);
  const int16_t version = exchange.version();
  describe_each(
      broker, std::move(exchange), std::move(ids),
      [version](coordinator::Groups& groups, const std::string& id) { return groups.describe(id, version); });
}

void handle(Broker& broker, Exchange<protocol::ConsumerGroupDescribeRequest> exchange) {
  std::vector<std::string> ids = std::move(exchange.request.group_ids);
  describe_each(
      broker, std::move(exchange), std::move(ids),
      [](coordinator::Groups& groups, const std::string& id) { return groups.describe_consumers(id); });
}

}  // namespace skidway::broker
