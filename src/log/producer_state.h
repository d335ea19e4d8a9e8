// What a partition remembers of its idempotent producers: the epoch and the last five batches of each, so
// that a retried batch is recognised and a gap in the sequence is refused, and where each open transaction
// began.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/queue.h"
#include "base/result.h"
#include "log/aborts.h"
#include "log/batch_header.h"
#include "protocol/error_code.h"

namespace skidway::log {

// What a leader knows of a batch beyond its bytes.
struct Origin {
  // A coordinator's batches have no sequence.
  bool coordinator = false;
  // The producer takes a new epoch for each transaction (KIP-890).
  bool epoch_per_transaction = false;
  // Of a marker. It rises from each transaction of the producer to the next, under one coordinator.
  Offset decision;
  // The leader has just refused a batch, which may have been this producer's first.
  bool after_refusal = false;
};

struct ProducerSummary {
  bool operator==(const ProducerSummary&) const = default;

  ProducerId id;
  int16_t epoch = -1;
  int32_t last_sequence = -1;
  int64_t timestamp_ms = -1;
  // Of its last marker.
  LeaderEpoch coordinator_epoch;
  // Unknown unless a transaction is open.
  Offset transaction_start;
  Offset last_written;
  // Of its last batch of records in this epoch.
  Offset last_offset;
};

class ProducerState {
 public:
  // With the nodes of the map, and the allocator's share.
  static constexpr size_t bytes_per_producer = 208;

  // From and to the contents of the .snapshot file of an offset.
  static std::optional<ProducerState> decode(ByteSpan snapshot, Offset offset);
  Bytes encode() const;

  // An error if the batch may not come next; its first offset if it is a retry; otherwise an unknown offset.
  Result<Offset, protocol::ErrorCode> check(const BatchHeader& batch, const Origin& origin,
                                            bool log_never_written) const;
  // Gives the transaction that the batch aborts.
  std::optional<AbortedTransaction> apply(const BatchHeader& batch, const Origin& origin = {});
  bool has_written_since(Offset offset) const { return last_written_ >= offset; }

  // Where the first transaction starts that is open, or whose marker is not below `committed`.
  std::optional<Offset> first_unstable_offset(Offset committed);

  // For a state from before records that have gone, among which their markers may have been.
  void close_transactions();

  // Neither forgets a producer whose transaction is open.
  // Forgets producers that have not written since a call at least `expiration_ms` ago. The timestamps of
  // their records, which they choose themselves, play no part.
  void expire(int64_t now_ms, int64_t expiration_ms);
  // Forgets those that have been silent longest.
  void shrink_to(size_t count);

  size_t size() const { return producers_.size(); }
  // Its id is unknown if the producer is.
  ProducerSummary summary_of(ProducerId id) const;
  // By id.
  std::vector<ProducerSummary> summaries() const;

 private:
  struct Batch {
    Offset last_offset;
    int32_t last_sequence = -1;
    int32_t offset_delta = 0;
  };
  struct Producer {
    int16_t epoch = -1;
    uint8_t batch_count = 0;
    LeaderEpoch coordinator_epoch;
    int64_t timestamp_ms = -1;
    int64_t idle_since_ms = -1;
    Offset transaction_start;
    Offset last_written;
    // Of the last marker that this log took as a leader's.
    Offset decision;
    std::array<Batch, 5> batches;  // Oldest first.

    void remember(Batch batch);
    protocol::ErrorCode check_marker(const BatchHeader& batch, const Origin& origin) const;
    Result<Offset, protocol::ErrorCode> check_sequence(const BatchHeader& batch) const;
    ProducerSummary summary(ProducerId id) const;
  };
  struct Ended {
    Offset start, marker;
  };

  std::optional<AbortedTransaction> end_transaction(Producer& producer, const BatchHeader& batch);

  std::map<ProducerId, Producer> producers_;
  Offset last_written_;
  // The first offsets of the open transactions, and of those whose markers may yet be truncated.
  std::set<Offset> open_, ending_;
  Queue<Ended> ended_;
};

}  // namespace skidway::log
