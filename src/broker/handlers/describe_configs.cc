#include <algorithm>

#include "broker/handlers.h"
#include "broker/repeats.h"
#include "config/describe.h"
#include "metadata/topic_name.h"
#include "protocol/messages/describe_configs_request.h"

namespace skidway::broker {
namespace {

using protocol::DescribeConfigsRequest;
using protocol::DescribeConfigsResponse;
using Resource = DescribeConfigsRequest::DescribeConfigsResource;
using Descriptions = Result<std::vector<config::Description>, std::pair<ErrorCode, std::string>>;

Descriptions refusal(ErrorCode code, std::string message) {
  return std::unexpected(std::pair(code, std::move(message)));
}

Descriptions describe(const Broker& broker, const Resource& resource) {
  const metadata::Image& image = broker.image();
  const config::Settings& settings = broker.settings();
  const std::string& name = resource.resource_name;
  const config::Properties& own = image.broker_configs(settings.node_id);
  if (resource.resource_type == metadata::ConfigResource::topic) {
    if (const Result<> valid = metadata::check_topic_name(name); !valid) {
      return refusal(ErrorCode::invalid_topic_exception, valid.error().message);
    }
    if (image.topic(name) == nullptr) {
      return refusal(ErrorCode::unknown_topic_or_partition, fmt::format("There is no topic '{}'.", name));
    }
    return config::describe_topic(image.topic_configs(name), {own, image.cluster_configs(), settings.given});
  }
  if (resource.resource_type != metadata::ConfigResource::broker) {
    return refusal(ErrorCode::invalid_request, "Only topics and brokers have settings here.");
  }
  if (name.empty()) return config::describe_cluster_default(image.cluster_configs());
  if (name != settings.node_id.to_string()) {
    return refusal(
        ErrorCode::invalid_request,
        fmt::format("This is broker {}; each broker describes only its own settings.", settings.node_id));
  }
  return config::describe_broker(settings, own, image.cluster_configs());
}

DescribeConfigsResponse::DescribeConfigsResourceResult entry_for(const DescribeConfigsRequest& request,
                                                                 config::Description setting) {
  DescribeConfigsResponse::DescribeConfigsResourceResult entry{
      .name = std::move(setting.name),
      .value = std::move(setting.value),
      .read_only = setting.read_only,
      .is_default = setting.source == config::Source::default_value,
      .config_source = std::to_underlying(setting.source),
      .is_sensitive = setting.sensitive,
      .config_type = std::to_underlying(setting.type),
      .documentation =
          request.include_documentation ? std::optional<std::string>(setting.documentation) : std::nullopt,
  };
  if (!request.include_synonyms) return entry;
  for (auto& [name, value, source] : setting.synonyms) {
    entry.synonyms.push_back({std::move(name), std::move(value), std::to_underlying(source)});
  }
  return entry;
}

}  // namespace

void handle(Broker& broker, Exchange<DescribeConfigsRequest> exchange) {
  DescribeConfigsResponse response;
  drop_repeats(exchange.request.resources, [](const Resource& resource) {
    return std::pair(resource.resource_type, resource.resource_name);
  });
  for (const Resource& resource : exchange.request.resources) {
    response.results.push_back(
        {ErrorCode::none, std::nullopt, resource.resource_type, resource.resource_name});
    auto& result = response.results.back();
    Descriptions settings = describe(broker, resource);
    if (!settings) {
      std::tie(result.error_code, result.error_message) = std::move(settings.error());
      continue;
    }
    const auto& keys = resource.configuration_keys;
    for (config::Description& setting : *settings) {
      if (keys && !keys->empty() && std::ranges::find(*keys, setting.name) == keys->end()) continue;
      result.configs.push_back(entry_for(exchange.request, std::move(setting)));
    }
  }
  exchange.reply(response);
}

}  // namespace skidway::broker
