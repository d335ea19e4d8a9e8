#include <algorithm>
#include <set>

#include "broker/handlers.h"
#include "protocol/messages/list_config_resources_request.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::ListConfigResourcesRequest> exchange) {
  using metadata::ConfigResource;
  const std::set<int8_t> all{ConfigResource::topic, ConfigResource::broker, ConfigResource::broker_logger,
                             ConfigResource::client_metrics, ConfigResource::group};
  std::set<int8_t> types(exchange.request.resource_types.begin(), exchange.request.resource_types.end());
  // Version 0 is ListClientMetricsResources. There are none of those.
  if (types.empty()) types = exchange.version() == 0 ? std::set{ConfigResource::client_metrics} : all;
  if (!std::ranges::includes(all, types))
    return exchange.reply({.error_code = ErrorCode::unsupported_version});

  protocol::ListConfigResourcesResponse response;
  for (const int8_t type : types) {
    if (type == ConfigResource::topic) {
      for (const auto& [name, topic] : broker.image().topics)
        response.config_resources.push_back({name, type});
    } else if (type == ConfigResource::group) {
      for (const auto& [resource, values] : broker.image().configs) {
        if (resource.type == type) response.config_resources.push_back({resource.name, type});
      }
    } else if (type == ConfigResource::broker || type == ConfigResource::broker_logger) {
      for (const auto& [id, registered] : broker.image().brokers) {
        if (registered.listener(exchange.peer().listener) != nullptr)
          response.config_resources.push_back({id.to_string(), type});
      }
    }
  }
  exchange.reply(response);
}

}  // namespace skidway::broker
