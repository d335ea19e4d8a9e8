#include "controller/topics.h"

#include <map>

#include "config/describe.h"
#include "controller/partitions.h"
#include "controller/placement.h"
#include "controller/reassignment.h"
#include "metadata/topic_name.h"

namespace skidway::controller {
namespace {

using metadata::Image;
using protocol::CreatePartitionsRequest;
using protocol::CreateTopicsRequest;
using protocol::CreateTopicsResponse;
using protocol::DeleteTopicsRequest;
using NewTopic = CreateTopicsRequest::CreatableTopic;
using Replicas = std::vector<NodeId>;
using config::usual_replica_count;

constexpr int unspecified = -1;

// A topic whose name differs from `name` only in '.' and '_' after `from`. Such names share their metrics.
std::optional<std::string> find_collision(const Image& image, std::string name, size_t from = 0) {
  const size_t separator = name.find_first_of("._", from);
  if (separator == std::string::npos)
    return image.topic(name) == nullptr ? std::nullopt : std::optional(name);
  for (const char spelling : {'.', '_'}) {
    name[separator] = spelling;
    const std::string_view prefix = std::string_view(name).substr(0, separator + 1);
    const auto next = image.topics.lower_bound(prefix);
    if (next == image.topics.end() || !next->first.starts_with(prefix)) continue;
    if (auto found = find_collision(image, name, separator + 1)) return found;
  }
  return std::nullopt;
}

Verdict<> check_name(const Image& image, const std::string& name) {
  if (const Result<> valid = metadata::check_topic_name(name); !valid) {
    return refuse(ErrorCode::invalid_topic_exception, "{}", valid.error().message);
  }
  if (name == "__cluster_metadata")
    return refuse(ErrorCode::invalid_request, "'{}' is the name of the metadata log.", name);
  if (image.topic(name) != nullptr)
    return refuse(ErrorCode::topic_already_exists, "Topic '{}' already exists.", name);
  if (const std::optional<std::string> other = find_collision(image, name)) {
    return refuse(
        ErrorCode::invalid_topic_exception,
        "Topic '{}' collides with topic '{}', as '.' and '_' count as the same. Choose another name.", name,
        *other);
  }
  return {};
}

Verdict<config::Properties> settings_of(const NewTopic& topic) {
  config::Properties properties;
  for (const auto& [key, value] : topic.configs) {
    if (!value) return refuse(ErrorCode::invalid_config, "The setting '{}' has no value.", key);
    properties[key] = *value;
  }
  const Result<> valid = config::validate_topic_settings(properties);
  if (!valid) return refuse(ErrorCode::invalid_config, "{}", valid.error().message);
  return properties;
}

Verdict<> check_replicas(const Image& image, const Replicas& replicas, size_t count) {
  constexpr ErrorCode invalid = ErrorCode::invalid_replica_assignment;
  SKIDWAY_TRY(check_assignment(image, replicas));
  if (replicas.size() != count) {
    return refuse(invalid, "One partition has {} replicas, and another has {}.", count, replicas.size());
  }
  if (std::ranges::none_of(replicas, [&](NodeId id) { return image.is_active(id); })) {
    return refuse(invalid, "All brokers of a partition are fenced or shutting down.");
  }
  return {};
}

Verdict<std::vector<Replicas>> assigned_replicas(const Image& image, const NewTopic& topic) {
  if (topic.num_partitions != unspecified || topic.replication_factor != unspecified) {
    return refuse(ErrorCode::invalid_request,
                  "With an assignment, the partition and replica counts must be -1.");
  }
  std::vector<Replicas> partitions(topic.assignments.size());
  for (const auto& [index, replicas] : topic.assignments) {
    if (index < 0 || index >= std::ssize(partitions) || !partitions[index].empty()) {
      return refuse(ErrorCode::invalid_replica_assignment,
                    "The assignment must name each of the partitions 0 to {} once.", partitions.size() - 1);
    }
    SKIDWAY_TRY(check_replicas(image, replicas, topic.assignments.front().broker_ids.size()));
    partitions[index] = replicas;
  }
  return partitions;
}

Verdict<std::vector<Replicas>> place(const Placement& placement, size_t first_slot, size_t partitions,
                                     size_t replicas) {
  if (placement.active_brokers() == 0) {
    return refuse(ErrorCode::invalid_replication_factor,
                  "No broker is up to take the partitions. Start one.");
  }
  if (replicas > placement.usable_brokers()) {
    return refuse(ErrorCode::invalid_replication_factor,
                  "{} replicas need as many brokers, and the cluster has {}. Ask for fewer, or add brokers.",
                  replicas, placement.usable_brokers());
  }
  std::vector<Replicas> placed;
  for (size_t index = 0; index < partitions; ++index)
    placed.push_back(placement.replicas(first_slot + index, replicas));
  return placed;
}

// Nothing if neither the request nor the settings say.
std::optional<int16_t> given_replica_count(const config::Settings& settings, const NewTopic& topic) {
  if (topic.replication_factor != unspecified) return topic.replication_factor;
  if (topic.name == metadata::transactions_topic) return settings.transaction_topic_replication_factor;
  return topic.name == metadata::offsets_topic ? settings.offsets_topic_replication_factor
                                               : settings.default_replication_factor;
}

int64_t partition_count(const config::Settings& settings, const NewTopic& topic) {
  if (!topic.assignments.empty()) return std::ssize(topic.assignments);
  return topic.num_partitions == unspecified ? settings.num_partitions : topic.num_partitions;
}

Verdict<std::vector<Replicas>> placed_replicas(const Draft& draft, const Placement& placement,
                                               const NewTopic& topic) {
  const std::optional<int16_t> given = given_replica_count(draft.settings, topic);
  if (given && *given <= 0) {
    return refuse(ErrorCode::invalid_replication_factor,
                  "The replication factor must be at least 1, or -1 for the default.");
  }
  const int64_t partitions = partition_count(draft.settings, topic);
  if (partitions <= 0)
    return refuse(ErrorCode::invalid_partitions,
                  "The partition count must be at least 1, or -1 for the default.");
  const size_t replicas = given ? *given : std::min(usual_replica_count, placement.usable_brokers());
  return place(placement, draft.image().partition_count, partitions, replicas);
}

void add_partitions(Draft& draft, Uuid topic_id, int32_t first_index, const std::vector<Replicas>& partitions,
                    int16_t wanted_replicas) {
  int32_t index = first_index;
  for (const Replicas& replicas : partitions) {
    protocol::PartitionRecord record{.partition_id = index++,
                                     .topic_id = topic_id,
                                     .replicas = replicas,
                                     .leader_epoch = LeaderEpoch(0),
                                     .partition_epoch = 0};
    for (const NodeId id : replicas) {
      const metadata::Broker& broker = *draft.image().broker(id);
      record.directories.push_back(default_directory(broker));
      if (broker.active()) record.isr.push_back(id);
    }
    const auto willing =
        std::ranges::find_if(record.isr, [&](NodeId id) { return !is_drained(draft.image(), id); });
    record.leader = willing != record.isr.end() ? *willing : record.isr.front();
    if (wanted_replicas != std::ssize(replicas)) record.wanted_replicas = wanted_replicas;
    draft.add(std::move(record));
  }
}

void echo_settings(const Draft& draft, const config::Properties& properties,
                   CreateTopicsResponse::CreatableTopicResult& result) {
  for (config::Description& setting : config::describe_topic(properties, draft.broker_layers())) {
    result.configs->push_back({std::move(setting.name), std::move(setting.value), setting.read_only,
                               static_cast<int8_t>(setting.source), setting.sensitive});
  }
}

Verdict<> create_topic(Draft& draft, const Placement& placement, const NewTopic& topic,
                       CreateTopicsResponse::CreatableTopicResult& result) {
  SKIDWAY_TRY(check_name(draft.image(), topic.name));
  const config::Properties properties = SKIDWAY_TRY(settings_of(topic));
  const std::vector<Replicas> partitions =
      SKIDWAY_TRY(topic.assignments.empty() ? placed_replicas(draft, placement, topic)
                                            : assigned_replicas(draft.image(), topic));

  result.topic_id = draft.random.uuid();
  result.num_partitions = static_cast<int32_t>(partitions.size());
  result.replication_factor = static_cast<int16_t>(partitions.front().size());
  echo_settings(draft, properties, result);

  draft.add(protocol::TopicRecord{topic.name, result.topic_id});
  for (const auto& [key, value] : properties) {
    draft.add(protocol::ConfigRecord{metadata::ConfigResource::topic, topic.name, key, value});
  }
  const bool by_default = topic.assignments.empty() && !given_replica_count(draft.settings, topic);
  add_partitions(draft, result.topic_id, 0, partitions, by_default ? usual_replica_count : 0);
  draft.note("created topic '{}' with id {}, partitions: {}, replicas: {}", topic.name, result.topic_id,
             result.num_partitions, result.replication_factor);
  return {};
}

Verdict<> grow_topic(Draft& draft, const Placement& placement,
                     const CreatePartitionsRequest::CreatePartitionsTopic& wanted) {
  const metadata::Topic* topic = draft.image().topic(wanted.name);
  if (topic == nullptr || topic->partitions.empty())
    return refuse(ErrorCode::unknown_topic_or_partition, "There is no topic '{}'.", wanted.name);
  const int32_t count = topic->partition_count();
  if (wanted.count <= count) {
    return refuse(ErrorCode::invalid_partitions,
                  "Topic '{}' has {} partitions, and their number can only grow.", wanted.name, count);
  }
  const auto added = static_cast<size_t>(wanted.count - count);
  const metadata::Partition& first = topic->partitions.begin()->second;
  const size_t replicas = first.replicas.size() - first.adding_replicas.size();

  std::vector<Replicas> partitions;
  if (!wanted.assignments) {
    partitions =
        SKIDWAY_TRY(place(placement, placement.slot_led_by(first.replicas.front()) + count, added, replicas));
  } else if (wanted.assignments->size() != added) {
    return refuse(ErrorCode::invalid_replica_assignment, "{} partitions are added, but {} are assigned.",
                  added, wanted.assignments->size());
  } else {
    for (const auto& [brokers] : *wanted.assignments) {
      SKIDWAY_TRY(check_replicas(draft.image(), brokers, replicas));
      partitions.push_back(brokers);
    }
  }
  add_partitions(draft, topic->id, count, partitions, first.wanted_replicas);
  draft.note("topic '{}' grew to {} partitions", wanted.name, wanted.count);
  return {};
}

// One result for each name, from `act(topic, result)` unless the name is repeated.
template <class Entry, class Topic, class Act>
std::vector<Entry> for_each_name(const std::vector<Topic>& topics, Act act) {
  std::map<std::string_view, size_t> mentions;
  for (const Topic& topic : topics) ++mentions[topic.name];
  std::vector<Entry> results;
  for (const Topic& topic : topics) {
    const size_t count = std::exchange(mentions[topic.name], 0);
    if (count == 0) continue;
    results.push_back({.name = topic.name});
    report(results.back(),
           count == 1 ? act(topic, results.back())
                      : refuse(ErrorCode::invalid_request, "The request names the topic more than once."));
  }
  return results;
}

Refusal too_many_partitions(int64_t count) {
  return {ErrorCode::policy_violation,
          fmt::format("The request adds {} partitions, and the limit is {}. Add them in several requests.",
                      count, most_partitions_per_request)};
}

std::vector<DeleteTopicsRequest::DeleteTopicState> targets_of(const DeleteTopicsRequest& request) {
  std::vector<DeleteTopicsRequest::DeleteTopicState> targets = request.topics;
  for (const std::string& name : request.topic_names) targets.push_back({.name = name});
  return targets;
}

Verdict<const metadata::Topic*> find_target(const Image& image,
                                            const DeleteTopicsRequest::DeleteTopicState& target) {
  if (target.name.has_value() != target.topic_id.is_zero()) {
    return refuse(ErrorCode::invalid_request, "Give either a topic's name or its id.");
  }
  if (const metadata::Topic* topic = target.name ? image.topic(*target.name) : image.topic(target.topic_id))
    return topic;
  if (target.name)
    return refuse(ErrorCode::unknown_topic_or_partition, "There is no topic '{}'.", *target.name);
  return refuse(ErrorCode::unknown_topic_id, "There is no topic with id {}.", target.topic_id);
}

}  // namespace

BrokerDemand broker_demand(const Image& image, const config::Settings& settings,
                           const CreateTopicsRequest& request) {
  int64_t replicas = 0;
  int64_t partitions = 0;
  for (const NewTopic& topic : request.topics) {
    if (image.topic(topic.name) != nullptr) continue;
    replicas =
        std::max<int64_t>(replicas, topic.assignments.empty()
                                        ? given_replica_count(settings, topic).value_or(usual_replica_count)
                                        : std::ssize(topic.assignments.front().broker_ids));
    partitions = std::max(partitions, partition_count(settings, topic));
  }
  return {static_cast<size_t>(replicas), static_cast<size_t>(std::max(replicas, partitions))};
}

CreateTopicsResponse decide(Draft& draft, const CreateTopicsRequest& request) {
  int64_t added = 0;
  for (const NewTopic& topic : request.topics)
    added += std::max<int64_t>(partition_count(draft.settings, topic), 0);
  if (added > most_partitions_per_request) return refusal(request, too_many_partitions(added));

  Draft trial = draft;
  Draft& target = request.validate_only ? trial : draft;
  const Placement placement(draft.image());
  return {.topics = for_each_name<CreateTopicsResponse::CreatableTopicResult>(
              request.topics, [&](const NewTopic& topic, auto& result) {
                return create_topic(target, placement, topic, result);
              })};
}

protocol::CreatePartitionsResponse decide(Draft& draft, const CreatePartitionsRequest& request) {
  int64_t added = 0;
  for (const auto& wanted : request.topics) {
    const metadata::Topic* topic = draft.image().topic(wanted.name);
    if (topic != nullptr) added += std::max<int64_t>(int64_t{wanted.count} - topic->partition_count(), 0);
  }
  if (added > most_partitions_per_request) return refusal(request, too_many_partitions(added));

  Draft trial = draft;
  Draft& target = request.validate_only ? trial : draft;
  const Placement placement(draft.image());
  return {.results = for_each_name<protocol::CreatePartitionsResponse::CreatePartitionsTopicResult>(
              request.topics,
              [&](const auto& wanted, auto& /*result*/) { return grow_topic(target, placement, wanted); })};
}

protocol::DeleteTopicsResponse decide(Draft& draft, const DeleteTopicsRequest& request) {
  if (!draft.settings.delete_topic_enable) {
    return refusal(request,
                   {ErrorCode::topic_deletion_disabled, "The controller has delete.topic.enable=false."});
  }
  const Image before = draft.image();
  const std::vector<DeleteTopicsRequest::DeleteTopicState> targets = targets_of(request);
  std::map<Uuid, size_t> mentions;
  for (const auto& target : targets) {
    if (const auto topic = find_target(before, target)) ++mentions[(*topic)->id];
  }

  protocol::DeleteTopicsResponse response;
  for (const auto& target : targets) {
    const Verdict<const metadata::Topic*> found = find_target(before, target);
    if (!found) {
      response.responses.push_back({target.name, target.topic_id, found.error().code, found.error().message});
      continue;
    }
    const metadata::Topic& topic = **found;
    const size_t count = std::exchange(mentions[topic.id], 0);
    if (count == 0) continue;
    response.responses.push_back({topic.name, topic.id});
    if (count > 1) {
      report(response.responses.back(),
             refuse(ErrorCode::invalid_request, "The request names the topic more than once."));
      continue;
    }
    draft.add(protocol::RemoveTopicRecord{topic.id});
    draft.note("deleted topic '{}' with id {}", topic.name, topic.id);
  }
  return response;
}

CreateTopicsResponse refusal(const CreateTopicsRequest& request, const Refusal& reason) {
  CreateTopicsResponse response;
  for (const NewTopic& topic : request.topics) {
    response.topics.push_back(
        {.name = topic.name, .error_code = reason.code, .error_message = reason.message});
  }
  return response;
}

protocol::CreatePartitionsResponse refusal(const CreatePartitionsRequest& request, const Refusal& reason) {
  protocol::CreatePartitionsResponse response;
  for (const auto& topic : request.topics)
    response.results.push_back({topic.name, reason.code, reason.message});
  return response;
}

protocol::DeleteTopicsResponse refusal(const DeleteTopicsRequest& request, const Refusal& reason) {
  protocol::DeleteTopicsResponse response;
  for (const auto& [name, id] : targets_of(request))
    response.responses.push_back({name, id, reason.code, reason.message});
  return response;
}

}  // namespace skidway::controller
