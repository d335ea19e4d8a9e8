#include <algorithm>

#include "cli/brokers.h"
#include "cli/config_resources.h"
#include "cli/confirm.h"
#include "cli/output.h"
#include "config/properties.h"
#include "protocol/messages/create_topics_request.h"
#include "protocol/messages/create_topics_response.h"
#include "protocol/messages/delete_topics_request.h"
#include "protocol/messages/delete_topics_response.h"
#include "protocol/messages/describe_configs_request.h"
#include "protocol/messages/describe_configs_response.h"

namespace skidway::cli {
namespace {

using protocol::ErrorCode;
using runtime::Task;

// Shorter than the wait for the reply, so that the broker can say why it gave up.
constexpr auto broker_timeout_ms = static_cast<int32_t>(to_millis(request_timeout - 5s));

template <class Request>
Task<rpc::Client::Answer<Request>> ask_any(Brokers& brokers, Request request) {
  return brokers.any().call(std::move(request), request_timeout);
}

std::unexpected<Error> outcome_unknown(const std::string& topic, std::string_view reason) {
  return fail(Failure::other,
              "the change to topic '{}' was not confirmed ({}). See `skidway topic list` for "
              "whether it was made",
              topic, reason);
}

Task<Result<>> create(Brokers& brokers, ToolOptions tool, protocol::CreateTopicsRequest request,
                      bool may_exist) {
  const auto response = co_await ask_any(brokers, request);
  if (!response) co_return outcome_unknown(tool.topic, response.error().message);
  if (response->topics.size() != 1) co_return outcome_unknown(tool.topic, "the reply does not name it");
  const auto& result = response->topics.front();
  if (result.error_code == ErrorCode::request_timed_out) {
    co_return outcome_unknown(tool.topic, explain(result.error_code, result.error_message));
  }
  if (result.error_code == ErrorCode::topic_already_exists && may_exist) {
    co_return print(tool.json ? Json::object({{"topic", tool.topic}, {"created", false}}).line()
                              : fmt::format("Topic {} exists already.\n", tool.topic));
  }
  if (result.error_code != ErrorCode::none) {
    co_return fail(Failure::other, "cannot create topic '{}': {}", tool.topic,
                   explain(result.error_code, result.error_message));
  }
  co_return print(tool.json ? Json::object({{"topic", tool.topic},
                                            {"created", true},
                                            {"id", result.topic_id.to_string()},
                                            {"partitions", result.num_partitions},
                                            {"replication_factor", result.replication_factor}})
                                  .line()
                            : fmt::format("Created topic {} (partitions: {}, replication factor: {}).\n",
                                          tool.topic, result.num_partitions, result.replication_factor));
}

Task<Result<>> remove(Brokers& brokers, ToolOptions tool, bool may_be_missing) {
  protocol::DeleteTopicsRequest request;
  request.topics.emplace_back().name = tool.topic;
  request.topic_names.push_back(tool.topic);
  request.timeout_ms = broker_timeout_ms;
  const auto response = co_await ask_any(brokers, request);
  if (!response) co_return outcome_unknown(tool.topic, response.error().message);
  if (response->responses.size() != 1) co_return outcome_unknown(tool.topic, "the reply does not name it");
  const auto& result = response->responses.front();
  const std::string reason = explain(result.error_code, result.error_message);
  if (result.error_code == ErrorCode::request_timed_out) co_return outcome_unknown(tool.topic, reason);
  const bool missing = result.error_code == ErrorCode::unknown_topic_or_partition;
  if (missing && !may_be_missing) co_return no_such_topic(tool.topic);
  if (!missing && result.error_code != ErrorCode::none) {
    co_return fail(Failure::other, "cannot delete topic '{}': {}", tool.topic, reason);
  }
  if (tool.json) co_return print(Json::object({{"topic", tool.topic}, {"deleted", !missing}}).line());
  co_return print(missing ? fmt::format("Topic {} does not exist.\n", escape_control_characters(tool.topic))
                          : fmt::format("Deleted topic {}.\n", tool.topic));
}

// The named topic, or all of them by name.
Task<Result<std::vector<Topic>>> select(Brokers& brokers, std::string name, bool exclude_internal) {
  if (!name.empty()) {
    Result<Topic> topic = co_await brokers.existing_topic(name);
    if (!topic) co_return std::unexpected(topic.error());
    co_return std::vector<Topic>(1, *topic);
  }
  auto topics = co_await brokers.all_topics();
  if (topics) {
    std::erase_if(*topics,
                  [&](const Topic& topic) { return !topic.name || (exclude_internal && topic.is_internal); });
    std::ranges::sort(*topics, {}, &Topic::name);
  }
  co_return topics;
}

Task<Result<>> list(Brokers& brokers, bool json, bool exclude_internal) {
  const auto topics = co_await select(brokers, std::string(), exclude_internal);
  if (!topics) co_return std::unexpected(topics.error());
  Json names = Json::array();
  std::string lines;
  for (const Topic& topic : *topics) {
    names.push_back(*topic.name);
    lines += escape_control_characters(*topic.name) + '\n';
  }
  co_return print(json ? names.line() : lines);
}

Json as_json(const Topic& topic, const config::Properties& configs) {
  Json settings = Json::object();
  for (const auto& [key, value] : configs) settings.set(key, value);
  Json partitions = Json::array();
  for (const auto& each : topic.partitions) {
    partitions.push_back(
        Json::object({{"partition", each.partition_index},
                      {"leader", each.leader_id.known() ? Json(each.leader_id.value) : Json()},
                      {"leader_epoch", each.leader_epoch.value},
                      {"replicas", ids_as_json(each.replica_nodes)},
                      {"isr", ids_as_json(each.isr_nodes)}}));
  }
  return Json::object({{"topic", topic.name.value_or("")},
                       {"id", topic.topic_id.to_string()},
                       {"internal", topic.is_internal},
                       {"configs", settings},
                       {"partitions", partitions}});
}

std::string as_text(const Topic& topic, const config::Properties& configs) {
  std::string text =
      fmt::format("Topic {} (id {})\n", escape_control_characters(topic.name.value_or("")), topic.topic_id);
  for (const auto& [key, value] : configs) text += "  " + escape_control_characters(key + '=' + value) + '\n';
  size_t width = std::string_view("REPLICAS").size();
  for (const auto& each : topic.partitions) width = std::max(width, ids_as_text(each.replica_nodes).size());
  text += fmt::format("  PARTITION  LEADER  {:{}}  ISR\n", "REPLICAS", width);
  for (const auto& each : topic.partitions) {
    text += fmt::format("  {:<9}  {:<6}  {:{}}  {}{}\n", each.partition_index,
                        each.leader_id.known() ? each.leader_id.to_string() : "none",
                        ids_as_text(each.replica_nodes), width, ids_as_text(each.isr_nodes),
                        each.isr_nodes.size() < each.replica_nodes.size() ? "  (under-replicated)" : "");
  }
  return text;
}

Task<Result<>> describe(Brokers& brokers, ToolOptions tool, bool exclude_internal) {
  const auto topics = co_await select(brokers, tool.topic, exclude_internal);
  if (!topics) co_return std::unexpected(topics.error());
  protocol::DescribeConfigsRequest request;
  for (const Topic& topic : *topics)
    request.resources.push_back({topic_resource, topic.name.value_or(""), {}});
  const auto response = co_await ask_any(brokers, request);
  if (!response) co_return std::unexpected(response.error());

  std::map<std::string, config::Properties> configs;
  for (const auto& result : response->results) {
    if (result.error_code != ErrorCode::none) {
      print_error(fmt::format("the settings of topic '{}' are left out: {}", result.resource_name,
                              explain(result.error_code, result.error_message)),
                  tool.json);
    }
    for (const auto& entry : result.configs) {
      if (entry.config_source == set_on_the_topic)
        configs[result.resource_name][entry.name] = entry.value.value_or("");
    }
  }
  Json all = Json::array();
  std::string text;
  for (const Topic& topic : *topics) {
    const config::Properties& own = configs[topic.name.value_or("")];
    if (tool.json) {
      all.push_back(as_json(topic, own));
    } else {
      text += (text.empty() ? "" : "\n") + as_text(topic, own);
    }
  }
  co_return print(tool.json ? all.line() : text);
}

}  // namespace

Result<> create_topic(const ToolOptions& tool, const TopicOptions& options) {
  config::Properties configs;
  for (const std::string& assignment : options.configs)
    SKIDWAY_TRY(config::assign_property(configs, assignment));
  protocol::CreateTopicsRequest request;
  request.timeout_ms = broker_timeout_ms;
  auto& topic = request.topics.emplace_back();
  topic.name = tool.topic;
  topic.num_partitions = options.partitions.value_or(-1);
  topic.replication_factor = options.replication_factor.value_or(-1);
  for (const auto& [key, value] : configs) topic.configs.push_back({key, value});
  return with_brokers(
      tool, [&](Brokers& brokers) { return create(brokers, tool, request, options.if_not_exists); });
}

Result<> list_topics(const ToolOptions& tool, const TopicOptions& options) {
  return with_brokers(tool,
                      [&](Brokers& brokers) { return list(brokers, tool.json, options.exclude_internal); });
}

Result<> describe_topics(const ToolOptions& tool, const TopicOptions& options) {
  return with_brokers(tool,
                      [&](Brokers& brokers) { return describe(brokers, tool, options.exclude_internal); });
}

Result<> delete_topic(const ToolOptions& tool, const TopicOptions& options) {
  SKIDWAY_TRY(confirm_on_terminal(fmt::format("delete topic '{}' and its records", tool.topic), tool.yes));
  return with_brokers(tool, [&](Brokers& brokers) { return remove(brokers, tool, options.if_exists); });
}

}  // namespace skidway::cli
