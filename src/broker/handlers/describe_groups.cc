// DescribeGroups for classic groups, and ConsumerGroupDescribe for the others.
#include "broker/group_home.h"
#include "broker/handlers.h"
#include "protocol/messages/consumer_group_describe_request.h"
#include "protocol/messages/describe_groups_request.h"

namespace skidway::broker {

namespace {

template <class Request, class Describe>
void describe_each(Broker& broker, Exchange<Request> exchange, std::vector<std::string> ids,
                   Describe describe) {
  ask_each_group(broker, std::move(exchange), std::move(ids), &Request::Response::groups,
                 [describe](coordinator::Groups& groups, const std::string& id, auto answer) {
                   answer(describe(groups, id));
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
