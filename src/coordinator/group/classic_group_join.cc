// The first half of a rebalance: who is in the next generation, who leads it, and under which protocol.
#include <algorithm>

#include "coordinator/group/classic_group.h"

namespace skidway::coordinator {
namespace {

using protocol::JoinGroupRequest;
using protocol::JoinGroupResponse;

constexpr int16_t first_version_with_skip_assignment = 9;

std::string new_member_id(std::string_view prefix, Uuid unique) {
  constexpr size_t longest_prefix = protocol::longest_string - 37;
  return fmt::format("{}-{:08x}-{:04x}-{:04x}-{:04x}-{:012x}", prefix.substr(0, longest_prefix),
                     unique.high >> 32, (unique.high >> 16) & 0xFFFF, unique.high & 0xFFFF, unique.low >> 48,
                     unique.low & 0xFFFF'FFFF'FFFF);
}

std::string join_reason(std::string_view member_id, std::string_view event, const JoinGroupRequest& request) {
  if (request.reason.value_or("").empty()) return fmt::format("member {} {}", member_id, event);
  return fmt::format("member {} {} ({:.255})", member_id, event, *request.reason);
}

}  // namespace

void ClassicGroup::join(const JoinGroupRequest& request, const Caller& caller, JoinReply reply) {
  if (!has_room_for(named_by(request.member_id, request.group_instance_id))) {
    answer(std::move(reply), {.error_code = ErrorCode::group_max_size_reached});
    invited_.erase(request.member_id);
    if (const auto member = find(request.member_id, std::nullopt)) remove(**member);
    return complete_join_if_all_joined();
  }
  if (!can_agree_with(request)) {
    return answer(std::move(reply),
                  {.error_code = ErrorCode::inconsistent_group_protocol, .member_id = request.member_id});
  }
  if (request.member_id.empty()) return join_unknown(request, caller, std::move(reply));
  if (!request.group_instance_id && invited_.erase(request.member_id) != 0) {
    return admit(request.member_id, request, caller, std::move(reply));
  }
  const auto member = find(request.member_id, request.group_instance_id);
  if (!member)
    return answer(std::move(reply), {.error_code = member.error(), .member_id = request.member_id});
  rejoin(**member, request, std::move(reply));
}

bool ClassicGroup::has_room_for(const std::string& member_id) const {
  const auto member = members_.find(member_id);
  // In a rebalance the places go to those who come first, so that a group that is too large can shrink.
  if (state_ == State::preparing_rebalance) {
    return (member != members_.end() && member->second.joining) ||
           std::cmp_less(members_joining_, settings_.group_max_size);
  }
  return member != members_.end() || std::cmp_less(members_.size(), settings_.group_max_size);
}

bool ClassicGroup::can_agree_with(const JoinGroupRequest& request) const {
  if (members_.empty()) return !request.protocol_type.empty() && !request.protocols.empty();
  return request.protocol_type == protocol_type_ &&
         std::ranges::any_of(request.protocols, [&](const auto& offered) {
           const auto supporters = supporters_.find(offered.name);
           return supporters != supporters_.end() && supporters->second == members_.size();
         });
}

void ClassicGroup::join_unknown(const JoinGroupRequest& request, const Caller& caller, JoinReply reply) {
  std::string id = new_member_id(request.group_instance_id.value_or(caller.client_id), loop_.random().uuid());
  if (request.group_instance_id) {
    const auto former = static_members_.find(*request.group_instance_id);
    if (former != static_members_.end()) {
      return replace_static(*former->second, std::move(id), request, caller, std::move(reply));
    }
  } else if (caller.version >= first_join_version_with_invitation) {
    // Joining again with the id shows that the client has it, so that its retries add no members.
    invited_.try_emplace(id, loop_).first->second.start(Millis(request.session_timeout_ms), [this, id] {
      invited_.erase(id);
      complete_join_if_all_joined();
    });
    return answer(std::move(reply), {.error_code = ErrorCode::member_id_required, .member_id = id});
  }
  admit(std::move(id), request, caller, std::move(reply));
}

void ClassicGroup::admit(std::string member_id, const JoinGroupRequest& request, const Caller& caller,
                         JoinReply reply) {
  protocol_type_ = request.protocol_type;
  Member& member = add(std::move(member_id), request.group_instance_id);
  member.client_id = caller.client_id;
  member.client_host = caller.host;
  member.is_new = member_came_ = true;
  await_join(member, request, std::move(reply));
  rebalance(join_reason(member.id, "joined", request));
}

void ClassicGroup::rejoin(Member& member, const JoinGroupRequest& request, JoinReply reply) {
  const bool unchanged = std::ranges::equal(
      member.protocols, request.protocols,
      [](const auto& a, const auto& b) { return a.name == b.name && a.metadata == b.metadata; });
  // It has missed the answer to its last join. A stable group's leader, though, joins to ask for a rebalance.
  if (unchanged &&
      (state_ == State::completing_rebalance || (state_ == State::stable && member.id != leader_))) {
    renew_session(member);
    return answer(std::move(reply), joined_response(member));
  }
  await_join(member, request, std::move(reply));
  rebalance(join_reason(member.id, unchanged ? "joined again" : "changed its subscription", request));
}

// A static member that restarts takes over its former self's assignment, without a rebalance if it can.
void ClassicGroup::replace_static(Member& member, std::string new_id, const JoinGroupRequest& request,
                                  const Caller& caller, JoinReply reply) {
  // It can try again. A rebalance would stop all the others, and could not be stored either.
  if (const ErrorCode error = shard_.writable(); stable() && error != ErrorCode::none)
    return answer(std::move(reply), {.error_code = error});
  answer_join(member, {.error_code = ErrorCode::fenced_instance_id, .member_id = member.id});
  answer_sync(member, ErrorCode::fenced_instance_id);
  const std::string former_leader = leader_;
  if (leader_ == member.id) leader_ = new_id;
  auto entry = members_.extract(member.id);
  entry.key() = member.id = std::move(new_id);
  members_.insert(std::move(entry));
  member.client_id = caller.client_id;
  member.client_host = caller.host;
  await_join(member, request, std::move(reply));

  if (state_ != State::stable || select_protocol() != protocol_ || store() != ErrorCode::none) {
    return rebalance(join_reason(member.id, "replaced a static member", request));
  }
  JoinGroupResponse response = joined_response(member);
  if (caller.version >= first_version_with_skip_assignment) {
    response.skip_assignment = member.id == leader_;
  } else {
    // An older client that saw itself as the leader would compute an assignment that nobody gets.
    response.leader = former_leader;
    response.members.clear();
  }
  shard_.after_commit(lifetime_.guard([this, response = std::move(response)](ErrorCode error) {
    const auto member = find_current({response.member_id, std::nullopt, response.generation_id});
    if (member && error == ErrorCode::none && state_ == State::stable) answer_join(**member, response);
  }));
}

void ClassicGroup::await_join(Member& member, const JoinGroupRequest& request, JoinReply reply) {
  answer_join(member, {.error_code = ErrorCode::rebalance_in_progress, .member_id = member.id});
  member.joining = std::move(reply);
  ++members_joining_;
  member.session_timeout = Millis(request.session_timeout_ms);
  member.rebalance_timeout =
      request.rebalance_timeout_ms < 0 ? member.session_timeout : Millis(request.rebalance_timeout_ms);
  set_protocols(member, request.protocols);
  renew_session(member);
}

void ClassicGroup::rebalance(std::string_view reason) {
  const State before = std::exchange(state_, State::preparing_rebalance);
  if (before == State::preparing_rebalance) return complete_join_if_all_joined();
  loop_.logger("group").info("Group {} rebalances after generation {}, because {}", id_, generation_, reason);
  for (auto& [id, member] : members_) answer_sync(member, ErrorCode::rebalance_in_progress);

  const Millis timeout = longest_rebalance_timeout();
  const Millis delay = std::min(settings_.group_initial_rebalance_delay, timeout);
  if (before == State::empty && delay > 0ms) return wait_for_more_members(delay, timeout - delay);
  phase_.start(timeout, [this] { complete_join(); });
  complete_join_if_all_joined();
}

void ClassicGroup::wait_for_more_members(Millis delay, Millis remaining) {
  gathering_first_members_ = true;
  member_came_ = false;
  phase_.start(delay, [this, remaining] {
    if (!member_came_ || remaining == 0ms) return complete_join();
    const Millis next = std::min(settings_.group_initial_rebalance_delay, remaining);
    wait_for_more_members(next, remaining - next);
  });
}

void ClassicGroup::complete_join_if_all_joined() {
  if (state_ == State::preparing_rebalance && !gathering_first_members_ &&
      members_joining_ == members_.size() && invited_.empty()) {
    complete_join();
  }
}

void ClassicGroup::complete_join() {
  gathering_first_members_ = false;
  // Static members keep their place until their session ends.
  for (auto next = members_.begin(); next != members_.end();) {
    Member& member = (next++)->second;
    if (member.joining || member.instance_id) continue;
    loop_.logger("group").info("Group {} drops member {}, which did not join again in time", id_, member.id);
    remove(member);
  }
  if (!members_.empty() && !elect_joined_leader()) {
    return phase_.start(std::max<Millis>(longest_rebalance_timeout(), 1s), [this] { complete_join(); });
  }
  ++generation_;
  if (members_.empty()) {
    state_ = State::empty;
    empty_since_ms_ = loop_.wall_time_ms();
    protocol_.reset();
    phase_.cancel();
    // Should this fail, the next coordinator finds members whose sessions then end.
    std::ignore = store();
    return;
  }
  state_ = State::completing_rebalance;
  protocol_ = select_protocol();
  for (auto& [id, member] : members_) {
    member.is_new = false;
    member.owes_sync = true;
    member.assignment = {};
    if (member.joining) renew_session(member);
    answer_join(member, joined_response(member));
  }
  phase_.start(longest_rebalance_timeout(), [this] { expel_unsynced_members(); });
}

bool ClassicGroup::elect_joined_leader() {
  const auto joined = [](const auto& entry) { return entry.second.joining != nullptr; };
  auto leader = members_.find(leader_);
  if (leader == members_.end() || !joined(*leader)) leader = std::ranges::find_if(members_, joined);
  if (leader == members_.end()) return false;
  leader_ = leader->first;
  return true;
}

// Each member votes for the first of its protocols that all support.
std::string ClassicGroup::select_protocol() const {
  std::map<std::string_view, size_t> votes;
  for (const auto& [id, member] : members_) {
    const auto choice = std::ranges::find_if(member.protocols, [&](const auto& offered) {
      return supporters_.at(offered.name) == members_.size();
    });
    SKIDWAY_CHECK(choice != member.protocols.end(), "the members of a group share a protocol");
    ++votes[choice->name];
  }
  return std::string(
      std::ranges::max_element(votes, {}, [](const auto& entry) { return entry.second; })->first);
}

JoinGroupResponse ClassicGroup::joined_response(const Member& member) const {
  JoinGroupResponse response{.generation_id = generation_,
                             .protocol_type = protocol_type_,
                             .protocol_name = protocol_,
                             .leader = leader_,
                             .member_id = member.id};
  if (member.id != leader_) return response;
  for (const auto& [id, other] : members_) {
    response.members.push_back({id, other.instance_id, other.metadata_for(protocol_)});
  }
  return response;
}

}  // namespace skidway::coordinator
