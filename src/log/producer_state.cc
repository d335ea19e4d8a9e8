#include "log/producer_state.h"

#include <algorithm>

#include "base/big_endian.h"
#include "protocol/record_batch.h"

namespace skidway::log {
namespace {

using protocol::ErrorCode;

// A version, a checksum of all that follows it, and the number of entries.
constexpr int16_t snapshot_version = 1;
constexpr size_t checksummed_from = 6;
constexpr size_t entries_from = 10;
constexpr size_t entry_size = 46;

// Sequences run from 0 to INT32_MAX and then start again.
int32_t advance_sequence(int32_t sequence, int64_t distance) {
  return static_cast<int32_t>((sequence + distance) & INT32_MAX);
}

}  // namespace

void ProducerState::Producer::remember(Batch batch) {
  if (batch_count == batches.size()) {
    std::shift_left(batches.begin(), batches.end(), 1);
    --batch_count;
  }
  batches[batch_count++] = batch;
}

Result<Offset, ErrorCode> ProducerState::Producer::check_sequence(const BatchHeader& batch) const {
  int32_t expected = 0;
  if (batch.producer_epoch == epoch) {
    const int64_t delta = batch.last_offset - batch.base_offset;
    const int32_t last_sequence = advance_sequence(batch.base_sequence, delta);
    for (const Batch& earlier : std::span(batches).first(batch_count)) {
      if (earlier.last_sequence == last_sequence && earlier.offset_delta == delta) {
        return earlier.last_offset - delta;
      }
      expected = advance_sequence(earlier.last_sequence, 1);
    }
  }
  if (batch.base_sequence != expected) return std::unexpected(ErrorCode::out_of_order_sequence_number);
  return Offset();
}

ErrorCode ProducerState::Producer::check_marker(const BatchHeader& batch, const Origin& origin) const {
  if (batch.marker->coordinator_epoch < coordinator_epoch) return ErrorCode::transaction_coordinator_fenced;
  if (!transaction_start.known()) return ErrorCode::none;
  // A marker that comes again must not end the transaction that has begun since.
  const bool same_epoch = origin.epoch_per_transaction && batch.producer_epoch == epoch && epoch != INT16_MAX;
  const bool same_decision = origin.decision.known() && origin.decision <= decision &&
                             batch.marker->coordinator_epoch == coordinator_epoch;
  return same_epoch || same_decision ? ErrorCode::invalid_producer_epoch : ErrorCode::none;
}

Result<Offset, ErrorCode> ProducerState::check(const BatchHeader& batch, const Origin& origin,
                                               bool log_never_written) const {
  const auto found = producers_.find(batch.producer_id);
  if (found == producers_.end()) {
    // Its earlier batches may have expired, unless there never were any or its epoch is new.
    const bool first = log_never_written || origin.epoch_per_transaction || origin.after_refusal;
    if (first && !batch.control && batch.base_sequence != 0)
      return std::unexpected(ErrorCode::out_of_order_sequence_number);
    return Offset();
  }
  const Producer& producer = found->second;
  if (batch.producer_epoch < producer.epoch) return std::unexpected(ErrorCode::invalid_producer_epoch);
  if (batch.marker) {
    if (const ErrorCode error = producer.check_marker(batch, origin); error != ErrorCode::none)
      return std::unexpected(error);
  }
  if (!batch.transactional && producer.transaction_start.known())
    return std::unexpected(ErrorCode::invalid_txn_state);
  return batch.control || origin.coordinator ? Offset() : producer.check_sequence(batch);
}

std::optional<AbortedTransaction> ProducerState::apply(const BatchHeader& batch, const Origin& origin) {
  if (!batch.producer_id.known()) return std::nullopt;
  Producer& producer = producers_[batch.producer_id];
  if (batch.producer_epoch != producer.epoch) producer.batch_count = 0;
  producer.epoch = batch.producer_epoch;
  producer.timestamp_ms = batch.max_timestamp_ms;
  producer.idle_since_ms = -1;
  producer.last_written = last_written_ = batch.last_offset;
  if (batch.marker) {
    if (std::exchange(producer.coordinator_epoch, batch.marker->coordinator_epoch) !=
        batch.marker->coordinator_epoch)
      producer.decision = Offset();
    producer.decision = std::max(producer.decision, origin.decision);
  }
  if (batch.control) return end_transaction(producer, batch);

  // What compaction has emptied holds nobody back, and on another replica its marker may be gone.
  if (batch.transactional && !batch.empty && !producer.transaction_start.known())
    open_.insert(producer.transaction_start = batch.base_offset);
  const auto delta = static_cast<int32_t>(batch.last_offset - batch.base_offset);
  producer.remember({batch.last_offset, advance_sequence(batch.base_sequence, delta), delta});
  return std::nullopt;
}

std::optional<AbortedTransaction> ProducerState::end_transaction(Producer& producer,
                                                                 const BatchHeader& batch) {
  const Offset start = std::exchange(producer.transaction_start, Offset());
  if (!start.known()) return std::nullopt;
  ending_.insert(open_.extract(start));
  ended_.push_back({start, batch.last_offset});
  if (!batch.marker || batch.marker->commit) return std::nullopt;
  return AbortedTransaction{batch.producer_id, start, batch.last_offset,
                            open_.empty() ? batch.last_offset + 1 : *open_.begin()};
}

std::optional<Offset> ProducerState::first_unstable_offset(Offset committed) {
  while (!ended_.empty() && ended_.front().marker < committed) ending_.erase(ended_.pop_front().start);
  if (ending_.empty()) return open_.empty() ? std::nullopt : std::optional(*open_.begin());
  return open_.empty() ? *ending_.begin() : std::min(*open_.begin(), *ending_.begin());
}

void ProducerState::close_transactions() {
  for (auto& [id, producer] : producers_) producer.transaction_start = Offset();
  open_.clear();
}

void ProducerState::expire(int64_t now_ms, int64_t expiration_ms) {
  for (auto entry = producers_.begin(); entry != producers_.end();) {
    Producer& producer = entry->second;
    if (producer.idle_since_ms < 0) producer.idle_since_ms = now_ms;
    const bool expired =
        now_ms - producer.idle_since_ms >= expiration_ms && !producer.transaction_start.known();
    entry = expired ? producers_.erase(entry) : std::next(entry);
  }
}

void ProducerState::shrink_to(size_t count) {
  if (producers_.size() <= count) return;
  std::vector<std::pair<Offset, ProducerId>> idle;
  for (const auto& [id, producer] : producers_) {
    if (!producer.transaction_start.known()) idle.emplace_back(producer.last_written, id);
  }
  const auto kept = idle.begin() + static_cast<ptrdiff_t>(std::min(idle.size(), producers_.size() - count));
  std::ranges::nth_element(idle, kept);
  for (const auto& [offset, id] : std::span(idle.begin(), kept)) producers_.erase(id);
}

ProducerSummary ProducerState::Producer::summary(ProducerId id) const {
  const Batch last = batch_count == 0 ? Batch() : batches[batch_count - 1];
  return {
      id,           epoch,           last.last_sequence, timestamp_ms, coordinator_epoch, transaction_start,
      last_written, last.last_offset};
}

ProducerSummary ProducerState::summary_of(ProducerId id) const {
  const auto found = producers_.find(id);
  return found == producers_.end() ? ProducerSummary() : found->second.summary(id);
}

std::vector<ProducerSummary> ProducerState::summaries() const {
  std::vector<ProducerSummary> all;
  all.reserve(producers_.size());
  for (const auto& [id, producer] : producers_) all.push_back(producer.summary(id));
  return all;
}

// Kafka writes only a producer's last batch. Writing an entry for each, oldest first, keeps all five, and
// Kafka, which lets a later entry replace an earlier one, reads what it would have written.
Bytes ProducerState::encode() const {
  ByteBuffer out;
  out.extend(entries_from);
  for (const auto& [id, producer] : producers_) {
    for (size_t i = 0; i < std::max<size_t>(producer.batch_count, 1); ++i) {
      const Batch batch = producer.batch_count == 0 ? Batch() : producer.batches[i];
      uint8_t* at = out.extend(entry_size);
      store_big_endian(at, id.value);
      store_big_endian(at + 8, producer.epoch);
      store_big_endian(at + 10, batch.last_sequence);
      store_big_endian(at + 14, batch.last_offset.value);
      store_big_endian(at + 22, batch.offset_delta);
      store_big_endian(at + 26, producer.timestamp_ms);
      store_big_endian(at + 34, producer.coordinator_epoch.value);
      store_big_endian(at + 38, producer.transaction_start.value);
    }
  }
  store_big_endian(out.data(), snapshot_version);
  store_big_endian(out.data() + checksummed_from,
                   static_cast<int32_t>((out.size() - entries_from) / entry_size));
  store_big_endian(out.data() + 2, protocol::crc32c(out.span().subspan(checksummed_from)));
  return out.take();
}

std::optional<ProducerState> ProducerState::decode(ByteSpan snapshot, Offset offset) {
  if (snapshot.size() < entries_from || load_big_endian<int16_t>(snapshot.data()) != snapshot_version ||
      load_big_endian<uint32_t>(snapshot.data() + 2) !=
          protocol::crc32c(snapshot.subspan(checksummed_from)) ||
      load_big_endian<uint32_t>(snapshot.data() + checksummed_from) * entry_size !=
          snapshot.size() - entries_from) {
    return std::nullopt;
  }
  ProducerState state;
  for (size_t position = entries_from; position < snapshot.size(); position += entry_size) {
    const uint8_t* at = snapshot.data() + position;
    Producer& producer = state.producers_[ProducerId(load_big_endian<int64_t>(at))];
    const Batch batch{.last_offset = Offset(load_big_endian<int64_t>(at + 14)),
                      .last_sequence = load_big_endian<int32_t>(at + 10),
                      .offset_delta = load_big_endian<int32_t>(at + 22)};
    if (batch.last_offset.known()) producer.remember(batch);
    producer.last_written = batch.last_offset;
    producer.epoch = load_big_endian<int16_t>(at + 8);
    producer.timestamp_ms = load_big_endian<int64_t>(at + 26);
    producer.coordinator_epoch = LeaderEpoch(load_big_endian<int32_t>(at + 34));
    producer.transaction_start = Offset(load_big_endian<int64_t>(at + 38));
    if (producer.transaction_start.known()) state.open_.insert(producer.transaction_start);
    // A snapshot does not say where the markers are.
    state.last_written_ = offset - 1;
  }
  return state;
}

}  // namespace skidway::log
