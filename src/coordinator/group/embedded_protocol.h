// The subscriptions and assignments that classic consumers pass through the coordinator. Each starts with its
// version, and a newer version only adds fields at the end.
#pragma once

#include <string_view>

#include "coordinator/group/partition_lists.h"
#include "coordinator/group/records.h"
#include "coordinator/group/topics.h"
#include "protocol/messages/consumer_protocol_assignment.h"
#include "protocol/messages/consumer_protocol_subscription.h"

namespace skidway::coordinator {

constexpr std::string_view consumer_protocol_type = "consumer";

inline Result<protocol::ConsumerProtocolSubscription> read_subscription(const Bytes& bytes) {
  return decode_value<protocol::ConsumerProtocolSubscription>(bytes);
}

// Of a list by topic name. Topics that do not exist are left out, here and below.
template <class Entry>
Partitions partitions_named(const std::vector<Entry>& list, const Topics& topics) {
  Partitions partitions;
  for (const Entry& entry : list) {
    const std::optional<Topics::Topic> topic = topics.named(entry.topic);
    if (!topic) continue;
    for (const int32_t index : entry.partitions) partitions.push_back({topic->id, index});
  }
  return sorted_set(std::move(partitions));
}

// In the version of the member's subscription.
inline Bytes write_assignment(const Partitions& partitions, const Bytes& subscription, const Topics& topics) {
  protocol::ConsumerProtocolAssignment assignment;
  auto& list = assignment.assigned_partitions;
  for (const auto& [id, index] : partitions) {
    const std::optional<Topics::Topic> topic = topics.with_id(id);
    if (!topic) continue;
    if (list.empty() || list.back().topic != topic->name) list.push_back({.topic = std::string(topic->name)});
    list.back().partitions.push_back(index);
  }
  const int16_t version = protocol::Reader(subscription).int16();
  return encode_value(assignment,
                      std::clamp<int16_t>(version, 0, protocol::ConsumerProtocolAssignment::max_version));
}

}  // namespace skidway::coordinator
