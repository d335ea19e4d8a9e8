// The cluster as one client is told of it: brokers by the listener that it came in on, and only those that
// are not fenced.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "broker/broker.h"
#include "metadata/topic_name.h"
#include "rpc/server.h"

namespace skidway::broker {

using metadata::is_internal_topic;
using metadata::offsets_topic;

struct BrokerAddress {
  NodeId id;
  std::string host;
  int32_t port = 0;
  std::optional<std::string> rack;

  // For the many messages that start with these four fields.
  template <class Message>
  Message as() const {
    return {id, host, port, rack};
  }
};

class ClusterView {
 public:
  ClusterView(const Broker& broker, const rpc::Peer& peer) : broker_(broker), peer_(peer) {}

  std::optional<BrokerAddress> address_of(NodeId id, bool even_if_fenced = false) const;
  std::vector<BrokerAddress> brokers(bool with_fenced = false) const;
  bool reachable(NodeId id) const;
  // Clients send admin requests to "the controller", and any broker forwards them.
  NodeId stand_in_for_controller() const;

  // Fills in what Metadata and DescribeTopicPartitions both say of a partition.
  template <class Message>
  void describe(const metadata::Partition& partition, int32_t index, Message& message) const {
    message.partition_index = index;
    message.leader_id = reachable(partition.leader) ? partition.leader : NodeId();
    message.leader_epoch = partition.leader_epoch;
    message.replica_nodes = partition.replicas;
    message.isr_nodes = partition.isr;
    message.offline_replicas = broker_.image().offline_replicas(partition);
  }

  // Tells a client whose `error` says that it came to the wrong broker where to go instead (KIP-951).
  template <class Leader, class NodeEndpoint>
  void add_leader_hint(ErrorCode error, std::string_view topic, int32_t index, Leader& leader,
                       std::vector<NodeEndpoint>& endpoints) const {
    if (error != ErrorCode::not_leader_or_follower && error != ErrorCode::fenced_leader_epoch) return;
    const metadata::Partition* partition = broker_.image().partition(topic, index);
    const std::optional<BrokerAddress> address = partition ? address_of(partition->leader) : std::nullopt;
    if (!address) return;
    leader = {partition->leader, partition->leader_epoch};
    for (const NodeEndpoint& endpoint : endpoints) {
      if (endpoint.node_id == address->id) return;
    }
    endpoints.push_back(address->as<NodeEndpoint>());
  }

 private:
  const Broker& broker_;
  const rpc::Peer& peer_;
};

}  // namespace skidway::broker
