// A group under the consumer protocol (KIP-848), in which the coordinator computes the assignment.
//
// A change of members, subscriptions or topics raises the group's epoch. An assignor then gives each member a
// target, and each member approaches it at its own heartbeats (reconciliation.h). There is no barrier.
//
// State changes first and is written at once, so nothing is changed unless the shard is writable. No member
// hears of a change before it has committed. A heartbeat touches only its own member.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "config/settings.h"
#include "coordinator/group/consumer_state.h"
#include "coordinator/group/group.h"
#include "coordinator/group/topics.h"
#include "protocol/messages/consumer_group_describe_response.h"
#include "protocol/messages/consumer_group_heartbeat_request.h"
#include "protocol/messages/consumer_protocol_subscription.h"
#include "protocol/messages/group_metadata_value.h"

namespace skidway::coordinator {

struct Refusal {
  ErrorCode code = ErrorCode::none;
  std::optional<std::string> message;
};

template <class... Args>
std::unexpected<Refusal> refuse(ErrorCode code, fmt::format_string<Args...> message, Args&&... args) {
  return std::unexpected(Refusal{code, fmt::format(message, std::forward<Args>(args)...)});
}

Profile classic_profile(const protocol::JoinGroupRequest& request, const Caller& caller,
                        const protocol::ConsumerProtocolSubscription& subscription);

class ConsumerGroup final : public Group {
 public:
  using Request = protocol::ConsumerGroupHeartbeatRequest;
  using Response = protocol::ConsumerGroupHeartbeatResponse;

  // What can be said of a request without its group.
  static Result<void, Refusal> check(const Request& request, int16_t version,
                                     const config::Settings& settings);
  // Whether a member that joins so could be stored.
  static Result<void, Refusal> check_newcomer(const Request& request, const Caller& caller,
                                              const Shard& shard);

  // Every member gets a fresh session. `downgrade` is called, in the middle of the group's work, whenever
  // only classic members are left and the policy lets it become a classic group.
  ConsumerGroup(Shard& shard, const config::Settings& settings, const Topics& topics, std::string id,
                ConsumerState state, runtime::Job downgrade);

  // A request with epoch 0 has passed `check_newcomer`.
  void heartbeat(const Request& request, const Caller& caller, runtime::Callback<Response> reply);
  ErrorCode admit_commit(const protocol::OffsetCommitRequest& request, int16_t version) override;
  ErrorCode admit_fetch(const std::optional<std::string>& member_id, int32_t epoch) const;

  // For classic members: consumer_group_classic.cc.
  void join(const protocol::JoinGroupRequest& request, const Caller& caller, JoinReply reply) override;
  void sync(const protocol::SyncGroupRequest& request, SyncReply reply) override;
  ErrorCode heartbeat(MemberClaim claim) override;
  ErrorCode leave(const protocol::LeaveGroupRequest::MemberIdentity& identity) override;
  bool wants_downgrade() const;
  protocol::GroupMetadataValue as_classic() const;
  // The classic group cannot be stored, so this one goes on.
  void stay();

  bool empty() const override { return members_.empty(); }
  Retention retention() const override;
  std::vector<StateRecord> tombstones() const override;
  protocol::ListGroupsResponse::ListedGroup listing() const override;
  protocol::ConsumerGroupDescribeResponse::DescribedGroup describe() const;

 private:
  // Topic names, and a regular expression or "".
  using Subscription = std::pair<std::vector<std::string>, std::string>;

  struct Member : MemberState {
    explicit Member(runtime::Loop& loop) : session(loop), deadline(loop) {}

    std::string id;
    runtime::Timer session;
    // For what it has been told to do: to revoke, or as a classic member to join or sync.
    runtime::Timer deadline;
  };
  struct Pattern {
    size_t subscriptions = 0;
    std::optional<Matches> matches;
  };
  // Who the assignor's members were. A static one may have another id by the time that it is done.
  using Roster = std::vector<std::pair<std::string, std::optional<std::string>>>;

  static Subscription subscription_of(const Profile& profile);
  static Profile updated(Profile profile, const Request& request, const Caller& caller);
  static Result<void, Refusal> check_size(const std::string& group_id, const std::string& member_id,
                                          const Profile& profile, const Shard& shard);

  Result<Response, Refusal> answer(const Request& request, const Caller& caller);
  Result<Response, Refusal> answer_leave(const Request& request);
  Result<Member*, Refusal> find_at_epoch(const Request& request, const std::optional<Partitions>& owned);
  Result<Member*, Refusal> enter(const std::string& member_id, Profile profile);
  Result<Member*, Refusal> find(const std::string& member_id, const std::optional<std::string>& instance_id);
  Result<void, Refusal> check_writable() const;
  Result<void, Refusal> update(Member& member, Profile profile);
  // Returns whether its partitions changed.
  bool advance(Member& member, const std::optional<Partitions>& owned);

  Member& add(const std::string& member_id, MemberState state);
  MemberState remove(Member& member);
  void count_in(const Profile& profile);
  void count_out(const Profile& profile);
  void set_progress(Member& member, Progress progress);
  void expel(Member& member, std::string_view why);
  void expel_after(Member& member, runtime::Timer& timer, Duration delay, std::string_view failing);
  void renew_session(Member& member);
  void set_deadline(Member& member, std::string_view failing);
  void write();
  template <class Answer>
  void reply_when_committed(runtime::Callback<Answer> reply, Answer answer);
  const config::GroupSettings& own_settings();
  bool stable() const;
  std::string state_name() const;

  // Targets: consumer_group_targets.cc.
  void raise_epoch(std::string_view reason);
  // Returns whether the hash of its topics has changed.
  bool rehash();
  // Notices what has become of the topics, and sees to new targets if they are due.
  void settle();
  void match_patterns();
  void accept_matches(std::map<std::string, std::vector<std::string>> found, int64_t version);
  std::set<std::string> topics_of(const Subscription& subscription) const;
  std::set<std::string> subscribed_topics() const;
  std::string assignor() const;
  void plan();
  void plan_after(Duration delay);
  std::pair<AssignorInput, Roster> assignor_input() const;
  void install(const Roster& roster, std::vector<Partitions> shares, int32_t epoch);

  Result<Member*, ErrorCode> find_classic(MemberClaim claim);
  Result<protocol::JoinGroupResponse, Refusal> answer_join(const protocol::JoinGroupRequest& request,
                                                           const Caller& caller);
  bool can_agree_with(const protocol::JoinGroupRequest& request) const;
  // When all members are classic.
  std::optional<std::string> shared_protocol() const;

  Shard& shard_;
  runtime::Loop& loop_;
  const config::Settings& settings_;
  const Topics& topics_;
  std::string id_;
  runtime::Job downgrade_;

  GroupEpochs epochs_;
  std::map<std::string, Member> members_;
  std::map<std::string, Member*> static_members_;
  // Assigned to a member, or being revoked from it.
  std::set<PartitionId> held_;
  // With the number of members that have each.
  std::map<Subscription, size_t> subscriptions_;
  std::map<std::string, size_t> classic_protocols_;
  size_t classic_members_ = 0;
  std::map<std::string, Pattern> patterns_;
  // Whose ACLs say which topics the expressions may match. Nothing is matched without one, if there are ACLs.
  std::optional<Caller> subscriber_;

  ConsumerRecords unwritten_;
  uint64_t newest_batch_ = 0;

  // The versions of `Topics` that the hash, the matches and `own_settings_` are of.
  std::optional<int64_t> hashed_layout_;
  std::optional<int64_t> matched_layout_;
  std::optional<int64_t> settings_offset_;
  config::GroupSettings own_settings_;
  bool matching_ = false;
  bool assigning_ = false;
  bool stays_ = false;
  // The log has a line about the rebalance that the next assignment will answer.
  bool announced_ = false;
  std::optional<Instant> assigned_at_;
  runtime::Timer next_plan_;
  runtime::Lifetime lifetime_;
};

// Other groups' writes are not waited for.
template <class Answer>
void ConsumerGroup::reply_when_committed(runtime::Callback<Answer> reply, Answer answer) {
  write();
  if (shard_.has_committed(newest_batch_)) return reply(std::move(answer));
  shard_.after_commit([reply = std::move(reply), answer = std::move(answer)](ErrorCode error) mutable {
    reply(error == ErrorCode::none ? std::move(answer) : Answer{.error_code = error});
  });
}

}  // namespace skidway::coordinator
