#include <set>

#include "broker/control_plane.h"
#include "broker/handlers.h"
#include "broker/repeats.h"
#include "config/describe.h"
#include "config/group_settings.h"
#include "controller/alteration.h"
#include "metadata/topic_name.h"
#include "protocol/messages/describe_configs_request.h"

namespace skidway::broker {
namespace {

using protocol::DescribeConfigsRequest;
using protocol::DescribeConfigsResponse;
using Resource = DescribeConfigsRequest::DescribeConfigsResource;
using Descriptions = controller::Verdict<std::vector<config::Description>>;
using controller::refuse;
using metadata::ConfigResource;

// A broker, or a controller.
struct Self {
  const config::Settings& settings;
  const metadata::Image& image;
  const LogLevels& levels;
};

Descriptions describe_loggers(const LogLevels& levels) {
  std::vector<config::Description> loggers;
  for (size_t logger = 0; logger < LogLevels::names().size(); ++logger) {
    loggers.push_back({std::string(LogLevels::names()[logger]),
                       std::string(log_level_name(levels.of(logger))), config::Source::logger});
  }
  return loggers;
}

Descriptions describe(const Self& self, const Resource& resource) {
  const auto& [settings, image, levels] = self;
  const int8_t type = resource.resource_type;
  const std::string& name = resource.resource_name;
  const config::Properties& own = image.broker_configs(settings.node_id);
  if (type == ConfigResource::topic) {
    if (const Result<> valid = metadata::check_topic_name(name); !valid) {
      return refuse(ErrorCode::invalid_topic_exception, "{}", valid.error().message);
    }
    if (image.topic(name) == nullptr)
      return refuse(ErrorCode::unknown_topic_or_partition, "There is no topic '{}'.", name);
    return config::describe_topic(image.topic_configs(name), {own, image.cluster_configs(), settings.given});
  }
  if (type == ConfigResource::group) {
    if (name.empty()) return refuse(ErrorCode::invalid_request, "Name a group.");
    return config::describe_group(image.configs_of({type, name}),
                                  {own, image.cluster_configs(), settings.given});
  }
  if (type != ConfigResource::broker && type != ConfigResource::broker_logger) {
    return std::unexpected(controller::no_settings_for(type));
  }
  if (type == ConfigResource::broker && name.empty())
    return config::describe_cluster_default(image.cluster_configs());
  if (name != settings.node_id.to_string()) {
    return refuse(ErrorCode::invalid_request, "This is node {}; each node describes only its own settings.",
                  settings.node_id);
  }
  if (type == ConfigResource::broker_logger) return describe_loggers(levels);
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

void answer(const Self& self, Exchange<DescribeConfigsRequest>& exchange) {
  DescribeConfigsResponse response;
  drop_repeats(exchange.request.resources, [](const Resource& resource) {
    return std::pair(resource.resource_type, resource.resource_name);
  });
  for (const Resource& resource : exchange.request.resources) {
    response.results.push_back(
        {ErrorCode::none, std::nullopt, resource.resource_type, resource.resource_name});
    auto& result = response.results.back();
    Descriptions settings = describe(self, resource);
    if (!settings) {
      controller::report(result, std::unexpected(std::move(settings.error())));
      continue;
    }
    std::set<std::string_view> keys;
    if (resource.configuration_keys)
      keys.insert(resource.configuration_keys->begin(), resource.configuration_keys->end());
    for (config::Description& setting : *settings) {
      if (!keys.empty() && !keys.contains(setting.name)) continue;
      result.configs.push_back(entry_for(exchange.request, std::move(setting)));
    }
  }
  exchange.reply(response);
}

}  // namespace

void handle(Broker& broker, Exchange<DescribeConfigsRequest> exchange) {
  answer({broker.settings(), broker.image(), broker.loop().log_sink().levels()}, exchange);
}

void handle(ControlPlane& plane, Exchange<DescribeConfigsRequest> exchange) {
  answer({plane.settings, *plane.loader.image(), plane.log_sink.levels()}, exchange);
}

}  // namespace skidway::broker
