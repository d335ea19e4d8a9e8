// What the tools ask a cluster about a consumer group. Each goes on through changes of leader and coordinator
// for as long as a request may take.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/brokers.h"
#include "protocol/messages/list_groups_request.h"

namespace skidway::cli {

using Offsets = std::map<TopicPartition, Offset>;

struct GroupMember {
  std::string id;
  std::optional<std::string> instance_id;
  std::string client_id;
  std::string host;
  std::vector<TopicPartition> partitions;
};

struct Group {
  std::string type;
  std::string state;
  std::string assignor;
  std::vector<GroupMember> members;
};

using ListedGroups = std::map<std::string, protocol::ListGroupsResponse::ListedGroup>;
// It fails rather than leave out what one of the brokers has.
runtime::Task<Result<ListedGroups>> find_groups(Brokers& brokers, protocol::ListGroupsRequest request);
// `Failure::not_found` if there is none.
runtime::Task<Result<Group>> describe_group(Brokers& brokers, std::string id);
runtime::Task<Result<Offsets>> committed_offsets(Brokers& brokers, std::string id);
runtime::Task<Result<>> commit_offsets(Brokers& brokers, std::string id, Offsets offsets);
runtime::Task<Result<>> remove_group(Brokers& brokers, std::string id);

constexpr int64_t latest_offset = -1, earliest_offset = -2;
// For a timestamp, or one of those two. A partition without a leader or an answer is left out.
runtime::Task<Offsets> find_offsets(Brokers& brokers, std::vector<TopicPartition> partitions,
                                    int64_t timestamp_ms);
// Later than any record.
constexpr int64_t nothing_unread = INT64_MAX;
// That of the first record from each offset on, if it has one. Transactions' markers are no records.
runtime::Task<std::map<TopicPartition, int64_t>> find_timestamps(Brokers& brokers, Offsets offsets);

}  // namespace skidway::cli
