// What a group does under either protocol. Both take classic members, so that a group can change its protocol
// one member at a time.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "coordinator/group/caller.h"
#include "coordinator/shard.h"
#include "protocol/messages/join_group_request.h"
#include "protocol/messages/leave_group_request.h"
#include "protocol/messages/list_groups_response.h"
#include "protocol/messages/offset_commit_request.h"
#include "protocol/messages/sync_group_request.h"

namespace skidway::coordinator {

constexpr int16_t first_join_version_with_invitation = 4;

// How a request says who it is from.
struct MemberClaim {
  const std::string& member_id;
  const std::optional<std::string>& instance_id;
  int32_t generation = -1;
};

// For the log.
inline std::string departure(const protocol::LeaveGroupRequest::MemberIdentity& identity) {
  const std::string reason = identity.reason.value_or("");
  return reason.empty() ? "left" : fmt::format("left ({:.255})", reason);
}

// Which offsets a group's members still need. As it stands, none.
struct Retention {
  bool reads(const std::string& topic) const { return !subscribed || subscribed->contains(topic); }
  bool keeps(const std::string& topic) const { return rebalancing || reads(topic); }

  // The members speak a protocol that the broker does not parse.
  bool opaque = false;
  bool rebalancing = false;
  // Nothing if that cannot be known.
  std::optional<std::set<std::string>> subscribed = std::set<std::string>();
  // Without it, an offset ages from its commit.
  std::optional<int64_t> empty_since_ms;
};

class Group {
 public:
  using JoinReply = runtime::Callback<protocol::JoinGroupResponse>;
  using SyncReply = runtime::Callback<protocol::SyncGroupResponse>;

  virtual ~Group() = default;

  virtual void join(const protocol::JoinGroupRequest& request, const Caller& caller, JoinReply reply) = 0;
  virtual void sync(const protocol::SyncGroupRequest& request, SyncReply reply) = 0;
  virtual ErrorCode heartbeat(MemberClaim claim) = 0;
  virtual ErrorCode leave(const protocol::LeaveGroupRequest::MemberIdentity& identity) = 0;
  // Whether the sender may commit these offsets now.
  virtual ErrorCode admit_commit(const protocol::OffsetCommitRequest& request, int16_t version) = 0;

  virtual bool empty() const = 0;
  // Empty, and expecting nobody.
  virtual bool idle() const { return empty(); }
  virtual Retention retention() const = 0;
  // The records that delete it, offsets aside.
  virtual std::vector<StateRecord> tombstones() const = 0;
  virtual protocol::ListGroupsResponse::ListedGroup listing() const = 0;
};

}  // namespace skidway::coordinator
