#include <set>

#include "broker/access/rules.h"
#include "broker/auto_creation.h"
#include "broker/cluster_view.h"
#include "broker/handlers.h"
#include "broker/repeats.h"
#include "protocol/messages/metadata_request.h"

namespace skidway::broker {
namespace {

using protocol::MetadataRequest;
using protocol::MetadataResponse;
using TopicAnswer = MetadataResponse::MetadataResponseTopic;

constexpr int16_t first_version_with_topic_ids = 12;
// As many as one request may have created, so that the rest wait for the client's next.
constexpr size_t most_creations = 100;

TopicAnswer describe(const Broker& broker, const ClusterView& cluster, const metadata::Topic& topic) {
  TopicAnswer answer{.name = topic.name, .topic_id = topic.id, .is_internal = is_internal_topic(topic.name)};
  answer.partitions.reserve(topic.partitions.size());
  for (const auto& [index, partition] : topic.partitions) {
    auto& described = answer.partitions.emplace_back();
    cluster.describe(partition, index, described);
    if (described.leader_id.known()) continue;
    const metadata::Broker* leader = broker.image().broker(partition.leader);
    described.error_code = leader != nullptr && !leader->fenced ? ErrorCode::listener_not_found
                                                                : ErrorCode::leader_not_available;
  }
  return answer;
}

ErrorCode why_missing(const std::string& name, const ControllerLink::Creations& creations) {
  if (!metadata::check_topic_name(name)) return ErrorCode::invalid_topic_exception;
  const auto creation = creations.find(name);
  if (creation == creations.end()) return ErrorCode::unknown_topic_or_partition;
  const bool under_way = creation->second == ErrorCode::none ||
                         creation->second == ErrorCode::topic_already_exists ||
                         creation->second == ErrorCode::request_timed_out;
  return under_way ? ErrorCode::leader_not_available : creation->second;
}

bool may_create(const Access& access, const std::string& name) {
  return access.allows(Operation::create, Resource::cluster) ||
         access.allows(Operation::create, Resource::topic, name);
}

bool wants_creation(const Broker& broker, const MetadataRequest& request) {
  return request.allow_auto_topic_creation && broker.settings().auto_create_topics_enable;
}

void answer(Broker& broker, Exchange<MetadataRequest>& exchange, const ControllerLink::Creations& creations) {
  const MetadataRequest& request = exchange.request;
  const metadata::Image& image = broker.image();
  const ClusterView cluster(broker, exchange.peer());
  const Access access = broker.access(exchange.raw);
  MetadataResponse response{.cluster_id = broker.cluster_id(),
                            .controller_id = cluster.stand_in_for_controller()};
  for (const BrokerAddress& address : cluster.brokers()) {
    response.brokers.push_back(address.as<MetadataResponse::MetadataResponseBroker>());
  }
  if (!request.topics || (request.topics->empty() && exchange.version() == 0)) {
    for (const auto& [name, topic] : image.topics) {
      if (access.allows(Operation::describe, Resource::topic, name))
        response.topics.push_back(describe(broker, cluster, topic));
    }
  } else {
    for (const auto& asked : *request.topics) {
      const bool by_id = !asked.topic_id.is_zero();
      const std::string name = asked.name.value_or("");
      const metadata::Topic* topic = by_id ? image.topic(asked.topic_id) : image.topic(name);
      if (const ErrorCode error = check_topic(access, Operation::describe, name, asked.topic_id, by_id);
          error != ErrorCode::none) {
        response.topics.push_back({error, by_id ? std::nullopt : std::optional(name), asked.topic_id});
      } else if (topic != nullptr) {
        response.topics.push_back(describe(broker, cluster, *topic));
      } else if (wants_creation(broker, request) && !may_create(access, name) &&
                 !access.demand(Operation::create, Resource::topic, name)) {
        response.topics.push_back({ErrorCode::topic_authorization_failed, name, {}, is_internal_topic(name)});
      } else {
        response.topics.push_back({why_missing(name, creations), name, {}, is_internal_topic(name)});
      }
    }
  }
  if (request.include_cluster_authorized_operations)
    response.cluster_authorized_operations = access.granted_on_cluster();
  for (TopicAnswer& topic : response.topics) {
    if (request.include_topic_authorized_operations && topic.name &&
        topic.error_code != ErrorCode::topic_authorization_failed)
      topic.topic_authorized_operations = access.granted(Resource::topic, *topic.name);
  }
  exchange.reply(response);
}

std::vector<std::string> topics_to_create(const Broker& broker, const Access& access,
                                          const MetadataRequest& request) {
  if (!request.topics || !wants_creation(broker, request)) return {};
  std::set<std::string> names;
  for (const auto& asked : *request.topics) {
    if (!asked.name || !asked.topic_id.is_zero() || broker.image().topic(*asked.name) != nullptr) continue;
    if (!access.allows(Operation::describe, Resource::topic, *asked.name) || !may_create(access, *asked.name))
      continue;
    const bool ours_to_create = !is_internal_topic(*asked.name) || *asked.name == offsets_topic ||
                                *asked.name == metadata::transactions_topic;
    if (ours_to_create && metadata::check_topic_name(*asked.name) && names.size() < most_creations)
      names.insert(*asked.name);
  }
  return {names.begin(), names.end()};
}

}  // namespace

void handle(Broker& broker, Exchange<MetadataRequest> exchange) {
  if (auto& topics = exchange.request.topics) {
    for (auto& asked : *topics) {
      if (exchange.version() < first_version_with_topic_ids) asked.topic_id = {};
      if (!asked.topic_id.is_zero()) asked.name.reset();
    }
    drop_repeats(*topics, [](const auto& asked) { return std::pair(asked.topic_id, asked.name); });
  }
  const std::vector<std::string> missing =
      topics_to_create(broker, broker.access(exchange.raw), exchange.request);
  if (missing.empty()) return answer(broker, exchange, {});
  create_missing_topics(
      broker, missing,
      [&broker, exchange = std::move(exchange)](const ControllerLink::Creations& creations) mutable {
        answer(broker, exchange, creations);
      });
}

}  // namespace skidway::broker
