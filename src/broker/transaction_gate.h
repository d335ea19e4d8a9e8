// Lets a transaction's batches into a partition only once its coordinator knows of that partition, and so
// will send it a marker (KIP-890). Without this, a batch that came after its transaction's end would open one
// that nobody ends.
//
// A producer's batches pass in the order in which they came. Only the first of a transaction costs a request.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/queue.h"
#include "coordinator/shard.h"
#include "replication/replica_set.h"

namespace skidway::broker {

class TransactionLink;

class TransactionGate {
 public:
  using ErrorCode = protocol::ErrorCode;

  struct Claim {
    // Shared, since a request may bring a long one for very many partitions.
    std::shared_ptr<const std::string> transactional_id;
    coordinator::Producer producer;
    // The producer speaks the newer protocol, and leaves it to the leader to add the partition.
    bool adds_partition = false;
  };

  TransactionGate(replication::ReplicaSet& replicas, TransactionLink& link)
      : replicas_(replicas), link_(link) {}

  // `proceed` may be called within this call. Unless it gets an error, it appends before it returns. Apart
  // from the partition's own errors, it gets:
  //   NOT_ENOUGH_REPLICAS, CONCURRENT_TRANSACTIONS        the coordinator cannot say now
  //   TRANSACTION_ABORTABLE                               the transaction lacks the partition
  //   INVALID_PRODUCER_EPOCH, INVALID_PRODUCER_ID_MAPPING the id has another owner
  void admit(replication::Partition& partition, Claim claim, runtime::Callback<ErrorCode> proceed);

 private:
  using Key = std::pair<const replication::Partition*, ProducerId>;
  struct Waiter {
    Claim claim;
    runtime::Callback<ErrorCode> proceed;
  };
  // The first is being asked about.
  struct Line {
    std::shared_ptr<replication::Partition> partition;
    Queue<Waiter> waiters;
  };

  // Nothing if the coordinator has to be asked.
  std::optional<ErrorCode> verdict_at_hand(replication::Partition& partition, const Claim& claim) const;
  void advance(Key key);
  void ask(Key key);

  replication::ReplicaSet& replicas_;
  TransactionLink& link_;
  std::map<Key, Line> lines_;
  runtime::Lifetime lifetime_;
};

}  // namespace skidway::broker
