#include "cli/group_queries.h"

#include <algorithm>
#include <set>

#include "cli/coordinators.h"
#include "coordinator/records.h"
#include "protocol/messages/consumer_group_describe_request.h"
#include "protocol/messages/consumer_protocol_assignment.h"
#include "protocol/messages/delete_groups_request.h"
#include "protocol/messages/describe_groups_request.h"
#include "protocol/messages/fetch_request.h"
#include "protocol/messages/list_offsets_request.h"
#include "protocol/messages/offset_commit_request.h"
#include "protocol/messages/offset_fetch_request.h"
#include "protocol/record_batch.h"

namespace skidway::cli {
namespace {

using protocol::ErrorCode;
using runtime::Task;

// Later versions of OffsetFetch and OffsetCommit go by topic id.
constexpr int16_t last_version_with_topic_names = 9;
constexpr int leader_attempts = 5;

std::unexpected<Error> no_such_group(const std::string& id) {
  return fail(Failure::not_found, "there is no group '{}'. See `skidway group list`", id);
}

constexpr auto error_of_groups = [](const auto& response) { return first_error(response.groups); };

Group from_consumer_group(const protocol::ConsumerGroupDescribeResponse::DescribedGroup& described) {
  Group group{"consumer", described.group_state, described.assignor_name};
  for (const auto& member : described.members) {
    group.members.push_back({member.member_id, member.instance_id, member.client_id, member.client_host});
    for (const auto& topic : member.assignment.topic_partitions) {
      for (const int32_t index : topic.partitions)
        group.members.back().partitions.push_back({topic.topic_name, index});
    }
  }
  return group;
}

Group from_classic_group(const protocol::DescribeGroupsResponse::DescribedGroup& described) {
  Group group{"classic", described.group_state, described.protocol_data};
  for (const auto& member : described.members) {
    group.members.push_back(
        {member.member_id, member.group_instance_id, member.client_id, member.client_host});
    const auto assignment =
        coordinator::decode_value<protocol::ConsumerProtocolAssignment>(member.member_assignment);
    if (described.protocol_type != "consumer" || !assignment) continue;
    for (const auto& [topic, indexes] : assignment->assigned_partitions) {
      for (const int32_t index : indexes) group.members.back().partitions.push_back({topic, index});
    }
  }
  return group;
}

struct Led {
  Uuid topic_id;
  TopicPartition name;
};

Task<std::map<NodeId, std::vector<Led>>> by_leader(Brokers& brokers, std::set<TopicPartition> partitions) {
  std::vector<std::string> names;
  for (const TopicPartition& partition : partitions) {
    if (names.empty() || names.back() != partition.topic) names.push_back(partition.topic);
  }
  std::map<NodeId, std::vector<Led>> led;
  const Result<std::vector<Topic>> topics = co_await brokers.topics(names);
  for (const Topic& topic : topics.value_or(std::vector<Topic>())) {
    for (const auto& partition : topic.partitions) {
      const TopicPartition name{topic.name.value_or(""), partition.partition_index};
      if (partitions.contains(name) && brokers.broker(partition.leader_id) != nullptr)
        led[partition.leader_id].push_back({topic.topic_id, name});
    }
  }
  co_return led;
}

// Moves `from` past the batches that have nothing for a consumer.
std::optional<int64_t> first_timestamp(const Bytes& batches, Offset& from) {
  protocol::BatchSplitter splitter(batches.span());
  protocol::Decompressor decompressor;
  while (const std::optional<protocol::BatchView> batch = splitter.next()) {
    const auto records = protocol::read_records(*batch, decompressor);
    if (!records) break;
    const auto first =
        std::ranges::find_if(*records, [&](const protocol::Record& record) { return record.offset >= from; });
    if (first != records->end() && !batch->is_control()) return first->timestamp_ms;
    from = std::max(from, batch->end_offset());
  }
  return std::nullopt;
}

// Fails only if the leader does not answer.
Task<Result<std::optional<int64_t>>> find_timestamp(Brokers& brokers, NodeId leader, Led partition,
                                                    Offset from) {
  for (Offset asked; std::exchange(asked, from) != from;) {
    protocol::FetchRequest request;
    request.topics = {
        {partition.name.topic,
         partition.topic_id,
         {{.partition = partition.name.partition, .fetch_offset = from, .partition_max_bytes = 4096}}}};
    const auto response = co_await brokers.broker(leader)->call(request, request_timeout);
    if (!response) co_return std::unexpected(response.error());
    if (response->responses.empty() || first_error(response->responses[0].partitions) != ErrorCode::none)
      break;
    const auto& fetched = response->responses[0].partitions[0];
    if (const auto timestamp_ms = first_timestamp(fetched.records.gather().value_or(Bytes()), from))
      co_return *timestamp_ms < 0 ? std::nullopt : timestamp_ms;
    if (from >= fetched.high_watermark) co_return nothing_unread;
  }
  co_return std::nullopt;
}

}  // namespace

Task<Result<ListedGroups>> find_groups(Brokers& brokers, protocol::ListGroupsRequest request) {
  ListedGroups groups;
  const Instant end = brokers.loop().now() + request_timeout;
  for (const NodeId id : brokers.ids()) {
    auto response = co_await brokers.broker(id)->call(request, request_timeout);
    while (response && response->error_code == ErrorCode::coordinator_load_in_progress &&
           brokers.loop().now() < end) {
      co_await runtime::sleep(brokers.loop(), retry_delay);
      response = co_await brokers.broker(id)->call(request, request_timeout);
    }
    if (!response || response->error_code != ErrorCode::none) {
      co_return fail(Failure::other, "cannot list the groups of broker {}: {}", id,
                     response ? explain(response->error_code) : response.error().message);
    }
    for (const auto& group : response->groups) groups[group.group_id] = group;
  }
  co_return groups;
}

Task<Result<Group>> describe_group(Brokers& brokers, std::string id) {
  const protocol::ConsumerGroupDescribeRequest as_consumer_group{{id}};
  const auto newer =
      co_await ask_coordinator(brokers, Coordinated::group, id, as_consumer_group, error_of_groups);
  if (newer && newer->error == ErrorCode::none) co_return from_consumer_group(newer->response.groups[0]);
  if (!newer && newer.error().kind != Failure::unsupported) co_return std::unexpected(newer.error());

  const protocol::DescribeGroupsRequest as_classic_group{{id}};
  const auto older =
      co_await ask_coordinator(brokers, Coordinated::group, id, as_classic_group, error_of_groups);
  if (!older) co_return std::unexpected(older.error());
  if (older->error == ErrorCode::group_id_not_found) co_return no_such_group(id);
  if (older->error != ErrorCode::none)
    co_return fail(Failure::other, "cannot describe group '{}': {}", id, older->error);
  if (older->response.groups[0].group_state == "Dead") co_return no_such_group(id);
  co_return from_classic_group(older->response.groups[0]);
}

Task<Result<Offsets>> committed_offsets(Brokers& brokers, std::string id) {
  protocol::OffsetFetchRequest request;
  request.groups = {{.group_id = id, .topics = std::nullopt}};
  const auto answer = co_await ask_coordinator(brokers, Coordinated::group, id, request, error_of_groups,
                                               last_version_with_topic_names);
  if (!answer) co_return std::unexpected(answer.error());
  if (answer->error != ErrorCode::none)
    co_return fail(Failure::other, "cannot read the offsets of group '{}': {}", id, answer->error);
  Offsets offsets;
  for (const auto& topic : answer->response.groups[0].topics) {
    for (const auto& partition : topic.partitions) {
      if (partition.committed_offset.known())
        offsets[{topic.name, partition.partition_index}] = partition.committed_offset;
    }
  }
  co_return offsets;
}

Task<Result<>> commit_offsets(Brokers& brokers, std::string id, Offsets offsets) {
  protocol::OffsetCommitRequest request{.group_id = id};
  for (const auto& [name, offset] : offsets) {
    if (request.topics.empty() || request.topics.back().name != name.topic)
      request.topics.push_back({name.topic});
    request.topics.back().partitions.push_back({name.partition, offset});
  }
  const auto error_of = [](const protocol::OffsetCommitResponse& response) {
    ErrorCode error = ErrorCode::none;
    for (const auto& topic : response.topics)
      error = error == ErrorCode::none ? first_error(topic.partitions) : error;
    return error;
  };
  const auto answer = co_await ask_coordinator(brokers, Coordinated::group, id, request, error_of,
                                               last_version_with_topic_names);
  if (!answer) co_return std::unexpected(answer.error());
  if (answer->error == ErrorCode::none) co_return Result<>();
  co_return fail(Failure::other, "not all offsets of group '{}' were reset: {}. See `skidway group describe`",
                 id, answer->error);
}

Task<Result<>> remove_group(Brokers& brokers, std::string id) {
  const protocol::DeleteGroupsRequest request{{id}};
  const auto error_of = [](const protocol::DeleteGroupsResponse& response) {
    return first_error(response.results);
  };
  const auto answer = co_await ask_coordinator(brokers, Coordinated::group, id, request, error_of);
  if (!answer) co_return std::unexpected(answer.error());
  if (answer->error == ErrorCode::none) co_return Result<>();
  if (answer->error == ErrorCode::group_id_not_found) co_return no_such_group(id);
  co_return fail(Failure::other, "cannot delete group '{}': {}", id,
                 answer->error == ErrorCode::non_empty_group ? "it has members. Stop them first"
                                                             : explain(answer->error));
}

Task<Offsets> find_offsets(Brokers& brokers, std::vector<TopicPartition> partitions, int64_t timestamp_ms) {
  std::set<TopicPartition> open(partitions.begin(), partitions.end());
  Offsets offsets;
  for (int attempt = 0; attempt < leader_attempts && !open.empty(); ++attempt) {
    if (attempt > 0) co_await runtime::sleep(brokers.loop(), retry_delay);
    const auto leaders = co_await by_leader(brokers, open);
    for (const auto& [leader, led] : leaders) {
      protocol::ListOffsetsRequest request{.replica_id = NodeId(),
                                           .timeout_ms = static_cast<int32_t>(to_millis(request_timeout))};
      for (const auto& [topic_id, name] : led) {
        if (request.topics.empty() || request.topics.back().name != name.topic)
          request.topics.push_back({name.topic});
        request.topics.back().partitions.push_back(
            {.partition_index = name.partition, .timestamp = timestamp_ms});
      }
      const auto response = co_await brokers.broker(leader)->call(request, request_timeout);
      if (!response) continue;
      for (const auto& topic : response->topics) {
        for (const auto& partition : topic.partitions) {
          const TopicPartition name{topic.name, partition.partition_index};
          if (partition.error_code == ErrorCode::none && open.erase(name) > 0)
            offsets[name] = partition.offset;
        }
      }
    }
  }
  co_return offsets;
}

// One request for each, since only the first partition of a fetch is sure to get a whole batch.
Task<std::map<TopicPartition, int64_t>> find_timestamps(Brokers& brokers, Offsets offsets) {
  std::set<TopicPartition> partitions;
  for (const auto& [name, offset] : offsets) partitions.insert(name);
  std::map<TopicPartition, int64_t> timestamps;
  const auto leaders = co_await by_leader(brokers, partitions);
  for (const auto& [leader, led] : leaders) {
    for (const Led& partition : led) {
      const auto timestamp_ms = co_await find_timestamp(brokers, leader, partition, offsets[partition.name]);
      if (!timestamp_ms) break;
      if (const std::optional<int64_t> found = *timestamp_ms) timestamps[partition.name] = *found;
    }
  }
  co_return timestamps;
}

}  // namespace skidway::cli
