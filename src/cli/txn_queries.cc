#include "cli/txn_queries.h"

#include <algorithm>
#include <map>
#include <set>

#include "cli/coordinators.h"
#include "metadata/topic_name.h"
#include "protocol/messages/describe_producers_request.h"
#include "protocol/messages/describe_transactions_request.h"
#include "protocol/messages/init_producer_id_request.h"
#include "protocol/messages/write_txn_markers_request.h"

namespace skidway::cli {
namespace {

using protocol::ErrorCode;
using runtime::Task;
using OpenTransactions = std::vector<OpenTransaction>;

// For a leader to be elected, or a coordinator to load.
constexpr Duration patience = 5s;

// Repeats `attempt` while it fails with `Failure::closed`, which here stands for any trouble that may pass.
template <class Attempt>
auto with_patience(Brokers& brokers, Attempt attempt) -> decltype(attempt()) {
  const Instant end = brokers.loop().now() + patience;
  while (true) {
    auto result = co_await attempt();
    if (result || result.error().kind != Failure::closed || brokers.loop().now() >= end) co_return result;
    co_await runtime::sleep(brokers.loop(), retry_delay);
  }
}

Failure failure_of(ErrorCode code) { return is_transient(code) ? Failure::closed : Failure::other; }
Failure failure_of(const Error& error) {
  return error.kind == Failure::unsupported ? error.kind : Failure::closed;
}

Task<Result<OpenTransactions>> ask_leaders(Brokers& brokers, std::vector<Topic> topics,
                                           std::optional<int32_t> only) {
  std::map<NodeId, protocol::DescribeProducersRequest> requests;
  for (const Topic& topic : topics) {
    for (const auto& partition : topic.partitions) {
      const TopicPartition name{topic.name.value_or(""), partition.partition_index};
      if (only && name.partition != *only) continue;
      if (brokers.broker(partition.leader_id) == nullptr)
        co_return fail(Failure::closed, "{} has no leader", name);
      auto& asked = requests[partition.leader_id].topics;
      if (asked.empty() || asked.back().name != name.topic) asked.push_back({name.topic});
      asked.back().partition_indexes.push_back(name.partition);
    }
  }
  OpenTransactions open;
  for (const auto& [leader, request] : requests) {
    const auto response = co_await brokers.broker(leader)->call(request, request_timeout);
    if (!response) co_return fail(failure_of(response.error()), "{}", response.error().message);
    for (const auto& topic : response->topics) {
      for (const auto& partition : topic.partitions) {
        const TopicPartition name{topic.name, partition.partition_index};
        if (partition.error_code != ErrorCode::none) {
          co_return fail(failure_of(partition.error_code), "cannot describe the producers of {}: {}", name,
                         explain(partition.error_code, partition.error_message));
        }
        for (const auto& producer : partition.active_producers) {
          const OpenTransaction each{name, leader, producer};
          if (each.start().known()) open.push_back(each);
        }
      }
    }
  }
  co_return open;
}

Task<Result<OpenTransactions>> open_in(Brokers& brokers, std::string name, std::optional<int32_t> partition) {
  Result<std::vector<Topic>> topics;
  if (name.empty()) {
    topics = co_await brokers.all_topics();
    if (!topics) co_return std::unexpected(topics.error());
  } else {
    const Result<Topic> topic = co_await brokers.existing_topic(name);
    if (!topic) co_return std::unexpected(topic.error());
    if (Result<> exists = check_partition(*topic, partition); !exists)
      co_return std::unexpected(exists.error());
    topics->push_back(*topic);
  }
  co_return co_await ask_leaders(brokers, *topics, partition);
}

using Leaders = std::vector<std::pair<NodeId, LeaderEpoch>>;

// The leaders of the state topic, each of which has just answered as one. None if it does not exist yet.
Task<Result<Leaders>> find_coordinators(Brokers& brokers) {
  const Result<Topic> topic = co_await brokers.topic(std::string(metadata::transactions_topic));
  if (!topic) co_return std::unexpected(topic.error());
  if (topic->error_code != ErrorCode::none && topic->error_code != ErrorCode::unknown_topic_or_partition)
    co_return fail(failure_of(topic->error_code), "cannot find the coordinators: {}", topic->error_code);
  const std::vector<Topic> topics{*topic};
  const auto answered = co_await ask_leaders(brokers, topics, std::nullopt);
  if (!answered) co_return std::unexpected(answered.error());
  Leaders leaders;
  for (const auto& each : topic->partitions) leaders.emplace_back(each.leader_id, each.leader_epoch);
  co_return leaders;
}

Task<Result<std::vector<ListedTransaction>>> ask_every_broker(Brokers& brokers,
                                                              protocol::ListTransactionsRequest request) {
  std::vector<ListedTransaction> listed;
  const Result<Leaders> before = co_await find_coordinators(brokers);
  if (!before) co_return std::unexpected(before.error());
  std::set<NodeId> coordinators;
  for (const auto& [id, epoch] : *before) coordinators.insert(id);
  // Someone has to judge the filters.
  if (coordinators.empty() && !brokers.ids().empty()) coordinators.insert(brokers.ids().front());
  for (const NodeId id : coordinators) {
    const auto response = co_await brokers.broker(id)->call(request, request_timeout);
    if (!response) co_return fail(failure_of(response.error()), "{}", response.error().message);
    if (response->error_code == ErrorCode::invalid_regular_expression) {
      co_return fail(Failure::invalid, "'{}' is not a regular expression",
                     request.transactional_id_pattern.value_or(""));
    }
    if (response->error_code != ErrorCode::none) {
      co_return fail(failure_of(response->error_code), "cannot list the transactions of broker {}: {}", id,
                     response->error_code);
    }
    for (const auto& each : response->transaction_states)
      listed.push_back({each.transactional_id, each.producer_id, each.transaction_state, id});
  }
  // A broker says nothing of the ids that it has just given up, or has yet to take over.
  const Result<Leaders> after = co_await find_coordinators(brokers);
  if (!after) co_return std::unexpected(after.error());
  if (*before != *after) co_return fail(Failure::closed, "the coordinators keep changing");
  std::ranges::sort(listed, {}, &ListedTransaction::id);
  co_return listed;
}

// The transactional id that will write a marker for each producer and partition.
using Claims = std::map<std::pair<ProducerId, TopicPartition>, std::string>;

Task<Result<Claims>> find_claims(Brokers& brokers, std::set<ProducerId> producers) {
  protocol::ListTransactionsRequest request;
  request.producer_id_filters.assign(producers.begin(), producers.end());
  const auto listed = co_await find_transactions(brokers, request);
  if (!listed) co_return std::unexpected(listed.error());
  Claims claims;
  for (const ListedTransaction& each : *listed) {
    const Result<Transaction> described = co_await describe_transaction(brokers, each.id);
    if (!described && described.error().kind == Failure::not_found) continue;
    if (!described) co_return std::unexpected(described.error());
    for (const auto& [topic, indexes] : described->topics) {
      for (const int32_t index : indexes) claims[{described->producer_id, {topic, index}}] = each.id;
    }
  }
  co_return claims;
}

}  // namespace

bool is_open(const Transaction& transaction) {
  return transaction.transaction_state == "Ongoing" || transaction.transaction_state.starts_with("Prepare");
}

std::string abort_command(const OpenTransaction& transaction) {
  return fmt::format("skidway txn abort --topic {} --partition {} --start-offset {}",
                     transaction.partition.topic, transaction.partition.partition, transaction.start());
}

Task<Result<std::vector<ListedTransaction>>> find_transactions(Brokers& brokers,
                                                               protocol::ListTransactionsRequest request) {
  return with_patience(brokers, [&brokers, request] { return ask_every_broker(brokers, request); });
}

Task<Result<Transaction>> describe_transaction(Brokers& brokers, std::string id) {
  const protocol::DescribeTransactionsRequest request{{id}};
  const auto error_of = [](const auto& response) { return first_error(response.transaction_states); };
  const auto answer = co_await ask_coordinator(brokers, Coordinated::transaction, id, request, error_of);
  if (!answer) co_return std::unexpected(answer.error());
  if (answer->error == ErrorCode::transactional_id_not_found)
    co_return fail(Failure::not_found, "there is no transactional id '{}'. See `skidway txn list`", id);
  if (answer->error != ErrorCode::none)
    co_return fail(Failure::other, "cannot describe transactional id '{}': {}", id, answer->error);
  co_return answer->response.transaction_states[0];
}

Task<Result<OpenTransactions>> find_open_transactions(Brokers& brokers, std::string topic,
                                                      std::optional<int32_t> partition) {
  const auto look = [&brokers, topic, partition] { return open_in(brokers, topic, partition); };
  Result<OpenTransactions> open = co_await with_patience(brokers, look);
  if (!open || open->empty()) co_return open;
  std::set<ProducerId> producers;
  for (const OpenTransaction& each : *open) producers.insert(each.producer.producer_id);
  const Result<Claims> claims = co_await find_claims(brokers, producers);
  if (!claims) co_return std::unexpected(claims.error());

  // One that has ended meanwhile is not claimed either. Only one that is open before and after can hang.
  const Result<OpenTransactions> later = co_await with_patience(brokers, look);
  if (!later) co_return later;
  const auto place = [](const OpenTransaction& each) { return std::pair(each.partition, each.start()); };
  std::set<std::pair<TopicPartition, Offset>> still_open;
  for (const OpenTransaction& each : *later) still_open.insert(place(each));
  std::erase_if(*open, [&](const OpenTransaction& each) { return !still_open.contains(place(each)); });
  for (OpenTransaction& each : *open) {
    const auto claim = claims->find({each.producer.producer_id, each.partition});
    if (claim != claims->end()) each.transactional_id = claim->second;
  }
  std::ranges::sort(*open, {}, place);
  co_return open;
}

Task<Result<>> fence_producer(Brokers& brokers, Transaction transaction) {
  const std::string id = transaction.transactional_id;
  const protocol::InitProducerIdRequest request{id, transaction.transaction_timeout_ms};
  const auto error_of = [](const auto& response) { return response.error_code; };
  const auto answer = co_await ask_coordinator(brokers, Coordinated::transaction, id, request, error_of);
  if (!answer) co_return std::unexpected(answer.error());
  if (answer->error == ErrorCode::none) co_return Result<>();
  co_return fail(Failure::other, "cannot fence the producer of '{}': {}", id, answer->error);
}

Task<Result<>> write_abort_marker(Brokers& brokers, OpenTransaction transaction) {
  const auto& [name, leader, producer, id] = transaction;
  protocol::WriteTxnMarkersRequest request;
  // With the epochs that the partition knows, it is refused if the producer or a coordinator has moved on.
  request.markers = {{.producer_id = producer.producer_id,
                      .producer_epoch = static_cast<int16_t>(producer.producer_epoch),
                      .transaction_result = false,
                      .topics = {{name.topic, {name.partition}}},
                      .coordinator_epoch = std::max(producer.coordinator_epoch, LeaderEpoch(0))}};
  const auto response = co_await brokers.broker(leader)->call(request, request_timeout);
  const bool is_answered = response && !response->markers.empty() && !response->markers[0].topics.empty();
  const ErrorCode code =
      is_answered ? first_error(response->markers[0].topics[0].partitions) : ErrorCode::unknown_server_error;
  if (code == ErrorCode::none) co_return Result<>();
  co_return fail(Failure::other, "the marker for {} was not acknowledged: {}. See `skidway txn describe`",
                 name, response ? explain(code) : response.error().message);
}

}  // namespace skidway::cli
