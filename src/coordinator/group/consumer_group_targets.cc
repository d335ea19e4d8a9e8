// From subscriptions and topics to the members' targets.
#include <algorithm>

#include "coordinator/group/consumer_group.h"
#include "coordinator/group/metadata_hash.h"
#include "coordinator/group/partition_lists.h"
#include "coordinator/pattern.h"

namespace skidway::coordinator {
namespace {

// Of members and partitions, times subscriptions. More than this is assigned in the pool.
constexpr size_t most_work_on_the_loop = 1000;
constexpr Duration refused_assignment_delay = 30s;

size_t work_for(const AssignorInput& input) {
  size_t items = input.members.size();
  for (const AssignorInput::Topic& topic : input.topics) items += static_cast<size_t>(topic.partitions);
  return items * input.subscriptions.size();
}

// The most that a member's record can take while it has, or gives up, this share.
size_t record_size_for(const Partitions& share) {
  constexpr size_t per_topic = 64;
  constexpr size_t framing = 256;
  size_t size = framing;
  for (size_t i = 0; i < share.size(); ++i)
    size += 2 * sizeof(int32_t) + (i == 0 || share[i].topic != share[i - 1].topic ? per_topic : 0);
  return size;
}

}  // namespace

void ConsumerGroup::raise_epoch(std::string_view reason) {
  // Changes that one assignment will answer are one rebalance.
  if (!std::exchange(announced_, !members_.empty())) {
    loop_.logger("group").info("Group {} rebalances after epoch {}, because {}", id_, epochs_.group, reason);
  } else {
    loop_.logger("group").debug("Group {} reaches epoch {}, because {}", id_, epochs_.group + 1, reason);
  }
  ++epochs_.group;
  unwritten_.put_group_epoch(epochs_);
}

bool ConsumerGroup::rehash() {
  if (const int64_t layout = topics_.layout_version(); std::exchange(hashed_layout_, layout) == layout)
    return false;
  const int64_t hash = group_hash(subscribed_topics(), topics_);
  return std::exchange(epochs_.metadata_hash, hash) != hash;
}

void ConsumerGroup::settle() {
  if (members_.empty() || shard_.writable() != ErrorCode::none) return;
  if (wants_downgrade()) return downgrade_();
  if (!patterns_.empty() && matched_layout_ != topics_.layout_version() && !matching_ &&
      (subscriber_ || !topics_.are_guarded()))
    match_patterns();
  // Targets that are due will see the topics as they are by then.
  if (epochs_.group <= epochs_.target && rehash()) raise_epoch("its topics or their partitions changed");
  if (epochs_.group > epochs_.target && !assigning_ && !next_plan_.pending()) plan();
}

void ConsumerGroup::match_patterns() {
  matching_ = true;
  matched_layout_ = topics_.layout_version();
  std::map<std::string, std::vector<std::string>> found;
  for (const auto& [pattern, use] : patterns_) found[pattern];
  loop_.compute(
      [found = std::move(found), names = topics_.names(),
       visible = subscriber_ ? topics_.visible_to(*subscriber_) : nullptr]() mutable {
        for (auto& [pattern, topics] : found) {
          topics = names_matching(pattern, *names);
          if (visible) std::erase_if(topics, std::not_fn(std::cref(visible)));
        }
        return std::move(found);
      },
      lifetime_.guard([this, version = topics_.metadata_offset()](auto found) {
        matching_ = false;
        accept_matches(std::move(found), version);
        settle();
        write();
      }));
}

void ConsumerGroup::accept_matches(std::map<std::string, std::vector<std::string>> found, int64_t version) {
  if (shard_.writable() != ErrorCode::none) return matched_layout_.reset();
  std::optional<std::string> changed;
  for (auto& [pattern, topics] : found) {
    const auto used = patterns_.find(pattern);
    if (used == patterns_.end()) continue;
    std::optional<Matches>& matches = used->second.matches;
    if (matches && sorted_set(matches->topics) == topics) continue;
    matches = Matches{std::move(topics), version, loop_.wall_time_ms()};
    // A list that is too long to store is found again by the next coordinator.
    ConsumerRecords trial(id_);
    trial.put_pattern(pattern, *matches);
    if (shard_.fits(trial.take())) unwritten_.put_pattern(pattern, *matches);
    changed = pattern;
  }
  if (!changed) return;
  hashed_layout_.reset();
  raise_epoch(fmt::format("the topics that match '{:.200}' changed", *changed));
}

std::set<std::string> ConsumerGroup::topics_of(const Subscription& subscription) const {
  std::set<std::string> names(subscription.first.begin(), subscription.first.end());
  if (const auto pattern = patterns_.find(subscription.second); pattern != patterns_.end()) {
    if (const auto& matches = pattern->second.matches)
      names.insert(matches->topics.begin(), matches->topics.end());
  }
  return names;
}

std::set<std::string> ConsumerGroup::subscribed_topics() const {
  std::set<std::string> names;
  for (const auto& [subscription, members] : subscriptions_) names.merge(topics_of(subscription));
  return names;
}

// The one that most members ask for. Of equals, the one that the broker lists first.
std::string ConsumerGroup::assignor() const {
  return *std::ranges::max_element(settings_.group_consumer_assignors, {}, [&](const std::string& name) {
    return std::ranges::count_if(
        members_, [&](const auto& entry) { return entry.second.profile.server_assignor == name; });
  });
}

void ConsumerGroup::plan() {
  // Otherwise a member that moves from names to an expression would lose its partitions in between.
  if (std::ranges::any_of(patterns_, [](const auto& entry) { return !entry.second.matches; })) return;
  if (const Millis interval = own_settings().assignment_interval;
      assigned_at_ && loop_.now() < *assigned_at_ + interval)
    return plan_after(*assigned_at_ + interval - loop_.now());

  announced_ = false;
  if (rehash()) unwritten_.put_group_epoch(epochs_);
  auto [input, roster] = assignor_input();
  const auto assign = assignor() == "range" ? assign_range : assign_uniform;
  if (work_for(input) <= most_work_on_the_loop) return install(roster, assign(input), epochs_.group);
  assigning_ = true;
  loop_.compute([assign, input = std::move(input)] { return assign(input); },
                lifetime_.guard([this, roster = std::move(roster), epoch = epochs_.group](auto shares) {
                  assigning_ = false;
                  if (shard_.writable() == ErrorCode::none && !wants_downgrade())
                    install(roster, std::move(shares), epoch);
                  settle();
                  write();
                }));
}

void ConsumerGroup::plan_after(Duration delay) {
  next_plan_.start(delay, [this] {
    settle();
    write();
  });
}

auto ConsumerGroup::assignor_input() const -> std::pair<AssignorInput, Roster> {
  AssignorInput input;
  std::map<Uuid, size_t> topic_positions;
  std::map<Subscription, size_t> subscription_positions;
  for (const auto& [subscription, members] : subscriptions_) {
    subscription_positions[subscription] = input.subscriptions.size();
    std::vector<size_t>& positions = input.subscriptions.emplace_back();
    for (const std::string& name : topics_of(subscription)) {
      const std::optional<Topics::Topic> topic = topics_.named(name);
      if (!topic) continue;
      const auto [entry, fresh] = topic_positions.try_emplace(topic->id, input.topics.size());
      if (fresh) input.topics.push_back({topic->id, topic->partitions});
      positions.push_back(entry->second);
    }
    std::ranges::sort(positions);
  }

  Roster roster;
  const auto enlist = [&](const Member& member) {
    input.members.push_back({subscription_positions.at(subscription_of(member.profile)), member.target});
    roster.emplace_back(member.id, member.profile.instance_id);
  };
  // By instance first, so that ranges stay put when static members restart under new ids.
  for (const auto& [instance_id, member] : static_members_) enlist(*member);
  for (const auto& [id, member] : members_) {
    if (!member.profile.instance_id) enlist(member);
  }
  return {std::move(input), std::move(roster)};
}

void ConsumerGroup::install(const Roster& roster, std::vector<Partitions> shares, int32_t epoch) {
  for (size_t i = 0; i < roster.size(); ++i) {
    if (id_.size() + roster[i].first.size() + record_size_for(shares[i]) <= shard_.largest_write()) continue;
    loop_.logger("group").error(
        "Group {} would give member {} {} partitions, too many to store. Raise max.message.bytes of the "
        "topic "
        "__consumer_offsets",
        id_, roster[i].first, shares[i].size());
    return plan_after(refused_assignment_delay);
  }
  for (size_t i = 0; i < roster.size(); ++i) {
    const auto& [id, instance_id] = roster[i];
    const auto holder = instance_id ? static_members_.find(*instance_id) : static_members_.end();
    const auto member = members_.find(holder == static_members_.end() ? id : holder->second->id);
    if (member == members_.end() || member->second.target == shares[i]) continue;
    member->second.target = std::move(shares[i]);
    unwritten_.put_target(member->first, member->second.target);
  }
  epochs_.target = epoch;
  epochs_.target_time_ms = loop_.wall_time_ms();
  assigned_at_ = loop_.now();
  unwritten_.put_target_epoch(epochs_);
}

}  // namespace skidway::coordinator
