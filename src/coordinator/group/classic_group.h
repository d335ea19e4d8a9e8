// A group under the classic protocol, in which the members' leader computes the assignment.
//
//   Empty --join--> PreparingRebalance --all joined--> CompletingRebalance --leader's sync--> Stable
//     ^--none left----'   ^-----------a member joins, changes or leaves---'-------------------'
//
// The group is written when it becomes Empty or Stable, and no member learns its assignment before that has
// committed. Waiting members are answered at the end of the turn, never in the middle of a change.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/settings.h"
#include "coordinator/group/group.h"
#include "protocol/messages/describe_groups_response.h"
#include "protocol/messages/group_metadata_value.h"

namespace skidway::coordinator {

StateRecord classic_group_record(const std::string& group_id, const protocol::GroupMetadataValue& value);

class ClassicGroup final : public Group {
 public:
  using Protocols = std::vector<protocol::JoinGroupRequest::JoinGroupRequestProtocol>;

  ClassicGroup(Shard& shard, const config::Settings& settings, std::string id);

  // On a new group. Every member gets a fresh session. Members without a leader rebalance.
  void restore(const protocol::GroupMetadataValue& stored);
  protocol::GroupMetadataValue snapshot() const;
  const Protocols& protocols_of(const std::string& member_id) const {
    return members_.at(member_id).protocols;
  }
  void refuse_waiting_members(ErrorCode error);

  void join(const protocol::JoinGroupRequest& request, const Caller& caller, JoinReply reply) override;
  void sync(const protocol::SyncGroupRequest& request, SyncReply reply) override;
  ErrorCode heartbeat(MemberClaim claim) override;
  ErrorCode leave(const protocol::LeaveGroupRequest::MemberIdentity& identity) override;
  // An admitted commit counts as a heartbeat.
  ErrorCode admit_commit(const protocol::OffsetCommitRequest& request, int16_t version) override;

  int32_t generation() const { return generation_; }
  bool empty() const override { return members_.empty(); }
  bool stable() const { return state_ == State::stable; }
  // Nobody is in it, or about to be.
  bool idle() const override { return members_.empty() && invited_.empty(); }
  Retention retention() const override;
  std::vector<StateRecord> tombstones() const override;
  protocol::ListGroupsResponse::ListedGroup listing() const override;
  protocol::DescribeGroupsResponse::DescribedGroup describe() const;

 private:
  enum class State : uint8_t { empty, preparing_rebalance, completing_rebalance, stable };

  struct Member {
    explicit Member(runtime::Loop& loop) : session(loop) {}
    Bytes metadata_for(const std::optional<std::string>& protocol) const;

    std::string id;
    std::optional<std::string> instance_id;
    std::string client_id;
    std::string client_host;
    Millis rebalance_timeout{};
    Millis session_timeout{};
    Protocols protocols;
    Bytes assignment;
    JoinReply joining;
    SyncReply syncing;
    bool is_new = false;
    bool owes_sync = false;
    runtime::Timer session;
  };

  // Joining: classic_group_join.cc.
  bool has_room_for(const std::string& member_id) const;
  bool can_agree_with(const protocol::JoinGroupRequest& request) const;
  void join_unknown(const protocol::JoinGroupRequest& request, const Caller& caller, JoinReply reply);
  void admit(std::string member_id, const protocol::JoinGroupRequest& request, const Caller& caller,
             JoinReply reply);
  void rejoin(Member& member, const protocol::JoinGroupRequest& request, JoinReply reply);
  void replace_static(Member& member, std::string new_id, const protocol::JoinGroupRequest& request,
                      const Caller& caller, JoinReply reply);
  void await_join(Member& member, const protocol::JoinGroupRequest& request, JoinReply reply);
  void rebalance(std::string_view reason);
  void wait_for_more_members(Millis delay, Millis remaining);
  void complete_join_if_all_joined();
  void complete_join();
  bool elect_joined_leader();
  std::string select_protocol() const;
  protocol::JoinGroupResponse joined_response(const Member& member) const;

  void assign(const protocol::SyncGroupRequest& request);
  void expel_unsynced_members();
  ErrorCode store();
  std::string state_name() const;

  // An operator, or a member that restarts, names a static member by its instance id alone.
  std::string named_by(const std::string& member_id, const std::optional<std::string>& instance_id) const;
  Result<Member*, ErrorCode> find(const std::string& member_id,
                                  const std::optional<std::string>& instance_id);
  Result<Member*, ErrorCode> find_current(MemberClaim claim);
  Member& add(std::string member_id, std::optional<std::string> instance_id);
  void set_protocols(Member& member, const Protocols& protocols);
  void remove(Member& member);
  void expel(Member& member, std::string_view why);
  void renew_session(Member& member);
  Millis longest_rebalance_timeout() const;
  void answer(JoinReply reply, protocol::JoinGroupResponse response);
  void answer_join(Member& member, protocol::JoinGroupResponse response);
  void answer_sync(Member& member, ErrorCode error);

  Shard& shard_;
  runtime::Loop& loop_;
  const config::Settings& settings_;
  std::string id_;

  State state_ = State::empty;
  int32_t generation_ = 0;
  std::optional<int64_t> empty_since_ms_;
  std::string protocol_type_;
  std::optional<std::string> protocol_;
  std::string leader_;
  std::map<std::string, Member> members_;
  std::map<std::string, Member*> static_members_;
  // Ids that have been handed out and have yet to join, each until its session would end.
  std::map<std::string, runtime::Timer> invited_;
  std::map<std::string, size_t> supporters_;
  size_t members_joining_ = 0;

  // The first rebalance waits for as long as members keep coming.
  bool gathering_first_members_ = false;
  bool member_came_ = false;
  // Ends the wait for joins, or for syncs.
  runtime::Timer phase_;
  runtime::Lifetime lifetime_;
};

}  // namespace skidway::coordinator
