// The doctor's look at consumer groups and transactions.

#include <algorithm>
#include <set>

#include "cli/diagnosis.h"
#include "cli/group_queries.h"
#include "cli/output.h"
#include "cli/txn_queries.h"

namespace skidway::cli {
namespace {

using runtime::Task;

constexpr Duration watch_interval = 250ms;

bool is_rebalancing(const std::string& state) {
  return state.ends_with("Rebalance") || state == "Assigning" || state == "Reconciling";
}

struct Suspect {
  std::string id;
  bool rebalancing = false;
  bool has_members = false;
  // Where it stands in the partitions whose next record is old, and the time of the oldest of those.
  Offsets standing;
  int64_t oldest_ms = INT64_MAX;

  bool is_worth_watching() const { return rebalancing || (has_members && !standing.empty()); }
};

// A group that has gone meanwhile is above suspicion.
Task<Result<Suspect>> first_look(Brokers& brokers, std::string id, int64_t old_ms) {
  Suspect suspect{id};
  const Result<Group> group = co_await describe_group(brokers, id);
  if (!group && group.error().kind == Failure::not_found) co_return suspect;
  if (!group) co_return std::unexpected(group.error());
  suspect.rebalancing = is_rebalancing(group->state);
  suspect.has_members = !group->members.empty();
  Result<Offsets> unread = co_await committed_offsets(brokers, id);
  if (!unread) co_return std::unexpected(unread.error());

  // Offsets outlive a subscription.
  std::set<TopicPartition> assigned;
  for (const GroupMember& member : group->members)
    assigned.insert(member.partitions.begin(), member.partitions.end());
  if (suspect.has_members)
    std::erase_if(*unread, [&](const auto& each) { return !assigned.contains(each.first); });
  std::vector<TopicPartition> names;
  for (const auto& [name, offset] : *unread) names.push_back(name);
  const Offsets ends = co_await find_offsets(brokers, names, latest_offset);
  std::erase_if(*unread, [&](const auto& each) {
    return !ends.contains(each.first) || each.second >= ends.at(each.first);
  });
  if (unread->empty()) co_return suspect;

  // Retention may have passed it.
  Offsets next = co_await find_offsets(brokers, names, earliest_offset);
  std::erase_if(next, [&](const auto& each) { return !unread->contains(each.first); });
  for (auto& [name, offset] : next) offset = std::max(offset, unread->at(name));
  const std::map<TopicPartition, int64_t> timestamps = co_await find_timestamps(brokers, next);
  for (const auto& [name, timestamp_ms] : timestamps) {
    if (timestamp_ms > old_ms) continue;
    suspect.standing[name] = unread->at(name);
    suspect.oldest_ms = std::min(suspect.oldest_ms, timestamp_ms);
  }
  co_return suspect;
}

// Drops what has moved.
Task<Result<>> look_again(Brokers& brokers, Suspect& suspect) {
  if (suspect.rebalancing) {
    const Result<Group> group = co_await describe_group(brokers, suspect.id);
    if (!group && group.error().kind != Failure::not_found) co_return std::unexpected(group.error());
    suspect.rebalancing = group && is_rebalancing(group->state);
  }
  Result<Offsets> committed = co_await committed_offsets(brokers, suspect.id);
  if (!committed) co_return std::unexpected(committed.error());
  std::erase_if(suspect.standing, [&](const auto& each) { return (*committed)[each.first] != each.second; });
  co_return Result<>();
}

std::optional<Finding> verdict_on(const Suspect& suspect, const Thresholds& thresholds, int64_t now_ms) {
  const double watched_seconds = thresholds.watch_ms / 1000.0;
  if (suspect.rebalancing) {
    return Finding{
        true,
        "group-rebalancing",
        fmt::format("Group '{}' was rebalancing for all the {:g} s that it was watched", suspect.id,
                    watched_seconds),
        "It waits for a member that has stopped polling, or members keep coming and going. `skidway "
        "group describe` lists them: see their logs, and their max.poll.interval.ms",
        {suspect.id}};
  }
  if (suspect.standing.empty()) return std::nullopt;
  std::vector<std::string> names;
  for (const auto& [name, offset] : suspect.standing) names.push_back(name.to_string());
  const std::string unread =
      fmt::format("records up to {} s old wait in {}", (now_ms - suspect.oldest_ms) / 1000, some_of(names));
  if (!suspect.has_members) {
    return Finding{false,
                   "group-idle",
                   fmt::format("Group '{}' has no members, and {}", suspect.id, unread),
                   "Start its consumers, or `skidway group delete` it if it is not needed",
                   {suspect.id}};
  }
  return Finding{
      true,
      "group-stuck",
      fmt::format("Group '{}' made no progress in {:g} s, though {}", suspect.id, watched_seconds, unread),
      "`skidway group describe` names the member. It hangs, fails on one record again and again, or "
      "waits for an open transaction",
      {suspect.id}};
}

}  // namespace

Task<Result<Findings>> examine_groups(Brokers& brokers, Thresholds thresholds) {
  if (Result<> connected = co_await brokers.connect(); !connected)
    co_return std::unexpected(connected.error());
  runtime::Loop& loop = brokers.loop();
  const protocol::ListGroupsRequest all;
  const auto groups = co_await find_groups(brokers, all);
  if (!groups) co_return std::unexpected(groups.error());
  std::vector<Suspect> suspects;
  for (const auto& [id, listed] : *groups) {
    if (listed.group_type == "share" || listed.group_type == "streams") continue;
    Result<Suspect> suspect = co_await first_look(brokers, id, loop.wall_time_ms() - thresholds.stuck_ms);
    if (!suspect) co_return std::unexpected(suspect.error());
    suspects.push_back(std::move(*suspect));
  }
  const Instant end = loop.now() + Millis(thresholds.watch_ms);
  while (loop.now() < end && std::ranges::any_of(suspects, &Suspect::is_worth_watching)) {
    co_await runtime::sleep(loop, watch_interval);
    for (Suspect& suspect : suspects) {
      if (!suspect.is_worth_watching()) continue;
      if (Result<> seen = co_await look_again(brokers, suspect); !seen)
        co_return std::unexpected(seen.error());
    }
  }
  Findings findings;
  for (const Suspect& suspect : suspects) {
    if (auto finding = verdict_on(suspect, thresholds, loop.wall_time_ms()))
      findings.push_back(std::move(*finding));
  }
  co_return findings;
}

Task<Result<Findings>> examine_transactions(Brokers& brokers, Thresholds thresholds) {
  const auto open = co_await find_open_transactions(brokers, std::string(), std::nullopt);
  if (!open) co_return std::unexpected(open.error());
  Findings findings;
  std::map<std::string, std::vector<std::string>> held;
  for (const OpenTransaction& each : *open) {
    if (each.transactional_id) {
      held[*each.transactional_id].push_back(each.partition.to_string());
      continue;
    }
    findings.push_back(
        {true,
         "transaction-hanging",
         fmt::format(
             "A transaction that no coordinator will end holds read_committed readers of {} at offset {}",
             each.partition, each.start()),
         fmt::format("Run `{}`", abort_command(each)),
         {each.partition.to_string()}});
  }
  for (const auto& [id, names] : held) {
    const Result<Transaction> found = co_await describe_transaction(brokers, id);
    if (!found && found.error().kind != Failure::not_found) co_return std::unexpected(found.error());
    if (!found || !is_open(*found)) continue;
    const int64_t age_ms = brokers.loop().wall_time_ms() - found->transaction_start_time_ms;
    if (age_ms < thresholds.stuck_ms) continue;
    findings.push_back(
        {true,
         "transaction-long",
         fmt::format(
             "The transaction of '{}' has been open for {} s, and holds back read_committed readers of {}",
             id, age_ms / 1000, some_of(names)),
         fmt::format(
             "See its producer. It times out after {} ms; `skidway txn abort` with that id ends it now",
             found->transaction_timeout_ms),
         {id}});
  }
  co_return findings;
}

}  // namespace skidway::cli
