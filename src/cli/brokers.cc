#include "cli/brokers.h"

#include <algorithm>

#include "protocol/messages/metadata_request.h"

namespace skidway::cli {
namespace {

using protocol::ErrorCode;
using runtime::Task;

constexpr Duration metadata_timeout = 5s;
// For a broker that was started, or a topic that was created, a moment ago.
constexpr Duration patience = 2s;

}  // namespace

bool is_transient(ErrorCode code) {
  switch (code) {
    case ErrorCode::unknown_topic_or_partition:
    case ErrorCode::unknown_topic_id:
    case ErrorCode::leader_not_available:
    case ErrorCode::not_leader_or_follower:
    case ErrorCode::replica_not_available:
    case ErrorCode::fenced_leader_epoch:
    case ErrorCode::unknown_leader_epoch:
    case ErrorCode::offset_not_available:
    case ErrorCode::request_timed_out:
    case ErrorCode::network_exception:
    case ErrorCode::not_enough_replicas:
    case ErrorCode::not_enough_replicas_after_append:
    case ErrorCode::kafka_storage_error:
    case ErrorCode::coordinator_load_in_progress:
    case ErrorCode::coordinator_not_available:
    case ErrorCode::not_controller:
      return true;
    default:
      return false;
  }
}

std::string explain(ErrorCode code, const std::optional<std::string>& message) {
  return message && !message->empty() ? fmt::format("{}: {}", code, *message) : fmt::format("{}", code);
}

std::unexpected<Error> no_such_topic(const std::string& name) {
  return fail(
      Failure::not_found,
      "topic '{}' does not exist. `skidway topic list` shows those that do, and `skidway topic create` "
      "makes one",
      name);
}

Result<> check_partition(const Topic& topic, std::optional<int32_t> partition) {
  if (!partition || *partition < std::ssize(topic.partitions)) return {};
  return fail(Failure::not_found, "topic '{}' has no partition {}: choose one from 0 to {}",
              topic.name.value_or(""), *partition, topic.partitions.size() - 1);
}

Brokers::Brokers(runtime::Loop& loop, std::vector<Endpoint> bootstrap_servers)
    : loop_(loop), candidates_(std::move(bootstrap_servers)) {}

Task<Result<>> Brokers::connect() {
  const Instant deadline = loop_.now() + patience;
  const std::vector<std::string> no_topics;
  while (true) {
    const auto answer = co_await metadata(no_topics, false);
    if (answer) co_return Result<>{};
    if (answer.error().kind == Failure::invalid) co_return std::unexpected(answer.error());
    if (loop_.now() >= deadline) {
      co_return fail(Failure::refused,
                     "no broker answers ({}). Start a cluster with `skidway dev`, or name a running one with "
                     "--bootstrap-server; if it has TLS or SASL, give --command-config too",
                     answer.error().message);
    }
    co_await runtime::sleep(loop_, retry_delay);
  }
}

Task<Result<std::vector<Topic>>> Brokers::all_topics() { return metadata(std::nullopt, false); }

Task<Result<Topic>> Brokers::topic(std::string name, bool create) {
  const std::vector<std::string> names{name};
  auto topics = co_await metadata(names, create);
  if (!topics) co_return std::unexpected(topics.error());
  if (topics->size() != 1) co_return fail(Failure::corrupt, "the broker did not describe topic '{}'", name);
  co_return std::move(topics->front());
}

Task<Result<Topic>> Brokers::existing_topic(std::string name, bool create) {
  const Instant began = loop_.now();
  while (true) {
    Result<Topic> found = co_await topic(name, create);
    if (!found || (found->error_code == ErrorCode::none && !found->partitions.empty())) co_return found;
    const ErrorCode code = found->error_code;
    const Duration waited = loop_.now() - began;
    if (code == ErrorCode::unknown_topic_or_partition && waited >= (create ? 5 * patience : patience)) {
      co_return no_such_topic(name);
    }
    if (code == ErrorCode::invalid_topic_exception) {
      co_return fail(Failure::invalid,
                     "'{}' is not a topic's name: use up to 249 letters, digits, '.', '_' and '-'", name);
    }
    if (!is_transient(code) || waited >= request_timeout) {
      co_return fail(Failure::other, "cannot use topic '{}': {}", name, code);
    }
    co_await runtime::sleep(loop_, retry_delay);
  }
}

Task<Result<std::vector<Topic>>> Brokers::metadata(std::optional<std::vector<std::string>> names,
                                                   bool create) {
  protocol::MetadataRequest request;
  request.allow_auto_topic_creation = create;
  if (names) {
    for (const std::string& name : *names) request.topics->emplace_back().name = name;
  } else {
    request.topics.reset();
  }
  std::string failures;
  bool all_refuse_us = true;
  for (size_t left = candidates_.size(); left > 0; --left) {
    auto response = co_await any().call(request, metadata_timeout);
    if (!response) {
      all_refuse_us &= response.error().kind == Failure::invalid;
      failures += (failures.empty() ? "" : "; ") + response.error().message;
      std::ranges::rotate(candidates_, candidates_.begin() + 1);
      continue;
    }
    for (const auto& broker : response->brokers) {
      const Endpoint address{broker.host, static_cast<uint16_t>(broker.port)};
      addresses_[broker.node_id] = address;
      if (std::ranges::count(candidates_, address) == 0) candidates_.push_back(address);
    }
    for (Topic& topic : response->topics) {
      std::ranges::sort(topic.partitions, {}, [](const auto& each) { return each.partition_index; });
    }
    co_return std::move(response->topics);
  }
  co_return fail(all_refuse_us ? Failure::invalid : Failure::closed, "{}", failures);
}

std::vector<NodeId> Brokers::ids() const {
  std::vector<NodeId> ids;
  for (const auto& [id, address] : addresses_) ids.push_back(id);
  return ids;
}

rpc::Client& Brokers::any() { return client(for_metadata_, candidates_.front()); }

rpc::Client* Brokers::broker(NodeId id) {
  const auto address = addresses_.find(id);
  return address == addresses_.end() ? nullptr : &client(for_records_, address->second);
}

rpc::Client& Brokers::client(Clients& clients, const Endpoint& endpoint) {
  return clients.try_emplace(endpoint, loop_, endpoint, "skidway-cli").first->second;
}

}  // namespace skidway::cli
