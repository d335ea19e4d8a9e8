// Finding records in a log, by offset and by time.

#include <algorithm>

#include "log/directory.h"
#include "log/folder.h"
#include "log/log.h"
#include "log/verification.h"
#include "protocol/record_batch.h"

namespace skidway::log {
namespace {

// Below this, a copy that joins the response's one gathered write is cheaper than a sendfile of its own.
constexpr uint32_t smallest_slice_bytes = 32 << 10;
// How far behind the tail records are taken to be in the page cache.
constexpr uint64_t warm_bytes = 64 << 20;

using Found = std::optional<TimestampedOffset>;

// Visits the records from `position` on that are not below `from`, in the batches that reach `timestamp_ms`,
// until `visit` returns false. The visitor may raise the timestamp.
template <class Visit>
Result<> visit_records(Segment& segment, uint32_t position, Offset from, const int64_t& timestamp_ms,
                       Visit visit) {
  protocol::Decompressor decompressor;
  const auto too_early = [&](const BatchHeader& batch, uint32_t /*position*/) {
    return batch.max_timestamp_ms < timestamp_ms;
  };
  position = std::max(position, SKIDWAY_TRY(segment.position_of(from)));
  while ((position = SKIDWAY_TRY(segment.scan(position, too_early))) < segment.size()) {
    const uint32_t size = SKIDWAY_TRY(segment.header_at(position)).size;
    const Bytes bytes = SKIDWAY_TRY(SKIDWAY_TRY(segment.read(position, size, false)).gather());
    const protocol::BatchView batch(bytes.span());
    if (!batch.crc_matches())
      return damage_error(segment.path(), position, "a batch does not match its checksum");
    auto records = SKIDWAY_TRY(protocol::RecordReader::open(batch, decompressor));
    for (protocol::Record record; records.next(record);) {
      if (record.timestamp_ms < timestamp_ms || record.offset < from) continue;
      if (!visit(TimestampedOffset{record.timestamp_ms, record.offset, batch.leader_epoch()})) return {};
    }
    position += size;
  }
  return {};
}

Result<uint32_t> end_of_read(Segment& segment, uint32_t start, size_t max_bytes, Offset limit) {
  const uint32_t end = SKIDWAY_TRY(segment.position_of(limit));
  if (end <= start || end - start <= max_bytes) return end;
  return segment.boundary_before(start + static_cast<uint32_t>(max_bytes));
}

}  // namespace

size_t Log::index_holding(Offset offset) const {
  if (offset >= archive_end()) return archive_.size() + segment_holding(offset);
  return std::max<size_t>(archive_.count_before(offset + 1), 1) - 1;
}

Offset Log::base_of(size_t index) const {
  return index < archive_.size() ? archive_.summaries()[index].base_offset
                                 : segments_[index - archive_.size()].base_offset();
}

Offset Log::end_of_segment(Offset segment) const {
  const size_t index = index_holding(segment);
  if (base_of(index) != segment) return {};
  return index + 1 < segment_count() ? base_of(index + 1) : end_offset();
}

Result<Segment*> Log::open(size_t index) {
  if (index >= archive_.size()) {
    note_use(index - archive_.size());
    return &segments_[index - archive_.size()];
  }
  note_use(segments_.size() - 1);
  if (open_segment_ + 1 < segments_.size()) segments_[open_segment_].close_file();
  return archive_.open(index);
}

// Before a reader goes on to the next segment, which would hide a loss from it.
Result<> Log::check_end(size_t index, const Segment& segment) {
  if (index >= archive_.size()) return {};
  Result<> whole =
      log::check_end(loop_.disk(), segment, base_of(index + 1), may_have_gaps(segment.base_offset()));
  if (!whole) suspect(segment.base_offset());
  return whole;
}

// The first batch that ends at or after `offset`, which lies below the end.
Result<Log::Place> Log::locate(Offset offset) {
  for (size_t index = index_holding(offset);; ++index) {
    Segment* segment = SKIDWAY_TRY(open(index));
    if (index + 1 == segment_count() || (offset < segment->end_offset() && segment->size() > 0))
      return Place{index, segment, SKIDWAY_TRY(segment->position_of(offset))};
    SKIDWAY_TRY(check_end(index, *segment));
  }
}

bool Log::is_cold(Place place) const {
  if (!place.segment->recently_written(place.position)) return true;
  uint64_t behind = 0;
  for (size_t i = place.index - archive_.size(); i < segments_.size(); ++i) behind += segments_[i].size();
  return behind - place.position > warm_bytes;
}

Result<Records> Log::read(Offset from, size_t max_bytes, Offset limit, bool at_least_one) {
  if (failure_) return std::unexpected(*failure_);
  if (from < start_offset() || from > end_offset()) {
    return fail(Failure::not_found, "offset {} is outside {}, which runs from {} to {}", from, partition_,
                start_offset(), end_offset());
  }
  if (from >= std::min(limit, end_offset())) return Records();
  const Result<Place> start = locate(from);
  Result<Records> records =
      start ? read_at(*start, max_bytes, limit, at_least_one) : std::unexpected(start.error());
  if (!records && records.error().kind != Failure::no_space) suspect(from);
  return records;
}

Result<Records> Log::read_at(Place start, size_t max_bytes, Offset limit, bool at_least_one) {
  Segment& segment = *start.segment;
  const Offset segment_end = end_of_segment(segment.base_offset());
  // Where damage hides the end, what comes before it is read a batch at a time.
  uint32_t end = end_of_read(segment, start.position, max_bytes, limit).value_or(start.position);
  if (end <= start.position && start.position < segment.size()) {
    const BatchHeader first = SKIDWAY_TRY(segment.header_at(start.position));
    if (first.last_offset >= segment_end)
      return damage_error(segment.path(), start.position, "a batch's offset is out of order");
    if (first.last_offset < limit && (at_least_one || first.size <= max_bytes))
      end = start.position + first.size;
  }
  if (end <= start.position) return Records();
  const uint32_t size = end - start.position;
  const bool cold = is_cold(start);
  const bool may_lend = directory_ == nullptr || directory_->may_lend();
  const bool as_slice = cold || (size >= smallest_slice_bytes && may_lend);
  Records records{SKIDWAY_TRY(segment.read(start.position, size, as_slice)), cold, segment.base_offset(),
                  segment_end, end};
  if (cold && !may_lend) {
    // Files are short, so the loop does now what the pool would do later.
    if (drop_damaged(records) && records.batches.empty())
      return damage_error(segment.path(), start.position, "no sound batch starts there");
    return Records{SKIDWAY_TRY(records.batches.gather()), false, segment.base_offset(), segment_end, end};
  }
  for (runtime::Payload::Part& part : records.batches.parts()) {
    if (part.in_file() && directory_ != nullptr)
      part.slice.file = directory_->lend(std::move(part.slice.file));
  }
  return records;
}

Result<std::vector<AbortedTransaction>> Log::aborted_in(Offset from, const Records& records) {
  if (records.batches.empty() || aborts_.between(from).empty()) return {};
  Segment& segment = *SKIDWAY_TRY(open(index_holding(records.first_offset)));
  // Where no sound batch follows, the segment's end will do.
  const Result<BatchHeader> next = segment.header_at(records.end_position);
  return aborts_.overlapping(from, next && next->base_offset > from ? next->base_offset : records.end_offset);
}

Result<int64_t> Log::timestamp_at(Offset offset) {
  if (offset >= end_offset()) return -1;
  const Place place = SKIDWAY_TRY(locate(offset));
  if (place.position == place.segment->size()) return -1;
  return SKIDWAY_TRY(place.segment->header_at(place.position)).max_timestamp_ms;
}

// It may be too large: its record may be before the start, or compacted away.
Result<int64_t> Log::largest_timestamp_in(size_t index) {
  if (index >= archive_.size()) return segments_[index - archive_.size()].max_timestamp_ms();
  const SegmentSummary& summary = archive_.summaries()[index];
  if (summary.newest_ms < 0) {
    const Segment& segment = *SKIDWAY_TRY(open(index));
    SKIDWAY_TRY(check_end(index, segment));
    return segment.max_timestamp_ms();
  }
  return summary.timeless ? -1 : summary.newest_ms;
}

Result<Found> Log::find_timestamp(int64_t timestamp_ms) {
  if (failure_) return std::unexpected(*failure_);
  Found found;
  for (size_t i = index_holding(start_offset()); !found && i < segment_count(); ++i) {
    if (SKIDWAY_TRY(largest_timestamp_in(i)) < timestamp_ms) continue;
    Segment& segment = *SKIDWAY_TRY(open(i));
    SKIDWAY_TRY(visit_records(segment, SKIDWAY_TRY(segment.position_of_timestamp(timestamp_ms)),
                              start_offset(), timestamp_ms, [&](TimestampedOffset record) {
                                found = record;
                                return false;
                              }));
    if (!found) SKIDWAY_TRY(check_end(i, segment));
  }
  return found;
}

Result<Found> Log::find_largest_timestamp() {
  if (failure_) return std::unexpected(*failure_);
  std::vector<std::pair<int64_t, size_t>> candidates;
  for (size_t i = index_holding(start_offset()); i < segment_count(); ++i)
    candidates.emplace_back(SKIDWAY_TRY(largest_timestamp_in(i)), i);
  std::ranges::stable_sort(candidates, std::greater(), &std::pair<int64_t, size_t>::first);
  if (candidates.front().first < 0) return std::nullopt;
  Found found = SKIDWAY_TRY(find_timestamp(candidates.front().first));
  if (found) return found;
  int64_t least_ms = 0;
  for (const auto& [largest_ms, index] : candidates) {
    if (largest_ms < least_ms) break;
    SKIDWAY_TRY(
        visit_records(*SKIDWAY_TRY(open(index)), 0, start_offset(), least_ms, [&](TimestampedOffset record) {
          if (!found || record.timestamp_ms > least_ms || record.offset < found->offset) found = record;
          least_ms = record.timestamp_ms;
          return true;
        }));
  }
  return found;
}

}  // namespace skidway::log
