#include "cli/balance.h"

#include "cli/balancer_link.h"
#include "cli/confirm.h"
#include "cli/output.h"
#include "protocol/messages/alter_partition_reassignments_request.h"
#include "protocol/messages/set_replica_count_request.h"

namespace skidway::cli {
namespace {

using runtime::Task;

constexpr const char* running_key = "balancer.running";
constexpr size_t most_moves_shown = 20;

Json as_json(const Balance& balance) {
  Json brokers = Json::array();
  for (const Balance::BrokerLoad& load : balance.brokers) {
    const Json planned = Json::object({{"leaders", load.planned_leaders},
                                       {"replicas", load.planned_replicas},
                                       {"bytes", load.planned_bytes}});
    brokers.push_back(Json::object({{"broker", load.broker_id.value},
                                    {"leaders", load.leaders},
                                    {"replicas", load.replicas},
                                    {"bytes", load.bytes},
                                    {"planned", planned}}));
  }
  Json moves = Json::array();
  for (const Balance::Move& move : balance.moves) {
    moves.push_back(Json::object({{"topic", move.topic},
                                  {"partition", move.partition_index},
                                  {"replicas", ids_as_json(move.replicas)},
                                  {"target", ids_as_json(move.target)},
                                  {"bytes_to_copy", move.bytes_to_copy},
                                  {"begun", move.begun}}));
  }
  return Json::object({{"running", balance.running},
                       {"obstacle", balance.obstacle ? Json(*balance.obstacle) : Json()},
                       {"brokers", brokers},
                       {"moves", moves}});
}

std::string loads_as_text(const Balance& balance) {
  const auto change = [](const std::string& now, const std::string& then) {
    return now == then ? now : now + " -> " + then;
  };
  Table table({"broker", "leaders", "replicas", "disk"});
  for (const Balance::BrokerLoad& load : balance.brokers) {
    table.add({load.broker_id.value,
               change(std::to_string(load.leaders), std::to_string(load.planned_leaders)),
               change(std::to_string(load.replicas), std::to_string(load.planned_replicas)),
               change(readable_size(load.bytes), readable_size(load.planned_bytes))});
  }
  return table.as_text();
}

std::string plan_as_text(const Balance& balance) {
  std::string text = loads_as_text(balance) + '\n';
  Table table({"topic", "partition", "from", "to", "to_copy"});
  int64_t bytes = 0;
  size_t shown = 0;
  for (const Balance::Move& move : balance.moves) {
    bytes += move.bytes_to_copy;
    if (shown++ < most_moves_shown)
      table.add({move.topic, move.partition_index, ids_as_text(move.replicas), ids_as_text(move.target),
                 readable_size(move.bytes_to_copy)});
  }
  if (shown > 0) text += table.as_text();
  if (shown > most_moves_shown)
    text += fmt::format("and {} more, which --json lists\n", shown - most_moves_shown);
  if (shown > 0)
    text += fmt::format("\n{} to change, and {} to copy. ",
                        counted(std::ssize(balance.moves), "partition", "partitions"), readable_size(bytes));
  if (balance.obstacle)
    return text +
           fmt::format("The balancer has to wait: {}.\n", escape_control_characters(*balance.obstacle));
  if (balance.running) return text + "The balancer is running.\n";
  const bool leaders_in_place = std::ranges::all_of(
      balance.brokers, [](const auto& load) { return load.leaders == load.planned_leaders; });
  return text + (shown == 0 && leaders_in_place ? "The cluster is balanced.\n" : "Run it with --execute.\n");
}

Task<Result<>> stop(Brokers& brokers, bool json) {
  if (Result<> set = co_await set_cluster_setting(brokers, running_key, std::nullopt); !set) co_return set;
  const Result<Balance> balance = co_await describe_balance(brokers);
  if (!balance) co_return std::unexpected(balance.error());
  protocol::AlterPartitionReassignmentsRequest request;
  for (const Balance::Move& move : balance->moves) {
    if (move.begun && !move.necessary) request.topics.push_back({move.topic, {{move.partition_index}}});
  }
  const auto response = co_await insist(brokers, request);
  if (!response) co_return std::unexpected(response.error());
  // The others have ended meanwhile, or cannot do without their new replicas.
  const int64_t cancelled = std::ranges::count_if(response->responses, [](const auto& topic) {
    return !topic.partitions.empty() && topic.partitions.front().error_code == protocol::ErrorCode::none;
  });
  co_return print(
      json ? Json::object({{"running", false}, {"cancelled", cancelled}}).line()
           : fmt::format("Stopped the balancer, and cancelled {}.\n", counted(cancelled, "move", "moves")));
}

Task<Result<>> balance(Brokers& brokers, BalanceOptions options, bool json) {
  Result<Balance> plan = co_await describe_balance(brokers, true);
  if (!plan) co_return std::unexpected(plan.error());
  if (options.throttle) {
    const std::string rate = std::to_string(*options.throttle);
    if (Result<> set = co_await set_cluster_setting(brokers, "balancer.bytes.per.second", rate); !set)
      co_return set;
  }
  if (options.stop) co_return co_await stop(brokers, json);
  if (!options.execute) co_return print(json ? as_json(*plan).line() : plan_as_text(*plan));
  if (plan->obstacle && !plan->running)
    co_return fail(Failure::other, "cannot balance the cluster: {}", *plan->obstacle);

  if (Result<> set = co_await set_cluster_setting(brokers, running_key, "true"); !set) co_return set;
  plan->running = true;
  if (options.no_wait) co_return print(json ? as_json(*plan).line() : plan_as_text(*plan));
  const Chore chore{"Balancing", [](const Balance::Move& /*move*/) { return true; },
                    [](const Balance& now) { return !now.running; }};
  plan = co_await await_chore(brokers, chore, json);
  if (!plan) co_return std::unexpected(plan.error());
  co_return print(json ? as_json(*plan).line() : loads_as_text(*plan));
}

Task<Result<>> set_replicas(Brokers& brokers, ToolOptions tool, BalanceOptions options) {
  const int16_t count = options.replication_factor;
  Result<Topic> topic = co_await brokers.existing_topic(tool.topic);
  if (!topic) co_return std::unexpected(topic.error());
  const auto has_more = [count](const auto& partition) {
    return std::ssize(partition.replica_nodes) > count;
  };
  if (std::ranges::any_of(topic->partitions, has_more)) {
    const std::string action = fmt::format("delete all but {} of each partition of {}",
                                           counted(count, "copy", "copies"), tool.topic);
    if (Result<> agreed = co_await confirm(brokers.loop(), action, tool.yes); !agreed) co_return agreed;
  }
  const protocol::SetReplicaCountRequest request{tool.topic, count};
  if (Result<> set = co_await order(brokers, request, "change the replication factor"); !set) co_return set;

  const auto is_of_the_topic = [&tool](const Balance::Move& move) { return move.topic == tool.topic; };
  const Chore chore{"Changing " + tool.topic, is_of_the_topic, [](const Balance& /*now*/) { return true; }};
  const auto is_reached = [count](const auto& partition) {
    return std::ssize(partition.replica_nodes) == count;
  };
  if (!options.no_wait) {
    const Result<Balance> done = co_await await_chore(brokers, chore, tool.json);
    if (!done) co_return std::unexpected(done.error());
    topic = co_await brokers.existing_topic(tool.topic);
    if (!topic) co_return std::unexpected(topic.error());
    if (!std::ranges::all_of(topic->partitions, is_reached))
      co_return fail(Failure::other, "topic '{}' has not got there: {}", tool.topic,
                     done->obstacle.value_or("its replicas were changed meanwhile"));
  }
  co_return print(
      tool.json
          ? Json::object({{"topic", tool.topic}, {"replication_factor", count}, {"done", !options.no_wait}})
                .line()
          : fmt::format("Topic {} {} {}.\n", tool.topic, options.no_wait ? "is getting" : "has",
                        counted(count, "replica", "replicas")));
}

}  // namespace

Result<> balance_cluster(const ToolOptions& tool, const BalanceOptions& options) {
  return with_brokers(tool, [&](Brokers& brokers) { return balance(brokers, options, tool.json); });
}

Result<> set_replication_factor(const ToolOptions& tool, const BalanceOptions& options) {
  return with_brokers(tool, [&](Brokers& brokers) { return set_replicas(brokers, tool, options); });
}

}  // namespace skidway::cli
