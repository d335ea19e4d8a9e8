#include <absl/strings/match.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "cli/commands.h"
#include "cli/confirm.h"
#include "cli/group_queries.h"
#include "cli/output.h"
#include "cli/txn_queries.h"

namespace skidway::cli {
namespace {

using runtime::Task;

constexpr std::array states{"Empty",          "Ongoing",       "PrepareCommit",    "PrepareAbort",
                            "CompleteCommit", "CompleteAbort", "PrepareEpochFence"};

// Brokers go by the letter case.
Result<std::string> spelled_as_brokers_do(const std::string& state) {
  for (const char* known : states) {
    if (absl::EqualsIgnoreCase(known, state)) return known;
  }
  return fail(Failure::invalid, "'{}' is not a transaction's state: choose from {}", state,
              fmt::join(states, ", "));
}

std::optional<int64_t> seconds_since(Brokers& brokers, int64_t time_ms) {
  if (time_ms < 0) return std::nullopt;
  return std::max<int64_t>(brokers.loop().wall_time_ms() - time_ms, 0) / 1000;
}

Task<Result<>> list(Brokers& brokers, bool json, protocol::ListTransactionsRequest request) {
  const auto listed = co_await find_transactions(brokers, request);
  if (!listed) co_return std::unexpected(listed.error());
  Table table({"transactional_id", "state", "producer_id", "coordinator"});
  for (const auto& each : *listed)
    table.add({each.id, each.state, each.producer_id.value, each.coordinator.value});
  co_return print(json ? table.as_json().line() : table.as_text());
}

Task<Result<>> describe_by_id(Brokers& brokers, bool json, std::string id) {
  const Result<Transaction> found = co_await describe_transaction(brokers, id);
  if (!found) co_return std::unexpected(found.error());
  const std::string& state = found->transaction_state;
  const auto seconds = seconds_since(brokers, is_open(*found) ? found->transaction_start_time_ms : -1);
  std::vector<TopicPartition> names;
  for (const auto& [topic, indexes] : found->topics) {
    for (const int32_t index : indexes) names.push_back({topic, index});
  }
  std::ranges::sort(names);
  Table partitions({"topic", "partition"});
  for (const TopicPartition& name : names) partitions.add({name.topic, name.partition});
  if (json) {
    co_return print(Json::object({{"transactional_id", id},
                                  {"state", state},
                                  {"producer_id", found->producer_id.value},
                                  {"producer_epoch", found->producer_epoch},
                                  {"timeout_ms", found->transaction_timeout_ms},
                                  {"open_seconds", Table::Cell(seconds).json},
                                  {"partitions", partitions.as_json()}})
                        .line());
  }
  const std::string title =
      fmt::format("Transactional id {} ({}{}, producer {}, epoch {}, timeout {} ms)", id, state,
                  seconds ? fmt::format(" for {} s", *seconds) : "", found->producer_id,
                  found->producer_epoch, found->transaction_timeout_ms);
  co_return print(fmt::format("{}\n\n{}", escape_control_characters(title),
                              names.empty() ? "It has no partitions.\n" : partitions.as_text()));
}

std::string advice_on(const OpenTransaction& open) {
  if (open.transactional_id) {
    return fmt::format(
        "the live transaction of '{}'. It ends when its producer says so, or times out; `skidway txn abort` "
        "with that id ends it now",
        *open.transactional_id);
  }
  return fmt::format("a hanging transaction, which no coordinator will end. Run `{}`", abort_command(open));
}

Task<Result<>> describe_by_place(Brokers& brokers, ToolOptions tool, std::optional<int32_t> partition) {
  const auto open = co_await find_open_transactions(brokers, tool.topic, partition);
  if (!open) co_return std::unexpected(open.error());
  std::vector<TopicPartition> names;
  for (const OpenTransaction& each : *open) names.push_back(each.partition);
  const Offsets ends = co_await find_offsets(brokers, names, latest_offset);

  Table table({"topic", "partition", "start_offset", "held_back", "idle_seconds", "producer_id", "status",
               "transactional_id"});
  std::string advice;
  const TopicPartition* previous = nullptr;
  for (const OpenTransaction& each : *open) {
    const TopicPartition& name = each.partition;
    std::optional<int64_t> held_back;
    if (ends.contains(name)) held_back = std::max<int64_t>(ends.at(name).value - each.start().value, 0);
    table.add({name.topic, name.partition, each.start().value, held_back,
               seconds_since(brokers, each.producer.last_timestamp), each.producer.producer_id.value,
               std::string_view(each.transactional_id ? "live" : "hanging"), each.transactional_id});
    if (previous == nullptr || *previous != name) {
      advice += escape_control_characters(
          fmt::format("Readers of {} wait at offset {} for {}.", name, each.start(), advice_on(each)));
      advice += '\n';
    }
    previous = &name;
  }
  if (tool.json) co_return print(table.as_json().line());
  co_return print(open->empty() ? "No transaction is holding readers back.\n"
                                : table.as_text() + "\n" + advice);
}

Task<Result<>> abort_by_id(Brokers& brokers, bool json, std::string id) {
  const Result<Transaction> found = co_await describe_transaction(brokers, id);
  if (!found) co_return std::unexpected(found.error());
  if (found->transaction_state != "Ongoing") {
    co_return fail(Failure::invalid, "'{}' has no transaction that can be aborted: it is in {}", id,
                   found->transaction_state);
  }
  if (Result<> fenced = co_await fence_producer(brokers, *found); !fenced) co_return fenced;
  co_return print(json ? Json::object({{"transactional_id", id}, {"fenced", true}}).line()
                       : fmt::format("Fenced the producer of {}. What it had not committed is aborted.\n",
                                     escape_control_characters(id)));
}

Task<Result<>> abort_by_place(Brokers& brokers, bool json, TopicPartition name, Offset start) {
  const auto open = co_await find_open_transactions(brokers, name.topic, name.partition);
  if (!open) co_return std::unexpected(open.error());
  const auto found = std::ranges::find(*open, start, &OpenTransaction::start);
  if (found == open->end()) {
    co_return fail(Failure::not_found,
                   "no open transaction starts at offset {} of {}. See `skidway txn describe --topic {}`",
                   start, name, name.topic);
  }
  if (found->transactional_id)
    co_return fail(Failure::invalid, "a marker in one partition would tear {}", advice_on(*found));
  if (Result<> written = co_await write_abort_marker(brokers, *found); !written) co_return written;
  const Json done = Json::object({{"topic", name.topic},
                                  {"partition", name.partition},
                                  {"start_offset", start.value},
                                  {"aborted", true}});
  co_return print(json ? done.line()
                       : fmt::format("Aborted the hanging transaction at offset {} of {}.\n", start, name));
}

}  // namespace

Result<> list_transactions(const ToolOptions& tool, const TxnOptions& options) {
  protocol::ListTransactionsRequest request{.duration_filter = options.duration_ms,
                                            .transactional_id_pattern = options.pattern};
  for (const std::string& state : options.states)
    request.state_filters.push_back(SKIDWAY_TRY(spelled_as_brokers_do(state)));
  return with_brokers(tool, [&](Brokers& brokers) { return list(brokers, tool.json, request); });
}

Result<> show_transactions(const ToolOptions& tool, const TxnOptions& options) {
  return with_brokers(tool, [&](Brokers& brokers) {
    return options.id ? describe_by_id(brokers, tool.json, *options.id)
                      : describe_by_place(brokers, tool, options.partition);
  });
}

Result<> abort_transaction(const ToolOptions& tool, const TxnOptions& options) {
  SKIDWAY_TRY(confirm_on_terminal(
      options.id ? fmt::format("abort the transaction of '{}', and fence its producer", *options.id)
                 : fmt::format("abort the transaction at offset {} of {}-{}", options.start_offset,
                               tool.topic, options.partition.value_or(0)),
      tool.yes));
  return with_brokers(tool, [&](Brokers& brokers) {
    return options.id ? abort_by_id(brokers, tool.json, *options.id)
                      : abort_by_place(brokers, tool.json, {tool.topic, options.partition.value_or(0)},
                                       Offset(options.start_offset));
  });
}

}  // namespace skidway::cli
