// What the tools ask a cluster about transactions, and the two ways in which they end one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/brokers.h"
#include "protocol/messages/describe_producers_response.h"
#include "protocol/messages/describe_transactions_response.h"
#include "protocol/messages/list_transactions_request.h"

namespace skidway::cli {

struct ListedTransaction {
  std::string id;
  ProducerId producer_id;
  std::string state;
  NodeId coordinator;
};
using Transaction = protocol::DescribeTransactionsResponse::TransactionState;

// A transaction as a partition sees it.
struct OpenTransaction {
  TopicPartition partition;
  NodeId leader;
  protocol::DescribeProducersResponse::ProducerState producer;
  // Nothing if it is hanging: no coordinator will ever end it.
  std::optional<std::string> transactional_id;

  Offset start() const { return producer.current_txn_start_offset; }
};

bool is_open(const Transaction& transaction);
// What an operator types to end one that is hanging.
std::string abort_command(const OpenTransaction& transaction);

// Ordered by id. It fails rather than leave out what one of the coordinators has.
runtime::Task<Result<std::vector<ListedTransaction>>> find_transactions(
    Brokers& brokers, protocol::ListTransactionsRequest request);
// `Failure::not_found` if there is none.
runtime::Task<Result<Transaction>> describe_transaction(Brokers& brokers, std::string id);
// Ordered by partition and start. Without a topic, those of all topics.
runtime::Task<Result<std::vector<OpenTransaction>>> find_open_transactions(Brokers& brokers,
                                                                           std::string topic,
                                                                           std::optional<int32_t> partition);

// Starts a new epoch, as a new instance of the producer would. The coordinator aborts what is open.
runtime::Task<Result<>> fence_producer(Brokers& brokers, Transaction transaction);
runtime::Task<Result<>> write_abort_marker(Brokers& brokers, OpenTransaction transaction);

}  // namespace skidway::cli
