#include <set>

#include "broker/handlers.h"
#include "broker/transaction_home.h"
#include "broker/transaction_link.h"
#include "metadata/features.h"

namespace skidway::broker {
namespace {

using Request = protocol::AddPartitionsToTxnRequest;
using Response = protocol::AddPartitionsToTxnResponse;

constexpr int16_t first_version_with_fenced = 2;
constexpr int16_t first_version_for_brokers = 4;

// Each just once, in the result too. If one does not exist, the result is complete and the answer is false.
bool list_partitions(const metadata::Image& image,
                     const std::vector<Request::AddPartitionsToTxnTopic>& topics,
                     Response::AddPartitionsToTxnResult& result, std::vector<TopicPartition>& partitions) {
  std::set<const metadata::Partition*> seen;
  bool all_exist = true;
  for (const auto& [topic, indexes] : topics) {
    result.topic_results.push_back({topic});
    for (const int32_t index : indexes) {
      const metadata::Partition* known = image.partition(topic, index);
      if (known != nullptr && !seen.insert(known).second) continue;
      if (known != nullptr) partitions.push_back({topic, index});
      all_exist = all_exist && known != nullptr;
      result.topic_results.back().results_by_partition.push_back(
          {index,
           known != nullptr ? ErrorCode::operation_not_attempted : ErrorCode::unknown_topic_or_partition});
    }
  }
  return all_exist;
}

void enlist(Broker& broker, Request request, int16_t protocol, runtime::Callback<Response> done) {
  const auto results = std::make_shared<Collection<Response>>(std::move(done));
  results->response.results_by_transaction.resize(request.transactions.size());
  for (size_t i = 0; i < request.transactions.size(); ++i) {
    auto& asked = request.transactions[i];
    auto& result = results->response.results_by_transaction[i];
    result.transactional_id = asked.transactional_id;
    coordinator::Enlistment enlistment{std::move(asked.transactional_id),
                                       {asked.producer_id, asked.producer_epoch},
                                       {},
                                       asked.verify_only,
                                       protocol,
                                       asked.least_coordinator_epoch};
    if (!list_partitions(broker.image(), asked.topics, result, enlistment.partitions)) continue;
    results->expect();
    broker.ask<ErrorCode>(
        home_of_transaction(broker, result.transactional_id),
        [enlistment = std::move(enlistment)](Broker& there, auto answer) mutable {
          there.transactions().enlist(std::move(enlistment), std::move(answer));
        },
        [results, &result](ErrorCode error) {
          for (auto& topic : result.topic_results) {
            for (auto& partition : topic.results_by_partition) partition.partition_error_code = error;
          }
          results->arrived();
        });
  }
  results->arrived();
}

}  // namespace

void enlist_for_leader(Broker& broker, Request request, runtime::Callback<Response> done) {
  enlist(broker, std::move(request), metadata::epoch_per_transaction_version, std::move(done));
}

void handle(Broker& broker, Exchange<Request> exchange) {
  Request& request = exchange.request;
  const int16_t version = exchange.version();
  if (version >= first_version_for_brokers)
    return enlist_for_leader(broker, std::move(request), exchange.take_reply());
  request.transactions = {{std::move(request.v3_and_below_transactional_id), request.v3_and_below_producer_id,
                           request.v3_and_below_producer_epoch, false,
                           std::move(request.v3_and_below_topics)}};
  enlist(broker, std::move(request), 0, [version, reply = exchange.take_reply()](Response response) mutable {
    response.results_by_topic_v3_and_below = std::move(response.results_by_transaction.front().topic_results);
    for (auto& topic : response.results_by_topic_v3_and_below) {
      for (auto& [index, error] : topic.results_by_partition)
        error = fencing_for(error, version, first_version_with_fenced);
    }
    reply(response);
  });
}

}  // namespace skidway::broker
