#include "broker/control_plane.h"
#include "broker/handlers.h"
#include "controller/acls.h"
#include "protocol/messages/describe_acls_request.h"

namespace skidway::broker {
namespace {

using protocol::DescribeAclsRequest;

void answer(const Access& access, Exchange<DescribeAclsRequest>& exchange) {
  const auto filter = metadata::AclFilter::of(exchange.request);
  protocol::DescribeAclsResponse response{.error_message = std::nullopt};
  if (!access.is_checked() || !filter.is_valid()) {
    controller::report(response, std::unexpected(access.is_checked() ? controller::bad_acl_filter()
                                                                     : controller::no_authorizer()));
    return exchange.reply(response);
  }
  for (const auto& [acl, id] : access.image().acls.matching(filter)) {
    auto& listed = response.resources;
    const int8_t resource = std::to_underlying(acl.resource);
    const int8_t pattern = std::to_underlying(acl.pattern);
    if (listed.empty() || std::tie(listed.back().resource_type, listed.back().resource_name,
                                   listed.back().pattern_type) != std::tie(resource, acl.name, pattern))
      listed.push_back({resource, acl.name, pattern});
    listed.back().acls.push_back(
        {acl.principal, acl.host, std::to_underlying(acl.operation), std::to_underlying(acl.permission)});
  }
  exchange.reply(response);
}

}  // namespace

void handle(Broker& broker, Exchange<DescribeAclsRequest> exchange) {
  answer(broker.access(exchange.raw), exchange);
}

void handle(ControlPlane& plane, Exchange<DescribeAclsRequest> exchange) {
  answer(plane.access(exchange.raw), exchange);
}

}  // namespace skidway::broker
