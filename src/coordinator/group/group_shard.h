// The state machine of one partition of __consumer_offsets: its groups of both kinds, and their offsets.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "config/settings.h"
#include "coordinator/group/classic_group.h"
#include "coordinator/group/consumer_group.h"
#include "coordinator/group/offsets.h"
#include "coordinator/shard.h"
#include "protocol/messages/heartbeat_request.h"
#include "protocol/messages/leave_group_response.h"
#include "protocol/messages/offset_delete_request.h"

namespace skidway::coordinator {

class GroupShard final : public StateMachine {
 public:
  GroupShard(Shard& shard, const config::Settings& settings, const Topics& topics);

  Result<> replay(const StateRecord& record) override;
  void end_transaction(ProducerId producer, bool commit) override {
    offsets_.end_transaction(producer, commit);
  }
  void on_loaded() override;
  void on_unloaded() override;

  void join(const protocol::JoinGroupRequest& request, const Caller& caller, Group::JoinReply reply);
  void sync(const protocol::SyncGroupRequest& request, Group::SyncReply reply);
  ErrorCode heartbeat(const protocol::HeartbeatRequest& request);
  void leave(const protocol::LeaveGroupRequest& request,
             runtime::Callback<protocol::LeaveGroupResponse> reply);
  // The request has passed `ConsumerGroup::check`, and any expression in it is valid.
  void heartbeat(const ConsumerGroup::Request& request, const Caller& caller,
                 runtime::Callback<ConsumerGroup::Response> reply);

  void commit(protocol::OffsetCommitRequest request, int16_t version,
              runtime::Callback<protocol::OffsetCommitResponse> reply, Producer producer = {});
  Offsets::FetchResponse fetch(const Offsets::FetchRequest& request, int16_t version) const;
  Offsets& offsets() { return offsets_; }

  protocol::DescribeGroupsResponse::DescribedGroup describe(const std::string& group_id,
                                                            int16_t version) const;
  protocol::ConsumerGroupDescribeResponse::DescribedGroup describe_consumers(
      const std::string& group_id) const;
  void list(std::vector<protocol::ListGroupsResponse::ListedGroup>& groups) const;

  // Removal: group_shard_removal.cc.
  void delete_group(const std::string& group_id, runtime::Callback<ErrorCode> reply);
  void delete_offsets(const protocol::OffsetDeleteRequest& request,
                      runtime::Callback<protocol::OffsetDeleteResponse> reply);

 private:
  // Null if there is none of that kind.
  template <class Kind = Group>
  Kind* find(const std::string& group_id) const {
    const auto found = groups_.find(group_id);
    return found == groups_.end() ? nullptr : dynamic_cast<Kind*>(found->second.get());
  }
  bool exists(const std::string& group_id) const {
    return groups_.contains(group_id) || offsets_.has_group(group_id);
  }
  // Both take the place of any group of that id.
  ClassicGroup& make_classic(const std::string& group_id);
  ConsumerGroup& make_consumer(const std::string& group_id, ConsumerState state);
  Result<ConsumerGroup*, Refusal> consumer_group_for(const ConsumerGroup::Request& request,
                                                     const Caller& caller);
  void downgrade(const std::string& group_id);

  // Its offsets stay. The shard must be writable.
  void remove(const std::string& group_id);
  void schedule_expiry();
  void expire(std::vector<std::string> group_ids);

  Shard& shard_;
  const config::Settings& settings_;
  const Topics& topics_;
  // While loading: what the records say so far.
  std::map<std::string, protocol::GroupMetadataValue> stored_;
  ConsumerReplay stored_consumers_;
  // A group that only ever committed offsets need not be among them.
  std::map<std::string, std::unique_ptr<Group>> groups_;
  Offsets offsets_;
  runtime::Timer expiry_;
  runtime::Lifetime lifetime_;
};

}  // namespace skidway::coordinator
