#include "group.h"

#include <algorithm>
#include <cstdlib>

#include "coordinator/group/records.h"
#include "protocol/messages/consumer_group_heartbeat_request.h"
#include "protocol/messages/consumer_protocol_assignment.h"
#include "protocol/messages/consumer_protocol_subscription.h"
#include "protocol/messages/find_coordinator_request.h"
#include "protocol/messages/heartbeat_request.h"
#include "protocol/messages/join_group_request.h"
#include "protocol/messages/leave_group_request.h"
#include "protocol/messages/offset_commit_request.h"
#include "protocol/messages/offset_fetch_request.h"
#include "protocol/messages/sync_group_request.h"

namespace skidway::bench {
namespace {

using protocol::ErrorCode;

constexpr int32_t patience_ms = 120'000;
constexpr int16_t embedded_version = 3;

[[noreturn]] void give_up(std::string_view why) {
  fmt::print(stderr, "bench_groups: {}\n", why);
  std::_Exit(1);
}

void expect(ErrorCode error, std::string_view to, ErrorCode wanted = ErrorCode::none) {
  if (error != wanted) give_up(fmt::format("{} was answered with {}", to, error));
}

template <class Request>
Task<typename Request::Response> ask(rpc::Client& client, Request request) {
  auto response = co_await client.call(std::move(request), Millis(patience_ms));
  if (!response) give_up(response.error().message);
  co_return std::move(*response);
}

protocol::JoinGroupRequest join_request(const std::string& group, const std::string& member,
                                        const std::string& topic) {
  const protocol::ConsumerProtocolSubscription subscription{.topics = {topic}};
  return {.group_id = group,
          .session_timeout_ms = patience_ms,
          .rebalance_timeout_ms = patience_ms,
          .member_id = member,
          .protocol_type = "consumer",
          .protocols = {{"roundrobin", coordinator::encode_value(subscription, embedded_version)}}};
}

// Only the leader is told of the members, so only it makes a plan.
protocol::SyncGroupRequest sync_request(const std::string& group, const protocol::JoinGroupResponse& joined,
                                        const cli::Topic& topic) {
  protocol::SyncGroupRequest request{.group_id = group,
                                     .generation_id = joined.generation_id,
                                     .member_id = joined.member_id,
                                     .protocol_type = joined.protocol_type,
                                     .protocol_name = joined.protocol_name};
  for (size_t member = 0; member < joined.members.size(); ++member) {
    protocol::ConsumerProtocolAssignment share{.assigned_partitions = {{.topic = topic.name.value_or("")}}};
    for (size_t index = member; index < topic.partitions.size(); index += joined.members.size())
      share.assigned_partitions[0].partitions.push_back(static_cast<int32_t>(index));
    request.assignments.push_back(
        {joined.members[member].member_id, coordinator::encode_value(share, embedded_version)});
  }
  return request;
}

protocol::OffsetFetchRequest fetch_request(const std::string& group) {
  return {.groups = {{.group_id = group, .topics = std::nullopt}}};
}

}  // namespace

Task<Endpoint> Group::find_coordinator() {
  const protocol::FindCoordinatorRequest lookup{.coordinator_keys = {id_}};
  const protocol::OffsetFetchRequest probe = fetch_request(id_);
  for (const Instant end = brokers_.loop().now() + Millis(patience_ms); brokers_.loop().now() < end;) {
    const auto found = co_await ask(brokers_.any(), lookup);
    if (rpc::Client* coordinator = brokers_.broker(found.coordinators.at(0).node_id)) {
      const auto loaded = co_await ask(*coordinator, probe);
      if (loaded.groups.at(0).error_code == ErrorCode::none) co_return coordinator->endpoint();
    }
    co_await runtime::sleep(brokers_.loop(), cli::retry_delay);
  }
  give_up("no coordinator has loaded the group " + id_);
}

Task<> Group::connect(int members) {
  const Endpoint coordinator = co_await find_coordinator();
  const protocol::OffsetFetchRequest greeting = fetch_request(id_);
  for (int count = 0; count < members; ++count)
    co_await ask(members_.emplace_back(brokers_.loop(), coordinator).client, greeting);
}

Task<> Group::settle() {
  runtime::Loop& loop = brokers_.loop();
  if (classic_) {
    full_generation_ = -1;
    const auto ask_each = [this](Member& member) { return ask_for_id(member); };
    const auto follow = [this](Member& member) { return follow_rebalance(member); };
    co_await for_all(loop, members_, ask_each);
    co_await for_all(loop, members_, follow);
    if (!shares_are_settled()) give_up("the members did not get what their leader assigned");
    co_return;
  }
  const auto beat = [this](Member& member) { return heartbeat(member); };
  for (const Instant end = loop.now() + Millis(patience_ms); !shares_are_settled();) {
    if (loop.now() > end) give_up("the group does not settle");
    changed_ = false;
    co_await for_all(loop, members_, beat);
    if (!changed_) co_await runtime::sleep(loop, pause_);
  }
}

bool Group::shares_are_settled() const {
  const size_t least = topic_.partitions.size() / members_.size();
  std::vector<int> owners(topic_.partitions.size());
  for (const Member& member : members_) {
    const size_t size = member.partitions.size();
    if (member.epoch != members_[0].epoch || member.owes_report || size < least || size > least + 1)
      return false;
    for (const int32_t index : member.partitions) ++owners.at(index);
  }
  return std::ranges::all_of(owners, [](int count) { return count == 1; });
}

Task<> Group::ask_for_id(Member& member) {
  if (!member.id.empty()) co_return;
  const protocol::JoinGroupRequest request = join_request(id_, "", topic_.name.value_or(""));
  const auto invitation = co_await ask(member.client, request);
  expect(invitation.error_code, "a first join", ErrorCode::member_id_required);
  member.id = invitation.member_id;
}

Task<> Group::follow_rebalance(Member& member) {
  while (member.epoch != full_generation_) {
    if (member.epoch > 0) {
      const protocol::HeartbeatRequest request{id_, member.epoch, member.id};
      const auto answer = co_await ask(member.client, request);
      if (answer.error_code == ErrorCode::none) {
        co_await runtime::sleep(brokers_.loop(), pause_);
        continue;
      }
      expect(answer.error_code, "a heartbeat", ErrorCode::rebalance_in_progress);
    }
    co_await join_and_sync(member);
  }
}

Task<> Group::join_and_sync(Member& member) {
  member.epoch = 0;
  const protocol::JoinGroupRequest join = join_request(id_, member.id, topic_.name.value_or(""));
  const auto joined = co_await ask(member.client, join);
  expect(joined.error_code, "a join");
  if (joined.members.size() == members_.size()) full_generation_ = joined.generation_id;
  const protocol::SyncGroupRequest sync = sync_request(id_, joined, topic_);
  const auto synced = co_await ask(member.client, sync);
  if (synced.error_code == ErrorCode::rebalance_in_progress) co_return;
  expect(synced.error_code, "a sync");
  const auto share = coordinator::decode_value<protocol::ConsumerProtocolAssignment>(synced.assignment);
  if (!share) give_up(share.error().message);
  member.epoch = joined.generation_id;
  member.partitions = share->assigned_partitions.at(0).partitions;
}

// As clients do, it sends only what has changed.
Task<> Group::heartbeat(Member& member) {
  if (member.id.empty()) member.id = brokers_.loop().random().uuid().to_string();
  protocol::ConsumerGroupHeartbeatRequest request{id_, member.id, member.epoch};
  if (member.epoch == 0) {
    request.rebalance_timeout_ms = patience_ms;
    request.subscribed_topic_names.emplace().push_back(topic_.name.value_or(""));
    request.topic_partitions.emplace();
  } else if (member.owes_report) {
    request.topic_partitions.emplace().push_back({topic_.topic_id, member.partitions});
  }
  const auto answer = co_await ask(member.client, request);
  expect(answer.error_code, "a heartbeat");
  std::vector<int32_t> share = member.partitions;
  if (answer.assignment) {
    const auto& topics = answer.assignment->topic_partitions;
    share = topics.empty() ? std::vector<int32_t>() : topics[0].partitions;
    std::ranges::sort(share);
  }
  changed_ =
      changed_ || member.owes_report || answer.member_epoch != member.epoch || share != member.partitions;
  member.owes_report = share != member.partitions;
  member.epoch = answer.member_epoch;
  member.partitions = std::move(share);
}

Task<> Group::replace_member(int number) {
  Member& member = members_[number % members_.size()];
  if (classic_) {
    protocol::LeaveGroupRequest request{.group_id = id_};
    request.members.emplace_back().member_id = member.id;
    const auto answer = co_await ask(member.client, request);
    expect(answer.error_code, "leaving");
    expect(answer.members.at(0).error_code, "leaving");
  } else {
    const protocol::ConsumerGroupHeartbeatRequest request{id_, member.id, -1};
    const auto answer = co_await ask(member.client, request);
    expect(answer.error_code, "leaving");
  }
  member.id.clear();
  member.epoch = 0;
  member.partitions.clear();
  co_await settle();
}

Task<> Group::commit(int count) {
  const auto each = [this, count](Member& member) { return commit(member, count); };
  co_await for_all(brokers_.loop(), members_, each);
}

Task<> Group::commit(Member& member, int count) {
  protocol::OffsetCommitRequest request{id_, member.epoch, member.id};
  auto& [name, topic_id, partitions] = request.topics.emplace_back();
  name = topic_.name.value_or("");
  topic_id = topic_.topic_id;
  for (const int32_t index : member.partitions) partitions.push_back({index, Offset(0), LeaderEpoch(0)});
  for (int offset = 1; offset <= count; ++offset) {
    for (auto& partition : request.topics[0].partitions) partition.committed_offset = Offset(offset);
    const auto answer = co_await ask(member.client, request);
    for (const auto& partition : answer.topics.at(0).partitions) expect(partition.error_code, "a commit");
  }
}

Task<> Group::check_offsets(int count) {
  const protocol::OffsetFetchRequest request = fetch_request(id_);
  const auto answer = co_await ask(members_[0].client, request);
  expect(answer.groups.at(0).error_code, "a fetch of offsets");
  const auto is_last = [count](const auto& partition) { return partition.committed_offset == Offset(count); };
  if (std::ranges::count_if(answer.groups[0].topics.at(0).partitions, is_last) !=
      std::ssize(topic_.partitions))
    give_up("the offsets of " + id_ + " did not come back as they were committed");
}

}  // namespace skidway::bench
