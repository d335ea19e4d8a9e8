#include "cli/balancer_link.h"

#include "cli/output.h"
#include "cli/progress.h"
#include "config/changes.h"
#include "metadata/image.h"
#include "protocol/messages/incremental_alter_configs_request.h"

namespace skidway::cli {

using protocol::ErrorCode;
using runtime::Task;

Task<Result<Balance>> describe_balance(Brokers& brokers, bool even_out) {
  const protocol::DescribeBalanceRequest request{even_out};
  Result<Balance> balance = co_await insist(brokers, request);
  if (balance && balance->error_code != ErrorCode::none)
    co_return fail(Failure::other, "cannot ask the balancer: {}",
                   explain(balance->error_code, balance->error_message));
  co_return balance;
}

Task<Result<>> set_cluster_setting(Brokers& brokers, std::string key, std::optional<std::string> value) {
  const config::Operation operation = value ? config::Operation::set : config::Operation::remove;
  protocol::IncrementalAlterConfigsRequest request;
  request.resources = {{metadata::ConfigResource::broker, "", {{key, std::to_underlying(operation), value}}}};
  const auto response = co_await insist(brokers, request);
  if (!response) co_return std::unexpected(response.error());
  for (const auto& result : response->responses) {
    if (result.error_code != ErrorCode::none)
      co_return fail(Failure::other, "cannot set {}: {}", key,
                     explain(result.error_code, result.error_message));
  }
  co_return Result<>();
}

Task<Result<Balance>> await_chore(Brokers& brokers, Chore chore, bool json) {
  constexpr int64_t worth_counting_bytes = 16 << 20;
  std::optional<ProgressBar> bar;
  bool in_bytes = false;
  int64_t total = 0;
  std::optional<std::string> obstacle;
  while (true) {
    const Result<Balance> balance = co_await describe_balance(brokers);
    if (!balance) co_return balance;
    int64_t moves = 0;
    int64_t bytes = 0;
    for (const Balance::Move& move : balance->moves) {
      if (!chore.includes(move)) continue;
      ++moves;
      bytes += move.bytes_to_copy;
    }
    if (!bar && moves > 0) {
      in_bytes = bytes >= worth_counting_bytes;
      bar.emplace(chore.title, in_bytes ? "bytes" : "partitions", json);
    }
    const int64_t left = in_bytes ? bytes + moves : moves;
    total = std::max(total, left);
    if (bar)
      bar->update(total - left, total, in_bytes ? counted(moves, "partition", "partitions") + " left" : "");
    if (moves == 0 && chore.is_done(*balance)) co_return balance;
    if (std::exchange(obstacle, balance->obstacle) != balance->obstacle && obstacle) {
      if (bar) bar->finish();
      const std::string line = json ? Json::object({{"waiting", *obstacle}}).line()
                                    : fmt::format("Waiting: {}.\n", escape_control_characters(*obstacle));
      if (const Result<> printed = print(line); !printed) co_return std::unexpected(printed.error());
    }
    co_await runtime::sleep(brokers.loop(), retry_delay);
  }
}

}  // namespace skidway::cli
