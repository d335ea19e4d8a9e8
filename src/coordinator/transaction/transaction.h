// What the coordinator keeps of one transactional id, and the rules by which that changes. Each rule is a
// function of the state and a request, and does no I/O.
//
//   empty, complete ──add──▶ ongoing ──end, timeout, init──▶ prepare ──all markers written──▶ complete
//
// The outcome is decided when the record of `prepare` commits. Whoever coordinates then writes the markers.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "coordinator/shard.h"

namespace skidway::coordinator {

struct Transaction {
  // Kafka's numbers. The last two are never stored.
  enum class State : int8_t {
    empty,
    ongoing,
    prepare_commit,
    prepare_abort,
    complete_commit,
    complete_abort,
    dead,
    prepare_epoch_fence,
  };
  static constexpr std::string_view state_names[] = {"Empty",        "Ongoing",          "PrepareCommit",
                                                     "PrepareAbort", "CompleteCommit",   "CompleteAbort",
                                                     "Dead",         "PrepareEpochFence"};

  static Result<Transaction> decode(const Bytes& value);
  // For a cluster at that level of transaction.version.
  Bytes encode(int16_t level) const;

  std::string_view state_name() const { return state_names[std::to_underlying(state)]; }
  bool is_ending() const { return state == State::prepare_commit || state == State::prepare_abort; }
  bool is_idle() const { return state != State::ongoing && !is_ending(); }
  // What the producer goes on with.
  Producer successor() const { return next_id.known() ? Producer{next_id, 0} : producer; }

  // Its id is unknown before the first InitProducerId.
  Producer producer;
  // Around a change of id, which comes when the epochs are used up.
  ProducerId previous_id, next_id;
  // The one before this, if its owner may ask again for the bump.
  int16_t last_epoch = -1;
  int32_t timeout_ms = 0;
  State state = State::empty;
  std::set<TopicPartition> partitions;
  int64_t updated_ms = -1;
  int64_t started_ms = -1;
  // The level of transaction.version whose protocol the producer speaks.
  int16_t protocol = 0;
};

struct Circumstances {
  int64_t now_ms = 0;
  // The cluster's transaction.version.
  int16_t level = 0;
  // One that nobody has, if any is at hand.
  ProducerId spare_id;
};

// Two errors ask for the rule to be applied again: CONCURRENT_TRANSACTIONS once the markers are written, and
// COORDINATOR_LOAD_IN_PROGRESS with a spare id.
struct Ruling {
  ErrorCode error = ErrorCode::none;
  std::optional<Transaction> next;
};

// `claimed` has an unknown id unless the producer asks for a new epoch of its own.
Ruling init(const Transaction& current, Producer claimed, int32_t timeout_ms, const Circumstances& given);
Ruling add(const Transaction& current, Producer claimed, std::span<const TopicPartition> partitions,
           int16_t protocol, const Circumstances& given);
// Whether the producer may write to the partitions now.
Ruling verify(const Transaction& current, Producer claimed, std::span<const TopicPartition> partitions);
Ruling end(const Transaction& current, Producer claimed, bool commit, int16_t protocol,
           const Circumstances& given);
// It does nothing unless the transaction is ongoing.
Ruling time_out(const Transaction& current, const Circumstances& given);
// For one that is ending, and has all its markers.
Transaction completed(const Transaction& current);

}  // namespace skidway::coordinator
