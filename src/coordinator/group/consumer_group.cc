// The members of a consumer group: who is in it, and for how long.
#include "coordinator/group/consumer_group.h"

#include <algorithm>

#include "coordinator/group/embedded_protocol.h"
#include "coordinator/group/reconciliation.h"

namespace skidway::coordinator {
namespace {

using Described = protocol::ConsumerGroupDescribeResponse;

constexpr int16_t first_commit_version_with_member_epoch = 9;
constexpr Duration retry_delay = 1s;
constexpr std::string_view not_revoking = "did not give up its partitions within its rebalance timeout";

ErrorCode wrong_epoch(const MemberState& member) {
  return member.is_classic() ? ErrorCode::illegal_generation : ErrorCode::stale_member_epoch;
}

bool held_since(const Progress& progress, const PartitionId& partition, int32_t epoch) {
  return std::ranges::any_of(std::array{&progress.assigned, &progress.revoking},
                             [&](const Progress::Held* held) {
                               const auto found = held->find(partition);
                               return found != held->end() && found->second <= epoch;
                             });
}

Described::Assignment with_names(const Partitions& partitions, const Topics& topics) {
  Described::Assignment assignment;
  list_by_topic(partitions, assignment.topic_partitions);
  std::erase_if(assignment.topic_partitions,
                [&](const auto& entry) { return !topics.with_id(entry.topic_id); });
  for (auto& entry : assignment.topic_partitions)
    entry.topic_name = topics.with_id(entry.topic_id).value().name;
  return assignment;
}

}  // namespace

ConsumerGroup::ConsumerGroup(Shard& shard, const config::Settings& settings, const Topics& topics,
                             std::string id, ConsumerState state, runtime::Job downgrade)
    : shard_(shard),
      loop_(shard.loop()),
      settings_(settings),
      topics_(topics),
      id_(std::move(id)),
      downgrade_(std::move(downgrade)),
      epochs_(state.epochs),
      unwritten_(id_),
      newest_batch_(shard.newest_batch()),
      next_plan_(loop_) {
  for (auto& [member_id, stored] : state.members) add(member_id, std::move(stored));
  for (auto& [pattern, matches] : state.patterns) {
    if (const auto used = patterns_.find(pattern); used != patterns_.end()) {
      used->second.matches = std::move(matches);
    } else {
      unwritten_.remove_pattern(pattern);
    }
  }
}

ConsumerGroup::Subscription ConsumerGroup::subscription_of(const Profile& profile) {
  return {profile.subscribed_topic_names, profile.subscribed_topic_regex.value_or("")};
}

auto ConsumerGroup::find(const std::string& member_id, const std::optional<std::string>& instance_id)
    -> Result<Member*, Refusal> {
  if (instance_id) {
    const auto holder = static_members_.find(*instance_id);
    if (holder == static_members_.end())
      return refuse(ErrorCode::unknown_member_id, "The group has no instance {:.200}.", *instance_id);
    if (holder->second->id != member_id) {
      return refuse(ErrorCode::fenced_instance_id, "Instance {:.200} is now member {:.200}.", *instance_id,
                    holder->second->id);
    }
  }
  const auto member = members_.find(member_id);
  if (member == members_.end())
    return refuse(ErrorCode::unknown_member_id, "The group has no member {:.200}.", member_id);
  return &member->second;
}

Result<void, Refusal> ConsumerGroup::check_writable() const {
  const ErrorCode error = shard_.writable();
  if (error == ErrorCode::none) return {};
  return std::unexpected(Refusal{error});
}

Result<void, Refusal> ConsumerGroup::check_size(const std::string& group_id, const std::string& member_id,
                                                const Profile& profile, const Shard& shard) {
  ConsumerRecords records(group_id);
  records.put_profile(member_id, profile);
  if (shard.fits(records.take())) return {};
  return refuse(
      ErrorCode::unknown_server_error,
      "The subscription is too large to store. Raise max.message.bytes of the topic __consumer_offsets.");
}

// For a member that is not in the group, or that takes the place of a static one.
auto ConsumerGroup::enter(const std::string& member_id, Profile profile) -> Result<Member*, Refusal> {
  SKIDWAY_TRY(check_writable());
  const auto holder =
      profile.instance_id ? static_members_.find(*profile.instance_id) : static_members_.end();
  const bool replaces = holder != static_members_.end();
  if (members_.contains(member_id) && !(replaces && holder->second->id == member_id))
    return refuse(ErrorCode::invalid_request, "Member {:.200} has joined as another instance.", member_id);

  if (!replaces) {
    if (std::cmp_greater_equal(members_.size(), settings_.group_consumer_max_size)) {
      return refuse(ErrorCode::group_max_size_reached,
                    "The group has the {} members that group.consumer.max.size allows.",
                    settings_.group_consumer_max_size);
    }
    Member& member = add(member_id, {.profile = std::move(profile)});
    unwritten_.put_profile(member_id, member.profile);
    raise_epoch(fmt::format("member {} joined", member_id));
    return &member;
  }

  // Counted twice for a moment, so that the matches of its expression stay.
  const Profile former = holder->second->profile;
  count_in(former);
  MemberState state = remove(*holder->second);
  state.progress.epoch = state.progress.previous_epoch = 0;
  Member& member = add(member_id, std::move(state));
  count_out(former);
  unwritten_.put_member(member_id, member);
  SKIDWAY_TRY(update(member, std::move(profile)));
  return &member;
}

Result<void, Refusal> ConsumerGroup::update(Member& member, Profile profile) {
  if (profile == member.profile) return {};
  SKIDWAY_TRY(check_writable());
  SKIDWAY_TRY(check_size(id_, member.id, profile, shard_));
  const Profile former = std::exchange(member.profile, std::move(profile));
  unwritten_.put_profile(member.id, member.profile);
  count_in(member.profile);
  count_out(former);
  if (subscription_of(former) != subscription_of(member.profile)) {
    raise_epoch(fmt::format("member {} changed its subscription", member.id));
  } else if (former.server_assignor != member.profile.server_assignor) {
    raise_epoch(fmt::format("member {} asked for another assignor", member.id));
  }
  return {};
}

bool ConsumerGroup::advance(Member& member, const std::optional<Partitions>& owned) {
  if (shard_.writable() != ErrorCode::none) return false;
  std::optional<Progress> next = reconcile(member, epochs_.target, owned, held_);
  if (!next) return false;
  const bool changed = next->assigned != member.progress.assigned;
  set_progress(member, std::move(*next));
  unwritten_.put_progress(member.id, member.progress);
  return changed;
}

ConsumerGroup::Member& ConsumerGroup::add(const std::string& member_id, MemberState state) {
  Member& member = members_.try_emplace(member_id, loop_).first->second;
  member.id = member_id;
  member.profile = std::move(state.profile);
  member.target = std::move(state.target);
  if (member.profile.instance_id) static_members_[*member.profile.instance_id] = &member;
  count_in(member.profile);
  set_progress(member, std::move(state.progress));
  renew_session(member);
  return member;
}

MemberState ConsumerGroup::remove(Member& member) {
  MemberState state{member.profile, member.target, member.progress};
  unwritten_.remove_member(member.id);
  set_progress(member, {});
  count_out(member.profile);
  if (member.profile.instance_id) static_members_.erase(*member.profile.instance_id);
  members_.erase(members_.find(member.id));
  return state;
}

void ConsumerGroup::count_in(const Profile& profile) {
  const Subscription subscription = subscription_of(profile);
  if (++subscriptions_[subscription] == 1) {
    hashed_layout_.reset();
    if (!subscription.second.empty() && ++patterns_[subscription.second].subscriptions == 1)
      matched_layout_.reset();
  }
  if (!profile.classic_member_metadata) return;
  ++classic_members_;
  for (const auto& offered : profile.classic_member_metadata->supported_protocols)
    ++classic_protocols_[offered.name];
}

void ConsumerGroup::count_out(const Profile& profile) {
  const Subscription subscription = subscription_of(profile);
  if (--subscriptions_[subscription] == 0) {
    subscriptions_.erase(subscription);
    hashed_layout_.reset();
    if (const std::string& pattern = subscription.second;
        !pattern.empty() && --patterns_[pattern].subscriptions == 0) {
      patterns_.erase(pattern);
      unwritten_.remove_pattern(pattern);
    }
  }
  if (!profile.classic_member_metadata) return;
  --classic_members_;
  for (const auto& offered : profile.classic_member_metadata->supported_protocols) {
    if (--classic_protocols_[offered.name] == 0) classic_protocols_.erase(offered.name);
  }
}

void ConsumerGroup::set_progress(Member& member, Progress progress) {
  for (const Progress::Held* former : {&member.progress.assigned, &member.progress.revoking}) {
    for (const auto& [partition, epoch] : *former) held_.erase(partition);
  }
  member.progress = std::move(progress);
  for (const Progress::Held* current : {&member.progress.assigned, &member.progress.revoking}) {
    for (const auto& [partition, epoch] : *current) held_.insert(partition);
  }
  member.deadline.cancel();
  // A classic member's time runs from when it is told to join.
  if (!member.progress.revoking.empty() && !member.is_classic()) set_deadline(member, not_revoking);
}

void ConsumerGroup::expel(Member& member, std::string_view why) {
  const std::string reason = fmt::format("member {} {}", member.id, why);
  remove(member);
  raise_epoch(reason);
  settle();
  write();
}

void ConsumerGroup::expel_after(Member& member, runtime::Timer& timer, Duration delay,
                                std::string_view failing) {
  timer.start(delay, [this, &member, &timer, failing] {
    if (shard_.writable() != ErrorCode::none) return expel_after(member, timer, retry_delay, failing);
    expel(member, failing);
  });
}

void ConsumerGroup::renew_session(Member& member) {
  const auto& classic = member.profile.classic_member_metadata;
  expel_after(member, member.session,
              classic ? Millis(classic->session_timeout_ms) : own_settings().session_timeout,
              "sent no heartbeat within its session timeout");
}

void ConsumerGroup::set_deadline(Member& member, std::string_view failing) {
  expel_after(member, member.deadline, Millis(member.profile.rebalance_timeout_ms), failing);
}

void ConsumerGroup::write() {
  if (unwritten_.empty() || shard_.writable() != ErrorCode::none) return;
  shard_.write_or_reload(unwritten_.take());
  newest_batch_ = shard_.newest_batch();
}

const config::GroupSettings& ConsumerGroup::own_settings() {
  if (const int64_t offset = topics_.metadata_offset(); std::exchange(settings_offset_, offset) != offset)
    own_settings_ = topics_.settings_of(id_);
  return own_settings_;
}

ErrorCode ConsumerGroup::admit_commit(const protocol::OffsetCommitRequest& request, int16_t version) {
  const int32_t epoch = request.generation_id_or_member_epoch;
  if (epoch < 0 && members_.empty()) return ErrorCode::none;
  const auto found = members_.find(request.member_id);
  if (found == members_.end()) return ErrorCode::unknown_member_id;
  const Member& member = found->second;
  if (!member.is_classic() && version < first_commit_version_with_member_epoch)
    return ErrorCode::unsupported_version;
  if (epoch == member.progress.epoch) return ErrorCode::none;
  if (epoch > member.progress.epoch) return wrong_epoch(member);
  // The member has not yet heard of its new epoch. That is harmless where it has been the owner all along.
  for (const auto& asked : request.topics) {
    const auto topic = asked.topic_id.is_zero() ? topics_.named(asked.name) : topics_.with_id(asked.topic_id);
    if (!topic) continue;
    for (const auto& partition : asked.partitions) {
      if (!held_since(member.progress, {topic->id, partition.partition_index}, epoch))
        return wrong_epoch(member);
    }
  }
  return ErrorCode::none;
}

ErrorCode ConsumerGroup::admit_fetch(const std::optional<std::string>& member_id, int32_t epoch) const {
  if (!member_id && epoch < 0) return ErrorCode::none;
  const auto found = members_.find(member_id.value_or(""));
  if (found == members_.end()) return ErrorCode::unknown_member_id;
  return epoch == found->second.progress.epoch ? ErrorCode::none : wrong_epoch(found->second);
}

Retention ConsumerGroup::retention() const {
  const bool unmatched =
      std::ranges::any_of(patterns_, [](const auto& entry) { return !entry.second.matches; });
  return {.rebalancing = unmatched, .subscribed = subscribed_topics()};
}

std::vector<StateRecord> ConsumerGroup::tombstones() const {
  ConsumerRecords records = unwritten_;
  for (const auto& [id, member] : members_) records.remove_member(id);
  for (const auto& [pattern, use] : patterns_) records.remove_pattern(pattern);
  records.remove_group();
  return records.take();
}

bool ConsumerGroup::stable() const {
  return epochs_.group <= epochs_.target && std::ranges::all_of(members_, [&](const auto& entry) {
           const Progress& progress = entry.second.progress;
           return progress.state == Progress::State::stable && progress.epoch == epochs_.target;
         });
}

std::string ConsumerGroup::state_name() const {
  if (members_.empty()) return "Empty";
  if (epochs_.group > epochs_.target) return "Assigning";
  return stable() ? "Stable" : "Reconciling";
}

protocol::ListGroupsResponse::ListedGroup ConsumerGroup::listing() const {
  return {id_, std::string(consumer_protocol_type), state_name(), "consumer"};
}

Described::DescribedGroup ConsumerGroup::describe() const {
  Described::DescribedGroup group{.group_id = id_,
                                  .group_state = state_name(),
                                  .group_epoch = epochs_.group,
                                  .assignment_epoch = epochs_.target,
                                  .assignor_name = assignor()};
  for (const auto& [id, member] : members_) {
    const Profile& profile = member.profile;
    group.members.push_back({.member_id = id,
                             .instance_id = profile.instance_id,
                             .rack_id = profile.rack_id,
                             .member_epoch = member.progress.epoch,
                             .client_id = profile.client_id,
                             .client_host = profile.client_host,
                             .subscribed_topic_names = profile.subscribed_topic_names,
                             .subscribed_topic_regex = profile.subscribed_topic_regex,
                             .assignment = with_names(Progress::keys(member.progress.assigned), topics_),
                             .target_assignment = with_names(member.target, topics_),
                             .member_type = static_cast<int8_t>(member.is_classic() ? 0 : 1)});
  }
  return group;
}

}  // namespace skidway::coordinator
