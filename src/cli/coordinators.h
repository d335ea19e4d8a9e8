// Sends the request of a tool to the coordinator of a group or a transactional id.
#pragma once

#include <string>

#include "cli/brokers.h"
#include "protocol/messages/find_coordinator_request.h"

namespace skidway::cli {

// As FindCoordinator numbers them.
enum class Coordinated : uint8_t { group = 0, transaction = 1 };

// The first error in a list of answers. A list that is empty is no answer.
protocol::ErrorCode first_error(const auto& parts) {
  for (const auto& part : parts) {
    if (part.error_code != protocol::ErrorCode::none) return part.error_code;
  }
  return parts.empty() ? protocol::ErrorCode::unknown_server_error : protocol::ErrorCode::none;
}

template <class Response>
struct Outcome {
  Response response;
  protocol::ErrorCode error = protocol::ErrorCode::none;
};

// Goes on through changes of coordinator, and while it is busy, for as long as a request may take.
template <class Request, class ErrorOf>
runtime::Task<Result<Outcome<typename Request::Response>>> ask_coordinator(
    Brokers& brokers, Coordinated kind, std::string id, Request request, ErrorOf error_of,
    int16_t highest_version = Request::max_version) {
  using protocol::ErrorCode;
  const protocol::FindCoordinatorRequest lookup{id, static_cast<int8_t>(kind), {id}};
  const auto build = [request](int16_t /*version*/) { return request; };
  std::string trouble;
  for (const Instant end = brokers.loop().now() + request_timeout; brokers.loop().now() < end;) {
    if (!trouble.empty()) {
      co_await runtime::sleep(brokers.loop(), retry_delay);
      std::ignore = co_await brokers.topics({});
    }
    trouble = "it has no coordinator";
    const auto found = co_await brokers.any().call(lookup, request_timeout);
    rpc::Client* coordinator = found && first_error(found->coordinators) == ErrorCode::none
                                   ? brokers.broker(found->coordinators[0].node_id)
                                   : nullptr;
    if (coordinator == nullptr) continue;
    const runtime::Future<rpc::Client::Answer<Request>> answer;
    coordinator->send_versioned<Request>(build, request_timeout, answer.callback(), highest_version);
    rpc::Client::Answer<Request> response = co_await answer;
    if (!response && response.error().kind == Failure::unsupported)
      co_return std::unexpected(response.error());
    const ErrorCode error = response ? error_of(*response) : ErrorCode::not_coordinator;
    if (error != ErrorCode::not_coordinator && error != ErrorCode::coordinator_not_available &&
        error != ErrorCode::coordinator_load_in_progress && error != ErrorCode::concurrent_transactions)
      co_return Outcome<typename Request::Response>{std::move(*response), error};
    trouble = response ? explain(error) : response.error().message;
  }
  co_return fail(Failure::timed_out, "cannot reach {} '{}': {}",
                 kind == Coordinated::group ? "group" : "transactional id", id, trouble);
}

}  // namespace skidway::cli
