#include "broker/auto_creation.h"
#include "broker/cluster_view.h"
#include "broker/handlers.h"
#include "coordinator/placement.h"
#include "protocol/messages/find_coordinator_request.h"

namespace skidway::broker {
namespace {

using protocol::FindCoordinatorRequest;
using Coordinator = protocol::FindCoordinatorResponse::Coordinator;

constexpr int16_t first_version_with_many_keys = 4;

struct Kind {
  std::string_view topic;
  std::string_view users;
  std::string_view replicas_setting;
};

std::optional<Kind> kind_of(const FindCoordinatorRequest& request) {
  if (request.key_type == 0) return Kind{offsets_topic, "Groups", "offsets.topic.replication.factor"};
  if (request.key_type == 1)
    return Kind{metadata::transactions_topic, "Transactions", "transaction.state.log.replication.factor"};
  return std::nullopt;
}

Coordinator find(const Broker& broker, const Exchange<FindCoordinatorRequest>& exchange,
                 const std::string& key) {
  const auto refusal = [&](ErrorCode code, std::string message) {
    return Coordinator{key, NodeId(), "", -1, code, std::move(message)};
  };
  const std::optional<Kind> kind = kind_of(exchange.request);
  if (!kind) return refusal(ErrorCode::invalid_request, "Unknown kind of coordinator.");
  const metadata::Topic* topic = broker.image().topic(kind->topic);
  if (topic == nullptr) {
    return refusal(ErrorCode::coordinator_not_available,
                   fmt::format("The topic {} has not been created yet.", kind->topic));
  }
  const int32_t index = coordinator::partition_for(key, topic->partition_count());
  const auto address = ClusterView(broker, exchange.peer()).address_of(topic->partition(index)->leader);
  if (!address)
    return refusal(ErrorCode::coordinator_not_available, "The coordinator's partition has no leader.");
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
  const std::optional<Kind> kind = kind_of(exchange.request);
  if (!kind || broker.image().topic(kind->topic) != nullptr) return answer(broker, exchange);
  create_missing_topics(broker, {std::string(kind->topic)},
                        [&broker, kind = *kind,
                         exchange = std::move(exchange)](const ControllerLink::Creations& creations) mutable {
                          for (const auto& [name, error] : creations) {
                            if (error != ErrorCode::invalid_replication_factor) continue;
                            broker.loop()
                                .logger("coordinator")
                                .warning(
                                    "{} cannot work until {} exists, and there are too few brokers for it. "
                                    "Start more, or lower {}",
                                    kind.users, name, kind.replicas_setting);
                          }
                          answer(broker, exchange);
                        });
}

}  // namespace skidway::broker
