#include <algorithm>
#include <set>

#include "broker/cluster_view.h"
#include "broker/handlers.h"
#include "protocol/messages/describe_topic_partitions_request.h"

namespace skidway::broker {
namespace {

using Request = protocol::DescribeTopicPartitionsRequest;
using Response = protocol::DescribeTopicPartitionsResponse;

// In order, from the cursor's topic on.
std::set<std::string> names_to_describe(const Request& request, const Access& access) {
  std::set<std::string> names;
  for (const auto& topic : request.topics) names.insert(topic.name);
  if (request.topics.empty()) {
    for (const auto& [name, topic] : access.image().topics) {
      if (access.allows(Operation::describe, Resource::topic, name)) names.insert(name);
    }
  }
  if (request.cursor) names.erase(names.begin(), names.lower_bound(request.cursor->topic_name));
  return names;
}

bool cursor_is_valid(const Request& request, const std::set<std::string>& names) {
  return !request.cursor || (request.cursor->partition_index >= 0 &&
                             (request.topics.empty() || names.contains(request.cursor->topic_name)));
}

}  // namespace

void handle(Broker& broker, Exchange<Request> exchange) {
  const Request& request = exchange.request;
  const Access access = broker.access(exchange.raw);
  const std::set<std::string> names = names_to_describe(request, access);
  Response response;
  if (!cursor_is_valid(request, names)) {
    for (const auto& topic : request.topics)
      response.topics.push_back({ErrorCode::invalid_request, topic.name});
    return exchange.reply(response);
  }
  const ClusterView cluster(broker, exchange.peer());
  int32_t room =
      std::clamp(request.response_partition_limit, 1, broker.settings().max_request_partition_size_limit);
  for (const std::string& name : names) {
    if (room == 0) {
      if (!response.next_cursor) response.next_cursor = {name, 0};
      break;
    }
    const metadata::Topic* topic = broker.image().topic(name);
    auto& answer = response.topics.emplace_back();
    answer.name = name;
    if (!access.demand(Operation::describe, Resource::topic, name)) {
      answer.error_code = ErrorCode::topic_authorization_failed;
      continue;
    }
    answer.is_internal = is_internal_topic(name);
    answer.topic_authorized_operations = access.granted(Resource::topic, name);
    if (topic == nullptr) {
      answer.error_code = metadata::check_topic_name(name) ? ErrorCode::unknown_topic_or_partition
                                                           : ErrorCode::invalid_topic_exception;
      continue;
    }
    answer.topic_id = topic->id;
    int32_t index =
        request.cursor && request.cursor->topic_name == name ? request.cursor->partition_index : 0;
    for (; room > 0 && topic->partition(index) != nullptr; ++index, --room) {
      const metadata::Partition& partition = *topic->partition(index);
      auto& described = answer.partitions.emplace_back();
      cluster.describe(partition, index, described);
      described.eligible_leader_replicas = partition.elr;
      described.last_known_elr = partition.last_known_elr;
    }
    if (topic->partition(index) != nullptr) response.next_cursor = {name, index};
  }
  exchange.reply(response);
}

}  // namespace skidway::broker
