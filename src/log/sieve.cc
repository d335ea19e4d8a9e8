#include "log/sieve.h"

#include <algorithm>

namespace skidway::log {

using protocol::BatchView;
using protocol::Record;

Sieve::Sieve(Log& log, const CompactionOptions& options, runtime::Loop& loop)
    : settings_(options.settings),
      now_ms_(loop.wall_time_ms()),
      compacted_(log.marks().compacted),
      settled_(std::min(options.settled, compacted_)),
      first_dirty_(std::max(compacted_, log.start_offset())),
      end_(std::max(options.end, first_dirty_)),
      epoch_changes_(log.epoch_changes()),
      aborts_(log.aborts()),
      keys_(first_dirty_, options.key_map_bytes, options.key_map_load_factor, loop.random().next()) {
  for (const ProducerSummary& producer : log.producers()->summaries()) producers_[producer.id] = producer;
  for (const AbortedTransaction& aborted : aborts_.overlapping(Offset(0), end_))
    aborted_[{aborted.producer, aborted.marker_offset}] = aborted.first_offset;
}

Marks Sieve::marks() const {
  return {.compacted = end_, .tombstones_due_ms = due_ms_, .tombstones_end = tombstones_end_};
}

bool Sieve::needs_header(const BatchView& batch) const {
  if (std::ranges::binary_search(epoch_changes_, batch.base_offset())) return true;
  const auto found = producers_.find(batch.producer_id());
  if (found == producers_.end()) return false;
  const ProducerSummary& producer = found->second;
  // Without records in its epoch, only a marker tells of that epoch.
  return producer.last_offset.known() ? batch.last_offset() == producer.last_offset
                                      : batch.is_control() && batch.producer_epoch() == producer.epoch;
}

template <class Visit>
Result<> Sieve::for_each_record(const BatchView& batch, Visit visit) {
  if (batch.record_count() == 0) return {};
  auto records = SKIDWAY_TRY(protocol::RecordReader::open(batch, decompressor_));
  for (Record record; records.next(record);) visit(record);
  if (!records.malformed()) return {};
  return fail(Failure::corrupt, "the batch at offset {} holds a malformed record", batch.base_offset());
}

bool Sieve::is_aborted(const BatchView& batch) const {
  if (!batch.is_transactional()) return false;
  const auto next = aborted_.lower_bound({batch.producer_id(), batch.base_offset()});
  return next != aborted_.end() && next->first.first == batch.producer_id() &&
         next->second <= batch.last_offset();
}

Result<> Sieve::map(const BatchView& batch) {
  if (batch.last_offset() < first_dirty_ || batch.base_offset() >= end_) return {};
  if (batch.is_control() || is_aborted(batch)) return {};
  return for_each_record(batch, [this](const Record& record) {
    if (record.offset < first_dirty_ || record.offset >= end_ || !record.key) return;
    if (!keys_.put(*record.key, record.offset)) end_ = record.offset;
  });
}

bool Sieve::has_done_its_work(const BatchView& batch, Offset offset, Offset needed) {
  const bool expired = batch.has_delete_horizon() && now_ms_ >= batch.base_timestamp_ms();
  if (expired && offset < settled_ && needed <= settled_) return true;
  if (!horizon_ms_) horizon_ms_ = now_ms_ + std::min(settings_.delete_retention_ms, INT64_MAX - now_ms_);
  due_ms_ = std::max(due_ms_, *horizon_ms_);
  tombstones_end_ = std::max(tombstones_end_, batch.is_control() ? end_ : offset + 1);
  return false;
}

Result<bool> Sieve::sift(const BatchView& batch) {
  kept_.clear();
  horizon_ms_.reset();
  if (batch.has_delete_horizon()) horizon_ms_ = batch.base_timestamp_ms();
  const bool ends_batches = batch.is_control() && with_batches_.erase(batch.producer_id()) > 0;
  const bool aborted = is_aborted(batch);
  const auto stays = [&](const Record& record) {
    if (record.offset >= end_) return true;
    // A replica that is further behind may hold records of the transaction that are superseded here. Whoever
    // copied those from it, and the rest from here, would see the transaction stay open.
    if (batch.is_control()) return ends_batches || !has_done_its_work(batch, record.offset, compacted_);
    if (aborted || !record.key || keys_.latest(*record.key) > record.offset) return false;
    return record.value || !has_done_its_work(batch, record.offset, record.offset);
  };
  SKIDWAY_TRY(for_each_record(batch, [&](const Record& record) {
    if (stays(record)) kept_.push_back(record);
  }));
  const bool may_stay = !kept_.empty() || batch.record_count() == 0 || needs_header(batch);
  if (batch.is_transactional() && !batch.is_control() && may_stay) with_batches_.insert(batch.producer_id());
  return std::ssize(kept_) != batch.record_count() || horizon_ms_.has_value() != batch.has_delete_horizon();
}

Bytes Sieve::rebuilt(const BatchView& batch) {
  Bytes plain = protocol::with_records(batch, kept_, kept_.empty() ? std::nullopt : horizon_ms_);
  const protocol::Compression codec = batch.compression();
  if (kept_.empty() || codec == protocol::Compression::none) return plain;
  const BatchView view(plain.span());
  return protocol::recompress(view, view.body(), codec, compressor_, settings_.compression_level(codec));
}

}  // namespace skidway::log
