// Requests as the brokers of these tests send them.
#pragma once

#include "metadata/features.h"
#include "protocol/messages/broker_heartbeat_request.h"
#include "protocol/messages/broker_registration_request.h"
#include "protocol/messages/create_topics_request.h"

namespace skidway::controller {

inline std::vector<NodeId> nodes(std::initializer_list<int> ids) {
  std::vector<NodeId> list;
  for (const int id : ids) list.emplace_back(id);
  return list;
}

inline protocol::BrokerRegistrationRequest registration(int id, uint64_t incarnation = 1, uint64_t disk = 1) {
  protocol::BrokerRegistrationRequest request{.broker_id = NodeId(id),
                                              .cluster_id = "cluster",
                                              .incarnation_id = {1, incarnation},
                                              .listeners = {{"PLAINTEXT", "host", 9092, 0}},
                                              .rack = std::nullopt,
                                              .log_dirs = {{disk, static_cast<uint64_t>(id)}}};
  for (const auto& [name, range] : metadata::supported_features())
    request.features.push_back({name, range.min, range.max});
  return request;
}

inline protocol::BrokerHeartbeatRequest heartbeat(const metadata::Image& image, int id) {
  const BrokerEpoch epoch = image.broker(NodeId(id))->epoch;
  return {.broker_id = NodeId(id), .broker_epoch = epoch, .current_metadata_offset = Offset(epoch.value)};
}

inline protocol::CreateTopicsRequest creation(std::string name, int32_t partitions = -1,
                                              int16_t replicas = -1) {
  return {
      .topics = {{.name = std::move(name), .num_partitions = partitions, .replication_factor = replicas}}};
}

}  // namespace skidway::controller
