// The state machine of one partition of __consumer_offsets: its groups and their offsets.
#pragma once

#include <map>
#include <string>

#include "config/settings.h"
#include "coordinator/group/classic_group.h"
#include "coordinator/group/offsets.h"
#include "coordinator/shard.h"
#include "protocol/messages/heartbeat_request.h"
#include "protocol/messages/leave_group_response.h"
#include "protocol/messages/list_groups_response.h"

namespace skidway::coordinator {

class GroupShard final : public StateMachine {
 public:
  GroupShard(Shard& shard, const config::Settings& settings, const Topics& topics);

  Result<> replay(const StateRecord& record) override;
  void on_loaded() override;
  void on_unloaded() override;

  void join(const protocol::JoinGroupRequest& request, const Caller& caller, ClassicGroup::JoinReply reply);
  void sync(const protocol::SyncGroupRequest& request, ClassicGroup::SyncReply reply);
  ErrorCode heartbeat(const protocol::HeartbeatRequest& request);
  void leave(const protocol::LeaveGroupRequest& request,
             runtime::Callback<protocol::LeaveGroupResponse> reply);
  void commit(protocol::OffsetCommitRequest request, int16_t version,
              runtime::Callback<protocol::OffsetCommitResponse> reply);
  Offsets& offsets() { return offsets_; }

  protocol::DescribeGroupsResponse::DescribedGroup describe(const std::string& group_id, int16_t version);
  void list(std::vector<protocol::ListGroupsResponse::ListedGroup>& groups) const;

 private:
  ClassicGroup* find(const std::string& group_id);

  Shard& shard_;
  const config::Settings& settings_;
  // While loading: each group's latest record.
  std::map<std::string, protocol::GroupMetadataValue> stored_;
  // A group that only ever committed offsets is not among them.
  std::map<std::string, ClassicGroup> groups_;
  Offsets offsets_;
};

}  // namespace skidway::coordinator
