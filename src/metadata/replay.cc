#include "metadata/replay.h"

namespace skidway::metadata {
namespace {

using namespace protocol;

template <class T>
Registration registration_of(NodeId id, const T& record) {
  Registration node{.id = id, .incarnation = record.incarnation_id};
  for (const auto& listener : record.end_points) {
    node.listeners.push_back({listener.name, {listener.host, listener.port}, listener.security_protocol});
  }
  for (const auto& feature : record.features) {
    node.features[feature.name] = {feature.min_supported_version, feature.max_supported_version};
  }
  return node;
}

struct Replay {
  Image& image;
  Delta& delta;

  Result<Broker*> edit_broker(NodeId id, BrokerEpoch epoch) const {
    Broker* broker = image.brokers.edit(id);
    if (broker == nullptr || broker->epoch != epoch) {
      return fail(Failure::corrupt, "broker {} is not registered with epoch {}", id, epoch);
    }
    delta.brokers.insert(id);
    return broker;
  }

  Result<Topic*> edit_topic(Uuid id) const {
    const std::string* name = image.topic_names.find(id);
    if (name == nullptr) return fail(Failure::corrupt, "there is no topic with id {}", id);
    return image.topics.edit(*name);
  }

  Result<> operator()(const NoOpRecord& /*record*/) const { return {}; }
  Result<> operator()(const BeginTransactionRecord& /*record*/) const { return {}; }
  Result<> operator()(const EndTransactionRecord& /*record*/) const { return {}; }
  Result<> operator()(const AbortTransactionRecord& /*record*/) const { return {}; }

  Result<> operator()(const FeatureLevelRecord& record) const {
    image.features[record.name] = record.feature_level;
    if (record.feature_level == 0) image.features.erase(record.name);
    delta.features = true;
    return {};
  }

  Result<> operator()(const ConfigRecord& record) const {
    const ConfigResource resource{record.resource_type, record.resource_name};
    config::Properties& properties = image.configs[resource];
    if (record.value) {
      properties[record.name] = *record.value;
    } else {
      properties.erase(record.name);
    }
    if (properties.empty()) image.configs.erase(resource);
    if (resource.type == ConfigResource::topic) delta.topic_configs.insert(resource.name);
    if (resource.type == ConfigResource::broker) delta.broker_configs = true;
    if (resource.type == ConfigResource::group) delta.group_configs = true;
    return {};
  }

  Result<> operator()(const RegisterBrokerRecord& record) const {
    image.brokers[record.broker_id] = {registration_of(record.broker_id, record),
                                       record.broker_epoch,
                                       record.rack,
                                       record.fenced,
                                       record.in_controlled_shutdown,
                                       record.log_dirs,
                                       record.cordoned_log_dirs,
                                       static_cast<Duty>(record.duty)};
    delta.brokers.insert(record.broker_id);
    return {};
  }

  Result<> operator()(const UnregisterBrokerRecord& record) const {
    SKIDWAY_TRY(edit_broker(record.broker_id, record.broker_epoch));
    image.brokers.erase(record.broker_id);
    return {};
  }

  Result<> operator()(const BrokerRegistrationChangeRecord& record) const {
    Broker& broker = *SKIDWAY_TRY(edit_broker(record.broker_id, record.broker_epoch));
    if (record.fenced != 0) broker.fenced = record.fenced == switch_on;
    if (record.in_controlled_shutdown == switch_on) broker.in_controlled_shutdown = true;
    if (!record.log_dirs.empty()) broker.directories = record.log_dirs;
    if (record.cordoned_log_dirs) broker.cordoned_directories = record.cordoned_log_dirs;
    if (record.duty >= 0) broker.duty = static_cast<Duty>(record.duty);
    return {};
  }

  Result<> operator()(const FenceBrokerRecord& record) const {
    return (*this)(BrokerRegistrationChangeRecord{record.id, record.epoch, switch_on});
  }

  Result<> operator()(const UnfenceBrokerRecord& record) const {
    return (*this)(BrokerRegistrationChangeRecord{record.id, record.epoch, switch_off});
  }

  Result<> operator()(const RegisterControllerRecord& record) const {
    image.controllers[record.controller_id] = registration_of(record.controller_id, record);
    delta.controllers = true;
    return {};
  }

  Result<> operator()(const UnregisterControllerRecord& record) const {
    image.controllers.erase(record.controller_id);
    delta.controllers = true;
    return {};
  }

  Result<> operator()(const TopicRecord& record) const {
    if (image.topic(record.name) != nullptr || image.topic(record.topic_id) != nullptr) {
      return fail(Failure::corrupt, "a topic named '{}' or with id {} exists already", record.name,
                  record.topic_id);
    }
    image.topics[record.name] = {.name = record.name, .id = record.topic_id};
    image.topic_names[record.topic_id] = record.name;
    return {};
  }

  Result<> operator()(const RemoveTopicRecord& record) const {
    const std::string name = SKIDWAY_TRY(edit_topic(record.topic_id))->name;
    image.partition_count -= image.topic(name)->partitions.size();
    image.topics.erase(name);
    image.topic_names.erase(record.topic_id);
    image.configs.erase({ConfigResource::topic, name});
    delta.removed_topics.push_back({name, record.topic_id});
    delta.partitions.erase(record.topic_id);
    delta.topic_configs.erase(name);
    return {};
  }

  Result<> operator()(const PartitionRecord& record) const {
    Topic& topic = *SKIDWAY_TRY(edit_topic(record.topic_id));
    if (topic.partition(record.partition_id) == nullptr) ++image.partition_count;
    Partition& partition = topic.partitions[record.partition_id];
    partition = {.leader = record.leader,
                 .leader_epoch = record.leader_epoch,
                 .partition_epoch = record.partition_epoch,
                 .replicas = record.replicas,
                 .directories = record.directories,
                 .isr = record.isr,
                 .elr = record.eligible_leader_replicas.value_or(std::vector<NodeId>()),
                 .last_known_elr = record.last_known_elr.value_or(std::vector<NodeId>()),
                 .adding_replicas = record.adding_replicas,
                 .removing_replicas = record.removing_replicas,
                 .leader_recovering = record.leader_recovery_state == leader_recovering,
                 .wanted_replicas = record.wanted_replicas,
                 .paced = record.paced};
    partition.directories.resize(partition.replicas.size(), migrating_directory);
    delta.partitions[record.topic_id].insert(record.partition_id);
    return {};
  }

  Result<> operator()(const PartitionChangeRecord& record) const {
    Topic& topic = *SKIDWAY_TRY(edit_topic(record.topic_id));
    Partition* partition = topic.partitions.edit(record.partition_id);
    if (partition == nullptr) {
      return fail(Failure::corrupt, "topic '{}' has no partition {}", topic.name, record.partition_id);
    }
    if (record.leader != PartitionChangeRecord{}.leader) {
      partition->leader = record.leader;
      partition->leader_epoch = partition->leader_epoch + 1;
    }
    ++partition->partition_epoch;
    if (record.replicas) partition->replicas = *record.replicas;
    if (record.directories) partition->directories = *record.directories;
    partition->directories.resize(partition->replicas.size(), migrating_directory);
    if (record.isr) partition->isr = *record.isr;
    if (record.eligible_leader_replicas) partition->elr = *record.eligible_leader_replicas;
    if (record.last_known_elr) partition->last_known_elr = *record.last_known_elr;
    if (record.adding_replicas) partition->adding_replicas = *record.adding_replicas;
    if (record.removing_replicas) partition->removing_replicas = *record.removing_replicas;
    if (record.wanted_replicas >= 0) partition->wanted_replicas = record.wanted_replicas;
    if (record.paced != 0) partition->paced = record.paced == switch_on;
    if (!partition->is_reassigning()) partition->paced = false;
    if (record.leader_recovery_state >= 0)
      partition->leader_recovering = record.leader_recovery_state == leader_recovering;
    delta.partitions[record.topic_id].insert(record.partition_id);
    return {};
  }

  // No name means every topic. As in Kafka, it counts as a change of each partition that had such replicas.
  Result<> operator()(const ClearElrRecord& record) const {
    const SharedMap<std::string, Topic> topics = image.topics;
    for (const auto& [name, topic] : topics) {
      if (!record.topic_name.empty() && name != record.topic_name) continue;
      for (const auto& [index, partition] : topic.partitions) {
        if (partition.elr.empty() && partition.last_known_elr.empty()) continue;
        SKIDWAY_TRY((*this)(PartitionChangeRecord{.partition_id = index,
                                                  .topic_id = topic.id,
                                                  .eligible_leader_replicas = std::vector<NodeId>(),
                                                  .last_known_elr = std::vector<NodeId>()}));
      }
    }
    return {};
  }

  Result<> operator()(const ProducerIdsRecord& record) const {
    image.next_producer_id = record.next_producer_id;
    return {};
  }

  Result<> operator()(const AccessControlEntryRecord& record) const {
    image.acls.add(record.id, Acl::of(record, record.pattern_type));
    delta.acls = true;
    return {};
  }

  Result<> operator()(const RemoveAccessControlEntryRecord& record) const {
    image.acls.remove(record.id);
    delta.acls = true;
    return {};
  }

  Result<> operator()(const UserScramCredentialRecord& record) const {
    image.users[record.name][ScramMechanism{record.mechanism}] = {
        std::string(record.salt.text()), std::string(record.stored_key.text()),
        std::string(record.server_key.text()), record.iterations};
    delta.users = true;
    return {};
  }

  Result<> operator()(const RemoveUserScramCredentialRecord& record) const {
    auto& credentials = image.users[record.name];
    credentials.erase(ScramMechanism{record.mechanism});
    if (credentials.empty()) image.users.erase(record.name);
    delta.users = true;
    return {};
  }
};

}  // namespace

Result<> replay(const Record& record, Image& image, Delta& delta) {
  return std::visit(Replay{image, delta}, record);
}

}  // namespace skidway::metadata
