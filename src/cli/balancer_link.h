// What tools ask of the controller's balancer, through any broker.
#pragma once

#include <functional>

#include "cli/brokers.h"
#include "protocol/messages/describe_balance_request.h"

namespace skidway::cli {

using Balance = protocol::DescribeBalanceResponse;

// For a request that may be repeated. It outlasts a change of the controller, and the loss of the broker
// asked.
template <class Request>
runtime::Task<Result<typename Request::Response>> insist(Brokers& brokers, Request request) {
  const Instant deadline = brokers.loop().now() + request_timeout;
  while (true) {
    auto response = co_await brokers.any().call(request, request_timeout);
    if (response) co_return std::move(*response);
    if (response.error().kind == Failure::unsupported)
      co_return fail(
          Failure::unsupported,
          "only skidway can do that, and this broker is Kafka's. Use kafka-reassign-partitions.sh");
    if (brokers.loop().now() >= deadline) {
      co_return fail(Failure::closed,
                     "no controller answers ({}). Check that the quorum is up, and that skidway leads it",
                     response.error().message);
    }
    co_await runtime::sleep(brokers.loop(), retry_delay);
    const std::vector<std::string> no_topics;
    std::ignore = co_await brokers.topics(no_topics);
  }
}

// The same, where an error in the answer is a failure. `deed` completes "cannot ...".
template <class Request>
runtime::Task<Result<>> order(Brokers& brokers, Request request, std::string deed) {
  const auto response = co_await insist(brokers, std::move(request));
  if (!response) co_return fail(response.error().kind, "cannot {}: {}", deed, response.error().message);
  if (response->error_code == protocol::ErrorCode::none) co_return Result<>();
  co_return fail(Failure::other, "cannot {}: {}", deed,
                 response->error_message.value_or(explain(response->error_code)));
}

// With `even_out`, the moves are those of a run, even if there is none.
runtime::Task<Result<Balance>> describe_balance(Brokers& brokers, bool even_out = false);

// As the cluster's default.
runtime::Task<Result<>> set_cluster_setting(Brokers& brokers, std::string key,
                                            std::optional<std::string> value);

struct Chore {
  std::string title;
  std::function<bool(const Balance::Move&)> includes;
  // Asked once none of its moves is left.
  std::function<bool(const Balance&)> is_done;
};
// Shows its progress, and what holds it up, until it is done.
runtime::Task<Result<Balance>> await_chore(Brokers& brokers, Chore chore, bool json);

}  // namespace skidway::cli
