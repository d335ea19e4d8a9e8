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
    for (const auto& [topic, indexes] : asked.topics) {
      // No such name is a topic's, and each of its partitions would hold a copy.
      const std::string name = topic.substr(0, metadata::longest_topic_name + 1);
      result.topic_results.push_back({topic});
      for (const int32_t index : indexes) {
        enlistment.partitions.push_back({name, index});
        result.topic_results.back().results_by_partition.push_back({index});
      }
    }
    results->expect();
    broker.ask<std::vector<ErrorCode>>(
        home_of_transaction(broker, result.transactional_id),
        [enlistment = std::move(enlistment)](Broker& there, auto answer) mutable {
          there.transactions().enlist(std::move(enlistment), std::move(answer));
        },
        [results, &result](const std::vector<ErrorCode>& errors) {
          auto error = errors.begin();
          for (auto& topic : result.topic_results) {
            for (auto& partition : topic.results_by_partition) partition.partition_error_code = *error++;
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
