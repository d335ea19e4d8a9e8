// The transactions that one loop coordinates: those kept in the partitions of __transaction_state that this
// broker leads there. A request for any other is answered with NOT_COORDINATOR.
//
// A reply may be called within the call that takes it.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "config/settings.h"
#include "coordinator/pattern.h"
#include "coordinator/shards.h"
#include "coordinator/transaction/host.h"
#include "protocol/messages/describe_transactions_response.h"
#include "protocol/messages/list_transactions_request.h"
#include "replication/replica_set.h"

namespace skidway::coordinator {

class TransactionShard;

// A request for partitions to be in a transaction.
struct Enlistment {
  std::string transactional_id;
  Producer producer;
  std::vector<TopicPartition> partitions;
  // They have to be in it already.
  bool verify_only = false;
  // The level of transaction.version whose protocol the producer speaks.
  int16_t protocol = 0;
  LeaderEpoch least_coordinator_epoch;
};

class Transactions {
 public:
  // With who the producer is from now on, unless there is an error.
  using Reply = runtime::Callback<ErrorCode, Producer>;

  // Before the replicas' first `apply`. All three outlive it.
  Transactions(replication::ReplicaSet& replicas, TransactionHost& host, const config::Settings& settings);
  ~Transactions();

  // The partition of __transaction_state that holds the id, wherever it is led.
  int32_t partition_of(std::string_view id) const;

  void init(const std::string& id, Producer claimed, int32_t timeout_ms, Reply reply);
  void enlist(Enlistment enlistment, runtime::Callback<ErrorCode> reply);
  // Its topic need not exist yet.
  void enlist_offsets(const std::string& id, Producer claimed, int32_t offsets_partition, Reply reply);
  void end(const std::string& id, Producer claimed, bool commit, int16_t protocol, Reply reply);

  protocol::DescribeTransactionsResponse::TransactionState describe(const std::string& id) const;
  using Listing = protocol::ListTransactionsResponse;
  // By every filter but the pattern, which is left to `keep_matching`, for the listings of all loops at once.
  Listing list(const protocol::ListTransactionsRequest& request) const;
  void keep_matching(const std::string& pattern, Listing listing, runtime::Callback<Listing> done);

 private:
  Result<TransactionShard*, ErrorCode> shard_of(std::string_view id) const;
  template <class Rule>
  void apply(const std::string& id, Rule rule, Reply reply);

  replication::ReplicaSet& replicas_;
  const config::Settings& settings_;
  PatternChecker patterns_;
  Shards<TransactionShard> shards_;
};

}  // namespace skidway::coordinator
