#include "metadata/snapshot.h"

#include "metadata/features.h"
#include "metadata/records.h"

namespace skidway::metadata {
namespace {

template <class Record>
Record with_registration(Record record, const Registration& node) {
  record.incarnation_id = node.incarnation;
  for (const auto& [name, endpoint, security_protocol] : node.listeners) {
    record.end_points.push_back({name, endpoint.host, endpoint.port, security_protocol});
  }
  for (const auto& [name, range] : node.features) record.features.push_back({name, range.min, range.max});
  return record;
}

protocol::RegisterBrokerRecord record_of(const Broker& broker) {
  return with_registration(
      protocol::RegisterBrokerRecord{.broker_id = broker.id,
                                     .broker_epoch = broker.epoch,
                                     .rack = broker.rack,
                                     .fenced = broker.fenced,
                                     .in_controlled_shutdown = broker.in_controlled_shutdown,
                                     .log_dirs = broker.directories,
                                     .cordoned_log_dirs = broker.cordoned_directories,
                                     .duty = static_cast<int8_t>(broker.duty)},
      broker);
}

protocol::PartitionRecord record_of(Uuid topic_id, int32_t index, const Partition& partition) {
  const auto unless_empty = [](const std::vector<NodeId>& nodes) {
    return nodes.empty() ? std::nullopt : std::optional(nodes);
  };
  return {.partition_id = index,
          .topic_id = topic_id,
          .replicas = partition.replicas,
          .isr = partition.isr,
          .removing_replicas = partition.removing_replicas,
          .adding_replicas = partition.adding_replicas,
          .leader = partition.leader,
          .leader_recovery_state = partition.leader_recovering ? leader_recovering : leader_recovered,
          .leader_epoch = partition.leader_epoch,
          .partition_epoch = partition.partition_epoch,
          .directories = partition.directories,
          .eligible_leader_replicas = unless_empty(partition.elr),
          .last_known_elr = unless_empty(partition.last_known_elr),
          .wanted_replicas = partition.wanted_replicas,
          .paced = partition.paced};
}

}  // namespace

std::vector<Bytes> snapshot_records(const Image& image) {
  const int16_t version = image.metadata_version();
  std::vector<Bytes> values;
  const auto add = [&](const Record& record) { values.push_back(encode_record(record, version)); };
  // Kafka reads what follows by this one.
  add(protocol::FeatureLevelRecord{std::string(metadata_version_feature), version});
  for (const auto& [name, level] : image.features) {
    if (name != metadata_version_feature) add(protocol::FeatureLevelRecord{name, level});
  }
  for (const auto& [id, broker] : image.brokers) add(record_of(broker));
  for (const auto& [id, controller] : image.controllers)
    add(with_registration(protocol::RegisterControllerRecord{id}, controller));
  for (const auto& [name, topic] : image.topics) {
    add(protocol::TopicRecord{name, topic.id});
    for (const auto& [index, partition] : topic.partitions) add(record_of(topic.id, index, partition));
  }
  for (const auto& [resource, properties] : image.configs) {
    for (const auto& [key, value] : properties)
      add(protocol::ConfigRecord{resource.type, resource.name, key, value});
  }
  for (const auto& [user, credentials] : image.users) {
    for (const auto& [mechanism, credential] : credentials) add(record_of(user, mechanism, credential));
  }
  for (const auto& [acl, id] : image.acls.matching({})) add(record_of(id, acl));
  if (image.next_producer_id > ProducerId(0))
    add(protocol::ProducerIdsRecord{NodeId(), BrokerEpoch(), image.next_producer_id});
  for (const auto& [number, value] : image.foreign_records) values.push_back(value);
  return values;
}

}  // namespace skidway::metadata
