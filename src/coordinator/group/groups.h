// The consumer groups that one loop coordinates: those kept in the partitions of __consumer_offsets that
// this broker leads there. A request for any other group is answered with NOT_COORDINATOR.
//
// A reply may be called within the call that takes it.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "config/settings.h"
#include "coordinator/group/caller.h"
#include "coordinator/shard.h"
#include "metadata/topic_name.h"
#include "protocol/messages/consumer_group_describe_response.h"
#include "protocol/messages/consumer_group_heartbeat_request.h"
#include "protocol/messages/describe_groups_response.h"
#include "protocol/messages/heartbeat_request.h"
#include "protocol/messages/join_group_request.h"
#include "protocol/messages/join_group_response.h"
#include "protocol/messages/leave_group_request.h"
#include "protocol/messages/leave_group_response.h"
#include "protocol/messages/list_groups_response.h"
#include "protocol/messages/offset_commit_request.h"
#include "protocol/messages/offset_commit_response.h"
#include "protocol/messages/offset_delete_request.h"
#include "protocol/messages/offset_fetch_request.h"
#include "protocol/messages/offset_fetch_response.h"
#include "protocol/messages/sync_group_request.h"
#include "protocol/messages/sync_group_response.h"
#include "replication/replica_set.h"

namespace skidway::coordinator {

using metadata::offsets_topic;

class Groups {
 public:
  // Before the replicas' first `apply`. Both outlive it.
  Groups(replication::ReplicaSet& replicas, const config::Settings& settings);
  ~Groups();

  // The partition of `offsets_topic` that holds the group, wherever it is led.
  int32_t partition_of(std::string_view group_id) const;

  void join(const protocol::JoinGroupRequest& request, const Caller& caller,
            runtime::Callback<protocol::JoinGroupResponse> reply);
  void sync(const protocol::SyncGroupRequest& request, runtime::Callback<protocol::SyncGroupResponse> reply);
  protocol::ErrorCode heartbeat(const protocol::HeartbeatRequest& request);
  // Reads only `request.members`, whatever the version.
  void leave(const protocol::LeaveGroupRequest& request,
             runtime::Callback<protocol::LeaveGroupResponse> reply);
  void heartbeat(const protocol::ConsumerGroupHeartbeatRequest& request, const Caller& caller,
                 runtime::Callback<protocol::ConsumerGroupHeartbeatResponse> reply);

  // With a producer, as a part of its transaction: see `Shard::write`.
  void commit(protocol::OffsetCommitRequest request, int16_t version,
              runtime::Callback<protocol::OffsetCommitResponse> reply, Producer producer = {});
  // Null unless that partition of `offsets_topic` is led here.
  Shard* shard(int32_t partition) const;
  protocol::OffsetFetchResponse::OffsetFetchResponseGroup fetch(
      const protocol::OffsetFetchRequest::OffsetFetchRequestGroup& request, int16_t version,
      bool require_stable);

  protocol::DescribeGroupsResponse::DescribedGroup describe(const std::string& group_id, int16_t version);
  protocol::ConsumerGroupDescribeResponse::DescribedGroup describe_consumers(const std::string& group_id);
  protocol::ListGroupsResponse list();
  void delete_group(const std::string& group_id, runtime::Callback<protocol::ErrorCode> reply);
  void delete_offsets(const protocol::OffsetDeleteRequest& request,
                      runtime::Callback<protocol::OffsetDeleteResponse> reply);

 private:
  class Coordinator;

  std::unique_ptr<Coordinator> coordinator_;
};

}  // namespace skidway::coordinator
