// `cluster drain`, `resume` and `decommission`.

#include "cli/balance.h"
#include "cli/balancer_link.h"
#include "cli/confirm.h"
#include "cli/controllers.h"
#include "cli/output.h"
#include "metadata/image.h"
#include "protocol/messages/set_broker_duty_request.h"
#include "protocol/messages/unregister_broker_request.h"

namespace skidway::cli {
namespace {

using metadata::Duty;
using runtime::Task;

Task<Result<>> set_duty(Brokers& brokers, NodeId broker, Duty duty, std::string_view verb,
                        bool validate_only = false) {
  return order(brokers, protocol::SetBrokerDutyRequest{broker, std::to_underlying(duty), validate_only},
               fmt::format("{} broker {}", verb, broker));
}

Task<Result<bool>> drain(Brokers& brokers, NodeId broker, bool json) {
  if (const Result<> set = co_await set_duty(brokers, broker, Duty::drained, "drain"); !set)
    co_return std::unexpected(set.error());
  const auto topics = co_await brokers.all_topics();
  if (!topics) co_return std::unexpected(topics.error());
  std::vector<std::string> led;
  Json names = Json::array();
  for (const Topic& topic : *topics) {
    for (const auto& partition : topic.partitions) {
      if (partition.leader_id != broker) continue;
      names.push_back(
          led.emplace_back(fmt::format("{}-{}", topic.name.value_or(""), partition.partition_index)));
    }
  }
  const std::string text =
      led.empty() ? fmt::format("Broker {0} leads nothing, until `skidway cluster resume {0}`.\n", broker)
                  : fmt::format(
                        "Broker {} is drained, but still leads {}, such as {}: no other broker can. It hands "
                        "each over once another replica is in sync.\n",
                        broker, counted(std::ssize(led), "partition", "partitions"),
                        escape_control_characters(led.front()));
  if (const Result<> printed =
          print(json ? Json::object({{"broker", broker.value}, {"leads", names}}).line() : text);
      !printed)
    co_return std::unexpected(printed.error());
  co_return led.empty();
}

Task<Result<>> resume(Brokers& brokers, NodeId broker, bool json) {
  if (Result<> set = co_await set_duty(brokers, broker, Duty::full, "resume"); !set) co_return set;
  co_return print(json ? Json::object({{"broker", broker.value}, {"resumed", true}}).line()
                       : fmt::format("Broker {} is back in service.\n", broker));
}

Task<Result<>> decommission(Brokers& brokers, ToolOptions tool, NodeId broker, bool waits) {
  if (Result<> possible = co_await set_duty(brokers, broker, Duty::leaving, "decommission", true); !possible)
    co_return possible;
  const Result<std::optional<std::string>> vote = co_await weigh_vote(brokers, broker);
  if (!vote) co_return std::unexpected(vote.error());
  const std::string action =
      fmt::format("move all replicas off broker {}, and remove it{}", broker, *vote ? ", and " + **vote : "");
  if (Result<> agreed = co_await confirm(brokers.loop(), action, tool.yes); !agreed) co_return agreed;
  if (Result<> set = co_await set_duty(brokers, broker, Duty::leaving, "decommission"); !set) co_return set;
  if (!waits) {
    co_return print(
        tool.json
            ? Json::object({{"broker", broker.value}, {"removed", false}}).line()
            : fmt::format("Broker {} is being emptied. Run this again, without --no-wait, to remove it.\n",
                          broker));
  }

  const auto leaves_it = [broker](const Balance::Move& move) {
    return std::ranges::count(move.replicas, broker) > 0 && move.necessary;
  };
  const auto find = [broker](const Balance& now) {
    return std::ranges::find(now.brokers, broker, &Balance::BrokerLoad::broker_id);
  };
  const auto is_over = [find](const Balance& now) {
    return find(now) == now.brokers.end() || find(now)->replicas == 0 ||
           find(now)->duty != std::to_underlying(Duty::leaving);
  };
  const Chore chore{fmt::format("Emptying broker {}", broker), leaves_it, is_over};
  const Result<Balance> emptied = co_await await_chore(brokers, chore, tool.json);
  if (!emptied) co_return std::unexpected(emptied.error());
  if (find(*emptied) != emptied->brokers.end() && find(*emptied)->duty != std::to_underlying(Duty::leaving))
    co_return fail(Failure::other, "broker {} has been put back in service meanwhile", broker);

  if (*vote) {
    if (Result<> taken = co_await take_vote(brokers, broker); !taken) co_return taken;
  }
  const protocol::UnregisterBrokerRequest request{broker};
  const auto removed = co_await insist(brokers, request);
  if (!removed) co_return std::unexpected(removed.error());
  // The first try may have succeeded, and its answer gone with the broker.
  if (removed->error_code != protocol::ErrorCode::none &&
      removed->error_code != protocol::ErrorCode::broker_id_not_registered)
    co_return fail(Failure::other, "cannot remove broker {}: {}", broker,
                   explain(removed->error_code, removed->error_message));
  co_return print(tool.json ? Json::object({{"broker", broker.value}, {"removed", true}}).line()
                            : fmt::format("Removed broker {}. If it is running, it now stops.\n", broker));
}

}  // namespace

Result<bool> drain_broker(const ToolOptions& tool, const BalanceOptions& options) {
  return with_brokers(tool,
                      [&](Brokers& brokers) { return drain(brokers, NodeId(options.broker), tool.json); });
}

Result<> resume_broker(const ToolOptions& tool, const BalanceOptions& options) {
  return with_brokers(tool,
                      [&](Brokers& brokers) { return resume(brokers, NodeId(options.broker), tool.json); });
}

Result<> decommission_broker(const ToolOptions& tool, const BalanceOptions& options) {
  return with_brokers(tool, [&](Brokers& brokers) {
    return decommission(brokers, tool, NodeId(options.broker), !options.no_wait);
  });
}

}  // namespace skidway::cli
