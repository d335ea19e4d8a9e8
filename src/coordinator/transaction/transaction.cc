#include "coordinator/transaction/transaction.h"

#include <algorithm>

#include "coordinator/records.h"
#include "metadata/features.h"
#include "protocol/messages/transaction_log_value.h"

namespace skidway::coordinator {
namespace {

using State = Transaction::State;

// The one after it is kept for the markers that fence its owner.
constexpr int16_t last_usable_epoch = INT16_MAX - 1;

constexpr ErrorCode needs_id = ErrorCode::coordinator_load_in_progress;
constexpr ErrorCode needs_markers = ErrorCode::concurrent_transactions;

ErrorCode check_owner(const Transaction& current, Producer claimed) {
  if (current.is_ending() && claimed == current.successor()) return needs_markers;
  if (!claimed.id.known() || claimed.id != current.producer.id) return ErrorCode::invalid_producer_id_mapping;
  return claimed.epoch == current.producer.epoch ? ErrorCode::none : ErrorCode::producer_fenced;
}

Ruling prepare(Transaction next, bool commit, int16_t protocol, bool bump, const Circumstances& given) {
  if (bump) {
    if (next.producer.epoch >= last_usable_epoch) {
      if (!given.spare_id.known()) return {needs_id};
      next.next_id = given.spare_id;
    }
    next.last_epoch = next.producer.epoch;
    if (next.producer.epoch < INT16_MAX) ++next.producer.epoch;
  }
  if (next.is_idle()) next.started_ms = given.now_ms;
  next.state = commit ? State::prepare_commit : State::prepare_abort;
  next.protocol = protocol;
  return {ErrorCode::none, std::move(next)};
}

// For a request to end a transaction that is decided.
Ruling confirm(const Transaction& current, bool commit) {
  const bool committed = current.state == State::prepare_commit || current.state == State::complete_commit;
  const bool same = current.state != State::empty && committed == commit;
  return {same ? ErrorCode::none : ErrorCode::invalid_txn_state};
}

// Whether it is who the producer was before the decision that gave it a new epoch.
bool is_predecessor(const Transaction& current, Producer claimed) {
  if (current.state == State::empty || current.state == State::ongoing) return false;
  // Otherwise the epoch came from InitProducerId, and is a rival's.
  if (current.protocol < metadata::epoch_per_transaction_version) return false;
  if (claimed.id == current.producer.id)
    return claimed.epoch + 1 == current.producer.epoch && current.successor().epoch <= last_usable_epoch;
  return claimed.id.known() && claimed == Producer{current.previous_id, last_usable_epoch} &&
         current.producer.epoch == 0;
}

}  // namespace

Ruling init(const Transaction& current, Producer claimed, int32_t timeout_ms, const Circumstances& given) {
  const bool continues = claimed.id.known() && current.producer.id.known();
  const bool repeats =
      continues && claimed.epoch == current.last_epoch &&
      claimed.id == (current.producer.epoch == 0 ? current.previous_id : current.producer.id);
  if (continues && claimed != current.successor() && !repeats) return {ErrorCode::producer_fenced};
  if (current.is_ending()) return {needs_markers};
  if (current.state == State::ongoing) {
    Ruling abort = prepare(current, false, given.level, true, given);
    if (!abort.next) return abort;
    if (!continues) abort.next->last_epoch = -1;
    return {needs_markers, std::move(abort.next)};
  }

  Transaction next{.producer = current.producer,
                   .previous_id = current.previous_id,
                   .last_epoch = continues ? claimed.epoch : int16_t{-1},
                   .timeout_ms = timeout_ms};
  const int epoch = current.producer.epoch + (repeats ? 0 : 1);
  if (current.producer.id.known() && epoch <= last_usable_epoch) {
    next.producer.epoch = static_cast<int16_t>(epoch);
  } else if (given.spare_id.known()) {
    next.previous_id = std::exchange(next.producer, {given.spare_id, 0}).id;
  } else {
    return {needs_id};
  }
  return {ErrorCode::none, std::move(next)};
}

Ruling add(const Transaction& current, Producer claimed, std::span<const TopicPartition> partitions,
           int16_t protocol, const Circumstances& given) {
  const Ruling known = verify(current, claimed, partitions);
  if (known.error != ErrorCode::transaction_abortable) return {known.error};
  Transaction next = current;
  if (next.is_idle()) next.started_ms = given.now_ms;
  next.state = State::ongoing;
  next.last_epoch = -1;
  next.protocol = protocol;
  next.partitions.insert(partitions.begin(), partitions.end());
  return {ErrorCode::none, std::move(next)};
}

Ruling verify(const Transaction& current, Producer claimed, std::span<const TopicPartition> partitions) {
  if (const ErrorCode error = check_owner(current, claimed); error != ErrorCode::none) return {error};
  if (current.is_ending()) return {needs_markers};
  const auto is_in = [&](const TopicPartition& partition) { return current.partitions.contains(partition); };
  const bool known = current.state == State::ongoing && std::ranges::all_of(partitions, is_in);
  return {known ? ErrorCode::none : ErrorCode::transaction_abortable};
}

Ruling end(const Transaction& current, Producer claimed, bool commit, int16_t protocol,
           const Circumstances& given) {
  const bool bumps = protocol >= metadata::epoch_per_transaction_version;
  if (bumps ? is_predecessor(current, claimed) : claimed == current.producer && current.is_ending())
    return confirm(current, commit);
  if (const ErrorCode error = check_owner(current, claimed); error != ErrorCode::none) return {error};
  if (current.state == State::ongoing) return prepare(current, commit, protocol, bumps, given);
  if (!bumps) return confirm(current, commit);
  // The producer cannot know whether a request that would begin a transaction is still on its way.
  return commit ? Ruling{ErrorCode::invalid_txn_state} : prepare(current, false, protocol, true, given);
}

Ruling time_out(const Transaction& current, const Circumstances& given) {
  if (current.state != State::ongoing) return {};
  return prepare(current, false, given.level, true, given);
}

Transaction completed(const Transaction& current) {
  Transaction next = current;
  next.state = current.state == State::prepare_commit ? State::complete_commit : State::complete_abort;
  next.partitions.clear();
  if (current.next_id.known()) next.previous_id = current.producer.id;
  next.producer = current.successor();
  next.next_id = ProducerId();
  return next;
}

Bytes Transaction::encode(int16_t level) const {
  protocol::TransactionLogValue value{.producer_id = producer.id,
                                      .previous_producer_id = previous_id,
                                      .next_producer_id = next_id,
                                      .producer_epoch = producer.epoch,
                                      .next_producer_epoch = static_cast<int16_t>(next_id.known() ? 0 : -1),
                                      .transaction_timeout_ms = timeout_ms,
                                      .transaction_status = std::to_underlying(state),
                                      .transaction_last_update_timestamp_ms = updated_ms,
                                      .transaction_start_timestamp_ms = started_ms,
                                      .client_transaction_version = protocol,
                                      .last_producer_epoch = last_epoch};
  value.transaction_partitions.emplace();
  for (const auto& [topic, index] : partitions) {
    auto& topics = *value.transaction_partitions;
    if (topics.empty() || topics.back().topic != topic) topics.push_back({topic});
    topics.back().partition_ids.push_back(index);
  }
  if (state == State::empty) value.transaction_partitions.reset();
  return encode_value(value, level >= metadata::tagged_transaction_records_version ? 1 : 0);
}

Result<Transaction> Transaction::decode(const Bytes& value) {
  const auto stored = SKIDWAY_TRY(decode_value<protocol::TransactionLogValue>(value));
  const State state{stored.transaction_status};
  if (state < State::empty || state > State::complete_abort)
    return fail(Failure::corrupt, "a transaction is in the unknown state {}", stored.transaction_status);
  Transaction transaction{.producer = {stored.producer_id, stored.producer_epoch},
                          .previous_id = stored.previous_producer_id,
                          .next_id = stored.next_producer_id,
                          .last_epoch = stored.last_producer_epoch,
                          .timeout_ms = stored.transaction_timeout_ms,
                          .state = state,
                          .updated_ms = stored.transaction_last_update_timestamp_ms,
                          .started_ms = stored.transaction_start_timestamp_ms,
                          .protocol = stored.client_transaction_version};
  if (transaction.is_idle() || !stored.transaction_partitions) return transaction;
  for (const auto& [topic, indexes] : *stored.transaction_partitions) {
    for (const int32_t index : indexes) transaction.partitions.insert({topic, index});
  }
  return transaction;
}

}  // namespace skidway::coordinator
