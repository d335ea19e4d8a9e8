// An idempotent producer for one topic. Records are queued, and `flush` has them acknowledged by all in-sync
// replicas, once each and in order, through changes of leader. A partition has one batch under way at a time.
#pragma once

#include <deque>
#include <optional>

#include "cli/brokers.h"
#include "protocol/compression.h"
#include "protocol/messages/produce_request.h"
#include "protocol/messages/produce_response.h"

namespace skidway::cli {

// The partition that the Java client chooses.
int32_t partition_for_key(ByteSpan key, size_t partitions);

class Producer {
 public:
  // `timeout` is how long to go on trying while nothing is acknowledged.
  Producer(Brokers& brokers, Topic topic, protocol::Compression compression, Duration timeout);

  // Without a partition the key decides; records without either fill one partition after another.
  void queue(std::optional<int32_t> partition, std::optional<Bytes> key, Bytes value);
  runtime::Task<Result<>> flush();

  int64_t acknowledged() const { return acknowledged_; }

 private:
  struct Record {
    std::optional<Bytes> key;
    Bytes value;

    size_t size() const { return value.size() + (key ? key->size() : 0); }
  };
  struct Partition {
    std::deque<Record> queued;
    Bytes batch;  // Of the first `batched` records. It is sent unchanged until its fate is known.
    int32_t batched = 0;
    int32_t sequence = 0;
  };

  runtime::Task<Result<>> get_producer_id();
  runtime::Task<Result<>> send_round(Duration timeout);
  std::map<NodeId, protocol::ProduceRequest> requests_by_leader(Duration timeout);
  void build_batch(Partition& partition);
  Result<> take_answer(const protocol::ProduceResponse::PartitionProduceResponse& answer);

  Brokers& brokers_;
  Topic topic_;
  protocol::Compression compression_;
  protocol::Compressor compressor_;
  Duration timeout_;
  std::vector<Partition> partitions_;
  ProducerId producer_id_;
  int16_t producer_epoch_ = -1;
  size_t batch_limit_bytes_;
  uint64_t first_keyless_partition_;
  uint64_t keyless_bytes_ = 0;
  int64_t queued_ = 0;
  int64_t acknowledged_ = 0;
  std::string obstacle_;  // Why the last round left something undone.
};

}  // namespace skidway::cli
