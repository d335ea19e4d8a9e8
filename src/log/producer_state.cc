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

Result<Offset, ErrorCode> ProducerState::check(const BatchHeader& batch, bool log_never_written) const {
  const auto out_of_order = std::unexpected(ErrorCode::out_of_order_sequence_number);
  const auto found = producers_.find(batch.producer_id);
  if (found == producers_.end()) {
    // Its earlier batches may have expired, unless there never were any.
    if (log_never_written && !batch.control && batch.base_sequence != 0) return out_of_order;
    return Offset();
  }
  const Producer& producer = found->second;
  if (batch.producer_epoch < producer.epoch) return std::unexpected(ErrorCode::invalid_producer_epoch);
  if (batch.control) return Offset();

  int32_t expected = 0;
  if (batch.producer_epoch == producer.epoch) {
    const int64_t delta = batch.last_offset - batch.base_offset;
    const int32_t last_sequence = advance_sequence(batch.base_sequence, delta);
    for (const Batch& earlier : std::span(producer.batches).first(producer.batch_count)) {
      if (earlier.last_sequence == last_sequence && earlier.offset_delta == delta) {
        return earlier.last_offset - delta;
      }
      expected = advance_sequence(earlier.last_sequence, 1);
    }
  }
  if (batch.base_sequence != expected) return out_of_order;
  return Offset();
}

void ProducerState::apply(const BatchHeader& batch) {
  if (!batch.producer_id.known()) return;
  Producer& producer = producers_[batch.producer_id];
  if (batch.producer_epoch != producer.epoch) producer.batch_count = 0;
  producer.epoch = batch.producer_epoch;
  producer.timestamp_ms = batch.max_timestamp_ms;
  producer.idle_since_ms = -1;
  producer.last_written = batch.last_offset;
  if (batch.control) {
    producer.transaction_start = Offset();
    return;
  }
  if (batch.transactional && !producer.transaction_start.known())
    producer.transaction_start = batch.base_offset;
  const auto delta = static_cast<int32_t>(batch.last_offset - batch.base_offset);
  producer.remember({batch.last_offset, advance_sequence(batch.base_sequence, delta), delta});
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

bool ProducerState::has_written_since(Offset offset) const {
  return std::ranges::any_of(producers_,
                             [&](const auto& entry) { return entry.second.last_written >= offset; });
}

std::vector<Offset> ProducerState::last_offsets() const {
  std::vector<Offset> offsets;
  for (const auto& [id, producer] : producers_) {
    if (producer.batch_count > 0) offsets.push_back(producer.batches[producer.batch_count - 1].last_offset);
  }
  std::ranges::sort(offsets);
  return offsets;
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
      store_big_endian(at + 34, producer.coordinator_epoch);
      store_big_endian(at + 38, producer.transaction_start.value);
    }
  }
  store_big_endian(out.data(), snapshot_version);
  store_big_endian(out.data() + checksummed_from,
                   static_cast<int32_t>((out.size() - entries_from) / entry_size));
  store_big_endian(out.data() + 2, protocol::crc32c(out.span().subspan(checksummed_from)));
  return out.take();
}

std::optional<ProducerState> ProducerState::decode(ByteSpan snapshot) {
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
    producer.coordinator_epoch = load_big_endian<int32_t>(at + 34);
    producer.transaction_start = Offset(load_big_endian<int64_t>(at + 38));
  }
  return state;
}

}  // namespace skidway::log
