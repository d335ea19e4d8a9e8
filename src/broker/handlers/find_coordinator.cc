#include "broker/auto_creation.h"
#include "broker/cluster_view.h"
#include "broker/handlers.h"
#include "coordinator/placement.h"
#include "protocol/messages/find_coordinator_request.h"

namespace skidway::broker {
namespace {

using protocol::FindCoordinatorRequest;
using Coordinator = protocol::FindCoordinatorResponse::Coordinator;

constexpr int8_t group_key = 0;
constexpr int8_t transaction_key = 1;
constexpr int16_t first_version_with_many_keys = 4;

Coordinator find(const Broker& broker, const Exchange<FindCoordinatorRequest>& exchange,
                 const std::string& key) {
  const auto refusal = [&](ErrorCode code, const char* message) {
    return Coordinator{key, NodeId(), "", -1, code, message};
  };
  if (exchange.request.key_type == transaction_key) {
    return refusal(ErrorCode::unsupported_version, "This broker does not support transactions.");
  }
  if (exchange.request.key_type != group_key)
    return refusal(ErrorCode::invalid_request, "Unknown kind of coordinator.");
  const metadata::Topic* topic = broker.image().topic(offsets_topic);
  if (topic == nullptr) {
    return refusal(ErrorCode::coordinator_not_available,
                   "The topic __consumer_offsets has not been created yet.");
  }
  const int32_t index = coordinator::partition_for(key, topic->partition_count());
  const auto address = ClusterView(broker, exchange.peer()).address_of(topic->partition(index)->leader);
  if (!address) return refusal(ErrorCode::coordinator_not_available, "The group's partition has no leader.");
  return {key, address->id, address->host, address->port, ErrorCode::none, std::nullopt};
}

void answer(const Broker& broker, Exchange<FindCoordinatorRequest>& exchange) {
  if (exchange.version() < first_version_with_many_keys) {
    const Coordinator found = find(broker, exchange, exchange.request.key);
    return exchange.reply({0, found.error_code, found.error_message, found.node_id, found.host, found.port});
  }
  protocol::FindCoordinatorResponse response;
  for (const std::string& key : exchange.request.coordinator_keys)
    response.coordinators.push_back(find(broker, exchange, key));
  exchange.reply(response);
}

}  // namespace

void handle(Broker& broker, Exchange<FindCoordinatorRequest> exchange) {
  if (exchange.request.key_type != group_key || broker.image().topic(offsets_topic) != nullptr) {
    return answer(broker, exchange);
  }
  create_missing_topics(
      broker, {std::string(offsets_topic)},
      [&broker, exchange = std::move(exchange)](const ControllerLink::Creations& creations) mutable {
        for (const auto& [name, error] : creations) {
          if (error != ErrorCode::invalid_replication_factor) continue;
          broker.loop().logger("groups").warning(
              "Groups cannot work until {} exists, and there are too few brokers for it. Start "
              "more, or lower offsets.topic.replication.factor",
              name);
        }
        answer(broker, exchange);
      });
}

}  // namespace skidway::broker
