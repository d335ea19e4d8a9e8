#include <absl/time/time.h>

#include <algorithm>
#include <set>

#include "cli/commands.h"
#include "cli/confirm.h"
#include "cli/group_queries.h"
#include "cli/output.h"

namespace skidway::cli {
namespace {

using runtime::Task;

template <class Map>
std::optional<typename Map::mapped_type> look_up(const Map& map, const TopicPartition& name) {
  const auto found = map.find(name);
  return found == map.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int64_t> number_in(const Offsets& offsets, const TopicPartition& name) {
  const Offset offset = look_up(offsets, name).value_or(Offset());
  return offset.known() ? std::optional(offset.value) : std::nullopt;
}

Task<Result<>> list(Brokers& brokers, bool json, protocol::ListGroupsRequest request) {
  const auto groups = co_await find_groups(brokers, request);
  if (!groups) co_return std::unexpected(groups.error());
  Table table({"group", "type", "state"});
  for (const auto& [id, group] : *groups) table.add({id, group.group_type, group.group_state});
  co_return print(json ? table.as_json().line() : table.as_text());
}

Table members_of(const Group& group) {
  Table table({"member", "instance", "client", "host", "partitions"});
  for (const GroupMember& member : group.members)
    table.add({member.id, member.instance_id, member.client_id, member.host, std::ssize(member.partitions)});
  return table;
}

Task<Result<>> describe(Brokers& brokers, bool json, std::string id) {
  const Result<Group> group = co_await describe_group(brokers, id);
  if (!group) co_return std::unexpected(group.error());
  const Result<Offsets> committed = co_await committed_offsets(brokers, id);
  if (!committed) co_return std::unexpected(committed.error());
  std::map<TopicPartition, std::optional<std::string>> owners;
  for (const auto& [name, offset] : *committed) owners[name];
  for (const GroupMember& member : group->members) {
    for (const TopicPartition& name : member.partitions) owners[name] = member.id;
  }
  std::vector<TopicPartition> names;
  for (const auto& [name, owner] : owners) names.push_back(name);
  const Offsets starts = co_await find_offsets(brokers, names, earliest_offset);
  const Offsets ends = co_await find_offsets(brokers, names, latest_offset);
  Offsets unread;
  for (const auto& [name, offset] : *committed) {
    if (offset < look_up(ends, name)) unread[name] = std::max(offset, look_up(starts, name).value_or(offset));
  }
  const std::map<TopicPartition, int64_t> oldest_unread = co_await find_timestamps(brokers, unread);

  Table offsets({"topic", "partition", "committed", "end", "lag", "lag_seconds", "member"});
  for (const auto& [name, owner] : owners) {
    const std::optional<int64_t> at = number_in(*committed, name), end = number_in(ends, name);
    std::optional<int64_t> lag, seconds;
    if (at && end) lag = std::max<int64_t>(*end - *at, 0);
    if (lag == 0) seconds = 0;
    if (const auto since_ms = look_up(oldest_unread, name))
      seconds = std::max<int64_t>(brokers.loop().wall_time_ms() - *since_ms, 0) / 1000;
    offsets.add({name.topic, name.partition, at, end, lag, seconds, owner});
  }
  if (json) {
    co_return print(Json::object({{"group", id},
                                  {"type", group->type},
                                  {"state", group->state},
                                  {"assignor", group->assignor},
                                  {"members", members_of(*group).as_json()},
                                  {"offsets", offsets.as_json()}})
                        .line());
  }
  const std::string assignor = group->assignor.empty() ? "" : ", assignor " + group->assignor;
  const std::string title = fmt::format("Group {} ({}, {}{})", id, group->type, group->state, assignor);
  co_return print(fmt::format("{}\n\n{}\n{}", escape_control_characters(title),
                              group->members.empty() ? "It has no members.\n" : members_of(*group).as_text(),
                              offsets.as_text()));
}

Result<int64_t> parse_time(const std::string& text) {
  absl::Time time;
  for (const char* format : {"%Y-%m-%dT%H:%M:%E*S%Ez", "%Y-%m-%dT%H:%M:%E*S"}) {
    if (absl::ParseTime(format, text, &time, nullptr) && time >= absl::UnixEpoch() &&
        time != absl::InfiniteFuture())
      return absl::ToUnixMillis(time);
  }
  return fail(Failure::invalid,
              "'{}' is not a time: write it as 2026-01-31T12:00:00, in UTC or with +01:00 after it", text);
}

// Each item is a topic, or topic:0,1,2.
Task<Result<std::vector<TopicPartition>>> partitions_named(Brokers& brokers, std::vector<std::string> items) {
  std::vector<TopicPartition> names;
  for (const std::string& item : items) {
    const size_t colon = item.find(':');
    const Result<Topic> topic = co_await brokers.existing_topic(item.substr(0, colon));
    if (!topic) co_return std::unexpected(topic.error());
    std::set<std::string> wanted;
    if (colon != std::string::npos) {
      for (const std::string& index : config::split_list(item.substr(colon + 1))) wanted.insert(index);
    }
    for (const auto& partition : topic->partitions) {
      if (colon == std::string::npos || wanted.erase(std::to_string(partition.partition_index)) > 0)
        names.push_back({*topic->name, partition.partition_index});
    }
    if (!wanted.empty())
      co_return fail(Failure::invalid, "topic '{}' has no partition '{}'", *topic->name, *wanted.begin());
  }
  co_return names;
}

Task<Result<Offsets>> plan_reset(Brokers& brokers, GroupOptions options, Offsets committed, int64_t time_ms) {
  Result<std::vector<TopicPartition>> names = co_await partitions_named(brokers, options.topics);
  if (!names) co_return std::unexpected(names.error());
  if (options.all_topics) {
    for (const auto& [name, offset] : committed) names->push_back(name);
  }
  if (names->empty())
    co_return fail(Failure::invalid, "group '{}' has no offsets there: name a --topic", options.group);
  const Offsets starts = co_await find_offsets(brokers, *names, earliest_offset);
  const Offsets ends = co_await find_offsets(brokers, *names, latest_offset);
  Offsets at_time;
  if (options.to_datetime) at_time = co_await find_offsets(brokers, *names, time_ms);

  Offsets plan;
  for (const TopicPartition& name : *names) {
    if (!starts.contains(name) || !ends.contains(name) || (options.to_datetime && !at_time.contains(name)))
      co_return fail(Failure::other, "{} has no leader that answers, so nothing was reset", name);
    if (options.shift_by && !committed.contains(name))
      co_return fail(Failure::invalid, "group '{}' has no offset in {} to shift", options.group, name);
    Offset wanted = options.to_earliest ? starts.at(name) : ends.at(name);
    if (options.to_offset) wanted = Offset(*options.to_offset);
    if (options.shift_by)
      wanted = committed[name] + std::min(*options.shift_by, INT64_MAX - committed[name].value);
    if (options.to_datetime && at_time[name].known()) wanted = at_time[name];
    plan[name] = std::max(starts.at(name), std::min(wanted, ends.at(name)));
  }
  co_return plan;
}

Task<Result<>> reset(Brokers& brokers, bool json, GroupOptions options, int64_t time_ms) {
  const Result<Group> group = co_await describe_group(brokers, options.group);
  if (!group && group.error().kind != Failure::not_found) co_return std::unexpected(group.error());
  if (group && !group->members.empty())
    co_return fail(Failure::other,
                   "group '{}' has members, which would commit over the reset. Stop them first",
                   options.group);
  const Result<Offsets> committed = co_await committed_offsets(brokers, options.group);
  if (!committed) co_return std::unexpected(committed.error());
  const Result<Offsets> plan = co_await plan_reset(brokers, options, *committed, time_ms);
  if (!plan) co_return std::unexpected(plan.error());
  if (options.execute) {
    if (Result<> done = co_await commit_offsets(brokers, options.group, *plan); !done) co_return done;
  }
  Table table({"topic", "partition", "from", "to"});
  for (const auto& [name, offset] : *plan)
    table.add({name.topic, name.partition, number_in(*committed, name), offset.value});
  if (json)
    co_return print(
        Json::object({{"group", options.group}, {"executed", options.execute}, {"offsets", table.as_json()}})
            .line());
  co_return print(table.as_text() +
                  (options.execute ? "Done.\n" : "Nothing has been changed. Add --execute to do it.\n"));
}

Task<Result<>> remove(Brokers& brokers, bool json, std::string id) {
  if (Result<> removed = co_await remove_group(brokers, id); !removed) co_return removed;
  co_return print(json ? Json::object({{"group", id}, {"deleted", true}}).line()
                       : fmt::format("Deleted group {}.\n", escape_control_characters(id)));
}

}  // namespace

Result<> list_groups(const ToolOptions& tool, const GroupOptions& options) {
  return with_brokers(
      tool, [&](Brokers& brokers) { return list(brokers, tool.json, {options.states, options.types}); });
}

Result<> show_group(const ToolOptions& tool, const GroupOptions& options) {
  return with_brokers(tool, [&](Brokers& brokers) { return describe(brokers, tool.json, options.group); });
}

Result<> reset_group_offsets(const ToolOptions& tool, const GroupOptions& options) {
  const int64_t time_ms = options.to_datetime ? SKIDWAY_TRY(parse_time(*options.to_datetime)) : 0;
  return with_brokers(tool, [&](Brokers& brokers) { return reset(brokers, tool.json, options, time_ms); });
}

Result<> delete_group(const ToolOptions& tool, const GroupOptions& options) {
  SKIDWAY_TRY(confirm_on_terminal(fmt::format("delete group '{}' and its offsets", options.group), tool.yes));
  return with_brokers(tool, [&](Brokers& brokers) { return remove(brokers, tool.json, options.group); });
}

}  // namespace skidway::cli
