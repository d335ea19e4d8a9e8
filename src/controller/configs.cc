#include "controller/configs.h"

#include <charconv>

#include "config/table.h"
#include "controller/partitions.h"
#include "metadata/features.h"
#include "metadata/topic_name.h"

namespace skidway::controller {
namespace {

using metadata::ConfigResource;
using metadata::Image;

constexpr const char* min_isr_key = "min.insync.replicas";
constexpr const char* unclean_election_key = "unclean.leader.election.enable";

bool tracks_eligible(const Image& image) {
  return image.feature_level(metadata::eligible_replicas_feature) > 0;
}

Verdict<> check_topic(const Image& image, const ConfigResource& topic, const config::Edits& edits) {
  if (topic.name.empty()) {
    return refuse(ErrorCode::invalid_request,
                  "Name a topic. The defaults of topics are settings of brokers.");
  }
  if (const Result<> valid = metadata::check_topic_name(topic.name); !valid) {
    return refuse(ErrorCode::invalid_topic_exception, "{}", valid.error().message);
  }
  SKIDWAY_TRY(validate(image, topic, edits));
  if (image.topic(topic.name) != nullptr) return {};
  return refuse(ErrorCode::unknown_topic_or_partition, "There is no topic '{}'.", topic.name);
}

Verdict<const metadata::Registration*> find_node(const Image& image, const std::string& name) {
  NodeId id;
  std::from_chars(name.data(), name.data() + name.size(), id.value);
  if (!id.known() || id.to_string() != name)
    return refuse(ErrorCode::invalid_request, "'{:.200}' is not a node's id.", name);
  if (const metadata::Broker* broker = image.broker(id)) return broker;
  if (const metadata::Registration* controller = image.controllers.find(id)) return controller;
  return refuse(ErrorCode::broker_id_not_registered, "There is no node {}.", id);
}

// Eligible replicas are safe only while leaders and controllers agree on min.insync.replicas, so that value
// must not depend on who looks it up.
Verdict<> check_node(const Image& image, const ConfigResource& node, const config::Edits& edits) {
  if (tracks_eligible(image) && edits.contains(min_isr_key)) {
    return refuse(ErrorCode::invalid_config,
                  "This cluster tracks eligible leader replicas, so {} cannot differ between nodes. Set it "
                  "for a topic, or as the cluster's default.",
                  min_isr_key);
  }
  // A Kafka node has features that skidway lacks, and has checked the request itself.
  return SKIDWAY_TRY(find_node(image, node.name))->is_skidway() ? validate(image, node, edits) : Verdict<>();
}

Verdict<> check_cluster_default(const Image& image, const ConfigResource& cluster,
                                const config::Edits& edits) {
  if (tracks_eligible(image) && edits.contains(min_isr_key) && !edits.at(min_isr_key)) {
    return refuse(ErrorCode::invalid_config,
                  "This cluster tracks eligible leader replicas, so it must keep a default for {}.",
                  min_isr_key);
  }
  return validate(image, cluster, edits);
}

int64_t topic_value(const Draft& draft, const Image& image, const std::string& topic, std::string_view key) {
  const config::BrokerLayers layers{image.broker_configs(draft.settings.node_id), image.cluster_configs(),
                                    draft.settings.given};
  return config::resolve_for_topic(*config::find_topic_setting(key), image.topic_configs(topic), layers)
      .value->number;
}

// Under a lower minimum the high watermark moves on, past the replicas that were eligible. Under a higher
// one, a replica that leaves the ISR becomes eligible, which is true only if the leader knows that minimum by
// then: the new partition epoch refuses the proposals of a leader that does not. Without an ISR nothing
// moves, and the eligible replicas are all there is to elect from, so they stay.
void follow_min_isr(Draft& draft, const Image& before, const metadata::Topic& topic) {
  const int64_t old_minimum = topic_value(draft, before, topic.name, min_isr_key);
  const int64_t new_minimum = topic_value(draft, draft.image(), topic.name, min_isr_key);
  for (const auto& [index, partition] : topic.partitions) {
    const int64_t replicas = std::ssize(partition.replicas);
    if (partition.isr.empty() || std::min(old_minimum, replicas) == std::min(new_minimum, replicas)) continue;
    draft.add(protocol::PartitionChangeRecord{
        .partition_id = index, .topic_id = topic.id, .eligible_leader_replicas = std::vector<NodeId>()});
  }
}

void follow_edits(Draft& draft, const Image& before, const metadata::Topic& topic,
                  const config::Edits& edits) {
  if (edits.contains(min_isr_key) && tracks_eligible(before)) follow_min_isr(draft, before, topic);
  if (edits.contains(unclean_election_key) &&
      topic_value(draft, draft.image(), topic.name, unclean_election_key) != 0) {
    elect_for_the_leaderless(draft, topic);
  }
}

void record(Draft& draft, const ConfigResource& resource, config::Edits edits) {
  const Image before = draft.image();
  const config::Properties& current = before.configs_of(resource);
  const bool of_topic = resource.type == ConfigResource::topic;
  const bool of_group = resource.type == ConfigResource::group;
  // A Kafka broker reloads a key store when its setting is written again, unchanged.
  std::erase_if(edits, [&](const auto& edit) {
    const auto old = current.find(edit.first);
    return old == current.end() ? !edit.second : (of_topic || of_group) && old->second == edit.second;
  });
  if (edits.empty()) return;

  for (const auto& [key, value] : edits)
    draft.add(protocol::ConfigRecord{resource.type, resource.name, key, value});
  const std::string subject = of_topic                ? fmt::format("topic '{}'", resource.name)
                              : of_group              ? fmt::format("group '{:.200}'", resource.name)
                              : resource.name.empty() ? "all brokers"
                                                      : "node " + resource.name;
  draft.note("changed the settings of {}: {}", subject, config::summarize_edits(scope_of(resource), edits));
  if (of_topic) return follow_edits(draft, before, *before.topic(resource.name), edits);
  if (of_group) return;
  // Of the settings of single nodes, a controller goes by its own.
  if (!resource.name.empty() && resource.name != draft.settings.node_id.to_string()) return;
  for (const auto& [name, topic] : before.topics) follow_edits(draft, before, topic, edits);
}

Verdict<> alter(Draft& draft, const Verdict<Alteration>& alteration, bool validate_only) {
  if (!alteration) return std::unexpected(alteration.error());
  const ConfigResource& resource = alteration->resource;
  if (resource.type == ConfigResource::broker_logger) {
    return refuse(ErrorCode::invalid_request, "Log levels are changed by asking their node itself.");
  }
  config::Edits edits = SKIDWAY_TRY(edits_of(draft.image(), *alteration));
  const auto check = resource.type == ConfigResource::topic   ? check_topic
                     : resource.type == ConfigResource::group ? validate
                     : resource.name.empty()                  ? check_cluster_default
                                                              : check_node;
  SKIDWAY_TRY(check(draft.image(), resource, edits));
  if (!validate_only) record(draft, resource, std::move(edits));
  return {};
}

template <class Request>
typename Request::Response alter_each(Draft& draft, const Request& request) {
  typename Request::Response response = answer_all(request, {});
  auto answer = response.responses.begin();
  for (const Verdict<Alteration>& alteration : alterations_of(request))
    report(*answer++, alter(draft, alteration, request.validate_only));
  return response;
}

}  // namespace

protocol::AlterConfigsResponse decide(Draft& draft, const protocol::AlterConfigsRequest& request) {
  return alter_each(draft, request);
}

protocol::IncrementalAlterConfigsResponse decide(Draft& draft,
                                                 const protocol::IncrementalAlterConfigsRequest& request) {
  return alter_each(draft, request);
}

protocol::AlterConfigsResponse refusal(const protocol::AlterConfigsRequest& request, const Refusal& reason) {
  return answer_all(request, std::unexpected(reason));
}

protocol::IncrementalAlterConfigsResponse refusal(const protocol::IncrementalAlterConfigsRequest& request,
                                                  const Refusal& reason) {
  return answer_all(request, std::unexpected(reason));
}

}  // namespace skidway::controller
