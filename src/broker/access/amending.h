// What the rules share. They change a response on its way out, so that no handler has to know of them.
#pragma once

#include <fmt/ranges.h>

#include <ranges>

#include "broker/access/rules.h"

namespace skidway::broker {

// `change` gets the response, unless it comes from a controller that is not active.
template <class Request, class Change>
void amend(Exchange<Request>& exchange, Change change) {
  exchange.raw.reply = [send = std::move(exchange.raw.reply), version = exchange.version(),
                        change = std::move(change)](rpc::Reply reply) mutable {
    if (reply.kind != rpc::Reply::Kind::send || reply.misdirected) return send(std::move(reply));
    auto response = protocol::decode<typename Request::Response>(*reply.body.gather(), version);
    if (!response) return send(rpc::Reply::refuse("its answer could not be checked against the ACLs"));
    change(*response);
    reply.body = protocol::encode(*response, version);
    send(std::move(reply));
  };
}

// Takes out the items for which `refusal` gives an answer, and adds those answers to the response's list.
template <class Request, class Item, class Answer, class Refuse>
void sift(Exchange<Request>& exchange, std::vector<Item>& items,
          std::vector<Answer> Request::Response::* answers, Refuse refusal) {
  std::vector<Answer> refused;
  std::erase_if(items, [&](const Item& item) {
    std::optional<Answer> answer = refusal(item);
    if (answer) refused.push_back(std::move(*answer));
    return answer.has_value();
  });
  if (refused.empty()) return;
  amend(exchange, [answers, refused = std::move(refused)](typename Request::Response& response) mutable {
    std::ranges::move(refused, std::back_inserter(response.*answers));
  });
}

// The answer for a topic, all of whose partitions have the error. `answer` has its name already.
template <class Answer, class Partitions>
Answer fail_partitions(Answer answer, const Partitions& asked, ErrorCode error) {
  for (const auto& partition : asked) {
    auto& failed = answer.partitions.emplace_back();
    if constexpr (std::integral<std::remove_cvref_t<decltype(partition)>>) {
      failed.partition_index = partition;
    } else {
      failed.partition_index = partition.partition_index;
    }
    failed = with_error(failed, error);
  }
  return answer;
}

// The outermost error of a response, or else the first.
template <class Part>
ErrorCode first_error(const Part& part) {
  ErrorCode error = ErrorCode::none;
  const auto look_into = [&error](const auto& list) {
    for (const auto& each : list) error = error == ErrorCode::none ? first_error(each) : error;
  };
  if constexpr (requires { part.error_code; }) error = part.error_code;
  if constexpr (requires { part.topics; }) look_into(part.topics);
  if constexpr (requires { part.partitions; }) look_into(part.partitions);
  if constexpr (requires { part.responses; }) look_into(part.responses);
  if constexpr (requires { part.results; }) look_into(part.results);
  if constexpr (requires { part.entries; }) look_into(part.entries);
  if constexpr (requires { part.filter_results; }) look_into(part.filter_results);
  return error;
}

// Writes a change to the audit log once it is answered, with `describe(item)` for its first items.
template <class Request, class Items, class Describe>
bool audit(const Access& access, Exchange<Request>& exchange, const Items& items, Describe describe) {
  constexpr size_t most_named = 100;
  if constexpr (requires { exchange.request.validate_only; }) {
    if (exchange.request.validate_only) return true;
  }
  if (std::ranges::empty(items)) return true;
  std::vector<std::string> named;
  for (const auto& item : items | std::views::take(most_named))
    named.push_back(fmt::format("{:.1000}", describe(item)));
  if (items.size() > most_named) named.push_back(fmt::format("and {} more", items.size() - most_named));
  const std::string change =
      fmt::format("{} by {}: {}", api_name(Request::api_key), access.sender(), fmt::join(named, "; "));
  amend(exchange, [log = access.audit(), change](const typename Request::Response& response) {
    const ErrorCode error = first_error(response);
    error == ErrorCode::none ? log.info("{}", change) : log.info("{}. The answer has {}", change, error);
  });
  return true;
}

template <class Request>
bool audit(const Access& access, Exchange<Request>& exchange, std::string subject) {
  return audit(access, exchange, std::array{std::move(subject)}, std::identity());
}

}  // namespace skidway::broker
