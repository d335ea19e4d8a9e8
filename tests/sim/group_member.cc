#include "sim/group_member.h"

#include "coordinator/group/embedded_protocol.h"
#include "protocol/messages/consumer_group_heartbeat_request.h"
#include "protocol/messages/find_coordinator_request.h"
#include "protocol/messages/heartbeat_request.h"
#include "protocol/messages/join_group_request.h"
#include "protocol/messages/leave_group_request.h"
#include "protocol/messages/offset_commit_request.h"
#include "protocol/messages/offset_fetch_request.h"
#include "protocol/messages/sync_group_request.h"

namespace skidway::sim {
namespace {

using protocol::ErrorCode;
using runtime::Task;

constexpr auto timeout_ms = static_cast<int32_t>(group_session.count());

protocol::SyncGroupRequest deal_out(const protocol::JoinGroupResponse& joined) {
  protocol::SyncGroupRequest sync{.generation_id = joined.generation_id, .member_id = joined.member_id};
  const auto count = static_cast<int32_t>(joined.members.size());
  for (int32_t member = 0; member < count; ++member) {
    protocol::ConsumerProtocolAssignment share{.assigned_partitions = {{.topic = payments_topic}}};
    for (int32_t index = member; index < group_partitions; index += count)
      share.assigned_partitions[0].partitions.push_back(index);
    sync.assignments.push_back({joined.members[member].member_id, coordinator::encode_value(share, 0)});
  }
  return sync;
}

}  // namespace

template <class Request>
Task<rpc::Client::Answer<Request>> GroupMember::ask(Request request) {
  const protocol::FindCoordinatorRequest where{.coordinator_keys = {group_.id}};
  while (!coordinator_) {
    const auto found = co_await route_.ask_around(where);
    if (!found || found->coordinators.at(0).error_code != ErrorCode::none) continue;
    coordinator_ = std::make_unique<rpc::Client>(loop_, Endpoint{found->coordinators[0].host, port_}, "sim");
  }
  auto answer = co_await coordinator_->call(std::move(request), group_session + 1s);
  if (!answer) coordinator_.reset();
  co_return answer;
}

bool GroupMember::note_error(ErrorCode error) {
  if (error == ErrorCode::not_coordinator || error == ErrorCode::coordinator_not_available)
    coordinator_.reset();
  return error == ErrorCode::none;
}

Task<> GroupMember::run() {
  const Route::TopicMetadata topic = co_await route_.describe();
  topic_id_ = topic.topic_id;
  runtime::Random& random = loop_.random();
  while (true) {
    const bool classic = group_.protocol == SimulatedGroup::Protocol::either
                             ? !random.one_in(3)
                             : group_.protocol == SimulatedGroup::Protocol::classic;
    by_pattern_ = random.one_in(3);
    id_.clear();
    for (const Instant end = loop_.now() + random.between(1s, 30s); loop_.now() < end;) {
      Task<> beat = classic ? beat_as_classic() : beat_as_consumer();
      co_await beat;
      const Duration pause = random.one_in(100) ? 2 * group_session : 400ms;
      co_await runtime::sleep(loop_, random.between(0ms, pause));
      for (auto& [partition, tenure] : tenures_) co_await check_and_commit(&tenure);
      if (former_.empty() || !random.one_in(2)) continue;
      Tenure& lost = former_[former_.size() - 1 - random.below(std::min<size_t>(former_.size(), 6))];
      if (group_.ledger.superseded(lost)) co_await commit(&lost);
    }
    lose_all();
    if (!random.one_in(4)) co_await leave(classic);
  }
}

void GroupMember::own(const std::vector<int32_t>& partitions, int32_t epoch) {
  std::map<int32_t, Tenure> kept;
  for (const int32_t partition : partitions) {
    if (!kept.insert(tenures_.extract(partition)).inserted) kept[partition] = {id_, epoch, partition};
    kept[partition].epoch = epoch;
    // A group that changes its protocol while it is empty counts from the start again.
    if (group_.protocol != SimulatedGroup::Protocol::either)
      group_.ledger.note_owner(partition, epoch, instance_id_.value_or(id_));
  }
  for (auto& [partition, tenure] : std::exchange(tenures_, std::move(kept)))
    former_.push_back(std::move(tenure));
  epoch_ = epoch;
}

void GroupMember::lose_all() { own({}, 0); }

Task<> GroupMember::beat_as_consumer() {
  if (id_.empty()) id_ = loop_.random().uuid().to_string();
  protocol::ConsumerGroupHeartbeatRequest request{group_.id, id_, epoch_, instance_id_};
  request.rebalance_timeout_ms = timeout_ms;
  request.subscribed_topic_names.emplace(by_pattern_ ? 0 : 1, payments_topic);
  request.subscribed_topic_regex = by_pattern_ ? "pay.*" : "";
  request.topic_partitions.emplace();
  for (const auto& [partition, tenure] : tenures_)
    request.topic_partitions->push_back({topic_id_, {partition}});
  const auto answer = co_await ask(std::move(request));
  if (!answer) co_return;
  const ErrorCode error = answer->error_code;
  if (note_error(error)) {
    const auto& topics = answer->assignment.value().topic_partitions;
    own(topics.empty() ? std::vector<int32_t>() : topics[0].partitions, answer->member_epoch);
  } else if (error == ErrorCode::fenced_member_epoch) {
    lose_all();
  } else if (error == ErrorCode::unknown_member_id || error == ErrorCode::group_id_not_found ||
             error == ErrorCode::fenced_instance_id) {
    lose_all();
    id_.clear();
  }
}

Task<> GroupMember::beat_as_classic() {
  if (epoch_ == 0) co_return co_await join_and_sync();
  const protocol::HeartbeatRequest request{group_.id, epoch_, id_, instance_id_};
  const auto answer = co_await ask(request);
  if (answer && !note_error(answer->error_code) && coordinator_) lose_all();
}

Task<> GroupMember::join_and_sync() {
  const protocol::ConsumerProtocolSubscription subscription{.topics = {payments_topic}};
  protocol::JoinGroupRequest join{group_.id, timeout_ms, timeout_ms, id_, instance_id_, "consumer"};
  join.protocols.push_back({"deal", coordinator::encode_value(subscription, 1)});
  const auto joined = co_await ask(std::move(join));
  if (!joined) co_return;
  const ErrorCode error = joined->error_code;
  if (error == ErrorCode::unknown_member_id || error == ErrorCode::fenced_instance_id) id_.clear();
  if (error == ErrorCode::none || error == ErrorCode::member_id_required) id_ = joined->member_id;
  if (!note_error(error)) co_return;

  protocol::SyncGroupRequest sync = deal_out(*joined);
  sync.group_id = group_.id;
  sync.group_instance_id = instance_id_;
  const auto synced = co_await ask(std::move(sync));
  if (!synced || !note_error(synced->error_code)) co_return;
  // A member that the leader did not know of gets no bytes at all.
  const auto share = coordinator::decode_value<protocol::ConsumerProtocolAssignment>(synced->assignment);
  const bool none = !share || share->assigned_partitions.empty();
  own(none ? std::vector<int32_t>() : share->assigned_partitions[0].partitions, joined->generation_id);
}

Task<> GroupMember::leave(bool classic) {
  const protocol::LeaveGroupRequest farewell{.group_id = group_.id, .members = {{.member_id = id_}}};
  const protocol::ConsumerGroupHeartbeatRequest last_beat{group_.id, id_, instance_id_ ? -2 : -1,
                                                          instance_id_};
  if (!classic) {
    std::ignore = co_await ask(last_beat);
  } else if (!instance_id_) {
    std::ignore = co_await ask(farewell);
  }
}

Task<> GroupMember::check_and_commit(Tenure* tenure) {
  const int32_t partition = tenure->partition;
  const int64_t began = group_.ledger.tick();
  const int64_t newest = group_.ledger.newest(partition);
  protocol::OffsetFetchRequest request;
  request.groups.push_back({.group_id = group_.id});
  request.groups[0].topics->push_back({.topic_id = topic_id_, .partition_indexes = {partition}});
  const auto answer = co_await ask(std::move(request));
  if (!answer || !note_error(answer->groups.at(0).error_code)) co_return;
  const Offset shown = answer->groups[0].topics.at(0).partitions.at(0).committed_offset;
  if (group_.ledger.overwritten(partition, shown.value, newest)) co_return coordinator_.reset();
  group_.ledger.confirmed[partition] = began;
  co_await commit(tenure);
}

Task<> GroupMember::commit(Tenure* tenure) {
  GroupLedger& ledger = group_.ledger;
  const bool superseded = ledger.superseded(*tenure);
  const int64_t offset = ledger.tick();
  protocol::OffsetCommitRequest request{group_.id, tenure->epoch, tenure->member_id, instance_id_};
  request.topics.push_back({.topic_id = topic_id_});
  request.topics[0].partitions.push_back({tenure->partition, Offset(offset)});
  const auto answer = co_await ask(std::move(request));
  if (!answer) co_return;
  if (!note_error(answer->topics.at(0).partitions.at(0).error_code)) {
    ledger.refused_former_owners += superseded && coordinator_ ? 1 : 0;
    co_return;
  }
  EXPECT_FALSE(superseded) << "group " << group_.id << " let " << tenure->member_id
                           << " commit for partition " << tenure->partition << " in epoch " << tenure->epoch
                           << ", after its successor";
  ledger.note_acknowledged(*tenure, offset);
}

}  // namespace skidway::sim
