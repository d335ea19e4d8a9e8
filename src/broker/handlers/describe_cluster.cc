#include "broker/access/rules.h"
#include "broker/cluster_view.h"
#include "broker/control_plane.h"
#include "broker/handlers.h"
#include "protocol/messages/describe_cluster_request.h"

namespace skidway::broker {
namespace {

using protocol::DescribeClusterRequest;
using protocol::DescribeClusterResponse;
using Node = DescribeClusterResponse::DescribeClusterBroker;

constexpr int8_t brokers_endpoint = 1;
constexpr int8_t controllers_endpoint = 2;

DescribeClusterResponse begin_response(const Access& access, const Exchange<DescribeClusterRequest>& exchange,
                                       int8_t ours, const std::string& cluster_id) {
  const int8_t asked = exchange.request.endpoint_type;
  if (asked != brokers_endpoint && asked != controllers_endpoint) {
    return {.error_code = ErrorCode::unsupported_endpoint_type, .error_message = "Unknown endpoint type."};
  }
  if (asked != ours) {
    return {.error_code =
                exchange.version() == 0 ? ErrorCode::invalid_request : ErrorCode::mismatched_endpoint_type,
            .error_message = ours == brokers_endpoint
                                 ? "This is a broker's listener: use --bootstrap-server."
                                 : "This is a controller's listener: use --bootstrap-controller."};
  }
  DescribeClusterResponse response{.endpoint_type = ours, .cluster_id = cluster_id};
  if (exchange.request.include_cluster_authorized_operations)
    response.cluster_authorized_operations = access.granted_on_cluster();
  return response;
}

}  // namespace

void handle(Broker& broker, Exchange<DescribeClusterRequest> exchange) {
  DescribeClusterResponse response =
      begin_response(broker.access(exchange.raw), exchange, brokers_endpoint, broker.cluster_id());
  if (response.error_code != ErrorCode::none) return exchange.reply(response);
  const ClusterView cluster(broker, exchange.peer());
  response.controller_id = cluster.stand_in_for_controller();
  for (const BrokerAddress& address : cluster.brokers(exchange.request.include_fenced_brokers)) {
    response.brokers.push_back(address.as<Node>());
    response.brokers.back().is_fenced = !cluster.reachable(address.id);
  }
  exchange.reply(response);
}

void handle(ControlPlane& plane, Exchange<DescribeClusterRequest> exchange) {
  const Access access = plane.access(exchange.raw);
  if (!require(access, exchange, Operation::alter, Resource::cluster)) return;
  DescribeClusterResponse response = begin_response(access, exchange, controllers_endpoint, plane.cluster_id);
  if (response.error_code != ErrorCode::none) return exchange.reply(response);
  response.controller_id = plane.quorum.leadership().leader;
  for (const raft::Voter& voter : plane.quorum.voters().voters) {
    for (const auto& [listener, endpoint] : voter.endpoints) {
      if (listener == exchange.peer().listener)
        response.brokers.push_back({voter.key.id, endpoint.host, endpoint.port});
    }
  }
  exchange.reply(response);
}

}  // namespace skidway::broker
