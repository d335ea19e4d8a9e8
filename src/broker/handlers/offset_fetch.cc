#include <map>

#include "broker/group_home.h"
#include "broker/handlers.h"
#include "broker/repeats.h"

namespace skidway::broker {

namespace {

using protocol::OffsetFetchRequest;
using protocol::OffsetFetchResponse;
using Asked = OffsetFetchRequest::OffsetFetchRequestGroup;
using Fetched = OffsetFetchResponse::OffsetFetchResponseGroup;

constexpr int16_t first_version_with_group_error = 2;
constexpr int16_t first_batched_version = 8;

Asked single_group(const OffsetFetchRequest& request) {
  Asked group{.group_id = request.group_id, .topics = std::nullopt};
  if (!request.topics) return group;
  group.topics.emplace();
  for (const auto& topic : *request.topics) {
    group.topics->push_back({.name = topic.name, .partition_indexes = topic.partition_indexes});
  }
  return group;
}

void drop_repeated_partitions(Asked& group) {
  if (!group.topics) return;
  std::map<std::pair<std::string, Uuid>, std::set<int32_t>> seen;
  for (auto& topic : *group.topics) {
    std::set<int32_t>& indexes = seen[{topic.name, topic.topic_id}];
    std::erase_if(topic.partition_indexes, [&](int32_t index) { return !indexes.insert(index).second; });
  }
}

void answer_single_group(Gathering<OffsetFetchRequest>& gathering, const Fetched& group) {
  OffsetFetchResponse& response = gathering.response;
  response.error_code = group.error_code;
  for (const auto& topic : group.topics) {
    response.topics.push_back({.name = topic.name});
    for (const auto& partition : topic.partitions) {
      response.topics.back().partitions.push_back({partition.partition_index, partition.committed_offset,
                                                   partition.committed_leader_epoch, partition.metadata,
                                                   partition.error_code});
    }
  }
  const auto& asked = gathering.exchange.request.topics;
  if (group.error_code == ErrorCode::none || gathering.exchange.version() >= first_version_with_group_error ||
      !asked) {
    return;
  }
  for (const auto& topic : *asked) {
    response.topics.push_back({.name = topic.name});
    for (const int32_t index : topic.partition_indexes) {
      response.topics.back().partitions.push_back({index, Offset(), LeaderEpoch(), "", group.error_code});
    }
  }
}

}  // namespace

void handle(Broker& broker, Exchange<OffsetFetchRequest> exchange) {
  const int16_t version = exchange.version();
  std::vector<Asked> groups = std::move(exchange.request.groups);
  if (version < first_batched_version) groups = {single_group(exchange.request)};
  drop_repeats(groups, [](const Asked& group) { return group.group_id; });
  for (Asked& group : groups) drop_repeated_partitions(group);
  const auto gathering = std::make_shared<Gathering<OffsetFetchRequest>>(std::move(exchange));
  gathering->response.groups.resize(groups.size());
  for (size_t i = 0; i < groups.size(); ++i) {
    gathering->expect();
    Broker& home = home_of_group(broker, groups[i].group_id);
    broker.ask<Fetched>(
        home,
        [group = std::move(groups[i]), version, stable = gathering->exchange.request.require_stable](
            Broker& there, auto answer) { answer(there.groups().fetch(group, version, stable)); },
        [gathering, i, version](Fetched group) {
          if (version < first_batched_version) answer_single_group(*gathering, group);
          gathering->response.groups[i] = std::move(group);
          gathering->arrived();
        });
  }
  gathering->arrived();
}

}  // namespace skidway::broker
