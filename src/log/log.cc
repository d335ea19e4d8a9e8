#include "log/log.h"

#include <algorithm>

#include "log/directory.h"
#include "protocol/record_batch.h"

namespace skidway::log {
namespace {

using protocol::ErrorCode;

// Below this, a copy that joins the response's one gathered write is cheaper than a sendfile of its own.
constexpr uint32_t smallest_slice_bytes = 32 << 10;
// How far behind the tail records are taken to be in the page cache.
constexpr uint64_t warm_bytes = 64 << 20;

Result<std::optional<TimestampedOffset>> find_record(const Bytes& bytes, int64_t timestamp_ms, Offset from) {
  const protocol::BatchView batch(bytes.span());
  protocol::Decompressor decompressor;
  auto records = SKIDWAY_TRY(protocol::RecordReader::open(batch, decompressor));
  for (protocol::Record record; records.next(record);) {
    if (record.timestamp_ms >= timestamp_ms && record.offset >= from) {
      return TimestampedOffset{record.timestamp_ms, record.offset, batch.leader_epoch()};
    }
  }
  return std::nullopt;
}

}  // namespace

Log::Log(runtime::Loop& loop, RecoveredLog recovered, LogOptions options, Directory* directory)
    : loop_(loop),
      directory_(directory),
      options_(options),
      partition_(std::move(recovered.partition)),
      topic_id_(recovered.topic_id),
      folder_(std::move(recovered.folder)),
      segments_(std::move(recovered.segments)),
      epochs_(std::move(recovered.epochs)),
      producers_(std::move(recovered.producers)),
      start_offset_(recovered.start_offset),
      folder_exists_(!segments_.empty()),
      last_checkpoint_(loop.now()) {
  if (segments_.empty()) segments_.emplace_back(loop.disk(), folder_, start_offset_);
  folder_synced_ = folder_exists_ && end_offset() > Offset(0);
  written_offset_ = journalled_offset_ = synced_offset_ = durable_offset_ = end_offset();
  recovery_point_ = snapshot_offset_ = unjournalled_offset_ = end_offset();
}

Log::~Log() = default;

void Log::set_options(LogOptions options) {
  options.durability = options_.durability;
  options_ = options;
}

uint64_t Log::size_bytes() const {
  uint64_t size = 0;
  for (const Segment& segment : segments_) size += segment.size();
  return size;
}

Result<Appended, ErrorCode> Log::append_as_leader(Bytes batch, LeaderEpoch epoch) {
  SKIDWAY_CHECK(!closing_ && !removed_, "nothing is appended to a closed log");
  if (failure_) return std::unexpected(ErrorCode::kafka_storage_error);
  if (epoch < last_epoch()) return std::unexpected(ErrorCode::not_leader_or_follower);
  if (batch.size() < BatchHeader::encoded_size) return std::unexpected(ErrorCode::corrupt_message);
  if (batch.size() > options_.segment_bytes) return std::unexpected(ErrorCode::record_list_too_large);
  protocol::set_base_offset(batch.mutable_data(), end_offset());
  protocol::set_leader_epoch(batch.mutable_data(), epoch);
  const std::optional<BatchHeader> header = BatchHeader::parse(batch.span());
  if (!header || header->size != batch.size()) return std::unexpected(ErrorCode::corrupt_message);

  if (header->producer_id.known()) {
    // Only for the moment after a truncation in which the pool rebuilds it. Producers retry this error.
    if (producers_stale_) return std::unexpected(ErrorCode::not_leader_or_follower);
    const Offset original = SKIDWAY_TRY(producers_.check(*header, end_offset() == Offset(0)));
    if (original.known())
      return Appended{original, original + (header->last_offset - header->base_offset), true};
  }
  if (is_full_for(*header)) roll(*header);
  add(*header);
  segments_.back().queue(std::move(batch));
  schedule();
  return Appended{header->base_offset, header->last_offset};
}

Result<> Log::append_as_follower(const Bytes& batches, LeaderEpoch request_epoch) {
  SKIDWAY_CHECK(!closing_ && !removed_, "nothing is appended to a closed log");
  if (failure_) return std::unexpected(*failure_);

  size_t size = 0;
  Offset next = end_offset();
  std::optional<Offset> new_start;
  while (batches.size() - size >= BatchHeader::encoded_size) {
    const ByteSpan rest = batches.span().subspan(size);
    const std::optional<BatchHeader> header = BatchHeader::parse(rest);
    if (header && (header->size > rest.size() || header->epoch > request_epoch)) break;
    if (!header || !protocol::BatchView(rest.first(header->size)).crc_matches()) {
      return fail(Failure::corrupt, "the batch fetched for {} at offset {} is damaged", partition_, next);
    }
    if (header->base_offset < next) {
      // The leader's log can start in the middle of a batch.
      if (size > 0 || start_offset_ != next || header->last_offset < next) {
        return fail(Failure::corrupt,
                    "a batch fetched for {} starts at offset {}, but the log has reached {}", partition_,
                    header->base_offset, next);
      }
      new_start = header->base_offset;
    }
    next = header->last_offset + 1;
    size += header->size;
  }
  if (size == 0) return {};
  if (new_start) truncate_fully_and_start_at(*new_start);

  size_t queued = 0;
  for (size_t position = 0; position < size;) {
    const BatchHeader header = *BatchHeader::parse(batches.span().subspan(position));
    if (is_full_for(header)) {
      if (position > queued) segments_.back().queue(batches.slice(queued, position - queued));
      queued = position;
      roll(header);
    }
    add(header);
    position += header.size;
  }
  segments_.back().queue(batches.slice(queued, size - queued));
  schedule();
  return {};
}

bool Log::is_full_for(const BatchHeader& header) const {
  const Segment& active = segments_.back();
  return (active.size() > 0 &&
          (roll_due_ || uint64_t{active.size()} + header.size > options_.segment_bytes)) ||
         header.last_offset - active.base_offset() > INT32_MAX;
}

void Log::roll(const BatchHeader& next) {
  roll_due_ = false;
  if (segments_.size() > 1) segments_[segments_.size() - 2].rest();
  segments_.back().close_file();
  // Compaction can leave a gap that is wider than a segment's offsets reach.
  const Offset base = next.last_offset - end_offset() > INT32_MAX ? next.base_offset : end_offset();
  segments_.emplace_back(loop_.disk(), folder_, base);
}

void Log::add(const BatchHeader& header) {
  segments_.back().add(header, options_.index_interval_bytes);
  epochs_.assign(header.epoch, header.base_offset);
  producers_.apply(header);
}

size_t Log::segment_holding(Offset offset) const {
  if (offset >= segments_.back().base_offset()) return segments_.size() - 1;
  const size_t next =
      std::ranges::upper_bound(segments_, offset, {}, &Segment::base_offset) - segments_.begin();
  return std::max<size_t>(next, 1) - 1;
}

// The first batch that ends at or after `offset`, which lies below the end.
Result<Log::Place> Log::locate(Offset offset) {
  size_t segment = segment_holding(offset);
  while (segment + 1 < segments_.size() &&
         (segments_[segment].end_offset() <= offset || segments_[segment].size() == 0)) {
    ++segment;
  }
  note_use(segment);
  return Place{segment, SKIDWAY_TRY(segments_[segment].position_of(offset))};
}

bool Log::is_cold(Place place) const {
  if (!segments_[place.segment].recently_written()) return true;
  uint64_t behind = 0;
  for (size_t i = place.segment; i < segments_.size(); ++i) behind += segments_[i].size();
  return behind - place.position > warm_bytes;
}

Result<Records> Log::read(Offset from, size_t max_bytes, Offset limit, bool at_least_one) {
  if (failure_) return std::unexpected(*failure_);
  if (from < start_offset_ || from > end_offset()) {
    return fail(Failure::not_found, "offset {} is outside {}, which runs from {} to {}", from, partition_,
                start_offset_, end_offset());
  }
  if (from >= std::min(limit, end_offset())) return Records();

  const Place start = SKIDWAY_TRY(locate(from));
  Segment& segment = segments_[start.segment];
  uint32_t end = SKIDWAY_TRY(segment.position_of(limit));
  if (end > start.position && end - start.position > max_bytes) {
    end = SKIDWAY_TRY(segment.boundary_before(start.position + static_cast<uint32_t>(max_bytes)));
    if (end == start.position && at_least_one) end += SKIDWAY_TRY(segment.header_at(end)).size;
  }
  if (end <= start.position) return Records();

  const uint32_t size = end - start.position;
  const bool cold = is_cold(start);
  return Records{SKIDWAY_TRY(segment.read(start.position, size, cold || size >= smallest_slice_bytes)), cold};
}

Result<std::optional<TimestampedOffset>> Log::find_timestamp(int64_t timestamp_ms) {
  if (failure_) return std::unexpected(*failure_);
  for (size_t i = segment_holding(start_offset_); i < segments_.size(); ++i) {
    Segment& segment = segments_[i];
    if (segment.size() == 0 || segment.max_timestamp_ms() < timestamp_ms) continue;
    note_use(i);
    uint32_t position = std::max(SKIDWAY_TRY(segment.position_of_timestamp(timestamp_ms)),
                                 SKIDWAY_TRY(segment.position_of(start_offset_)));
    while (position < segment.size()) {
      const BatchHeader header = SKIDWAY_TRY(segment.header_at(position));
      if (header.max_timestamp_ms >= timestamp_ms) {
        const Bytes batch = SKIDWAY_TRY(SKIDWAY_TRY(segment.read(position, header.size, false)).gather());
        auto found = SKIDWAY_TRY(find_record(batch, timestamp_ms, start_offset_));
        if (found) return found;
      }
      position += header.size;
    }
  }
  return std::nullopt;
}

Result<std::optional<TimestampedOffset>> Log::find_largest_timestamp() {
  int64_t largest_ms = -1;
  for (size_t i = segment_holding(start_offset_); i < segments_.size(); ++i) {
    largest_ms = std::max(largest_ms, segments_[i].max_timestamp_ms());
  }
  if (largest_ms < 0) return std::nullopt;
  return find_timestamp(largest_ms);
}

void Log::truncate_to(Offset offset) {
  if (failure_) return;
  if (offset >= end_offset()) return epochs_.truncate_from(end_offset());
  if (offset < segments_.front().base_offset()) return truncate_fully_and_start_at(offset);

  segments_.erase(segments_.begin() + static_cast<ptrdiff_t>(segment_holding(offset)) + 1, segments_.end());
  note_use(segments_.size() - 1);
  Segment& segment = segments_.back();
  const Result<uint32_t> position = segment.position_of(offset);
  const Result<> cut = position ? segment.cut(*position) : std::unexpected(position.error());
  if (!cut) return mark_failed(cut.error());

  const Offset end = end_offset();
  epochs_.truncate_from(end);
  producers_stale_ = producers_stale_ || producers_.has_written_since(end);
  for (Offset* mark : {&start_offset_, &written_offset_, &journalled_offset_, &synced_offset_,
                       &durable_offset_, &recovery_point_}) {
    *mark = std::min(*mark, end);
  }
  if (snapshot_offset_ > end) snapshot_offset_ = Offset();
  // What is still under way will be ignored, so one sync has to stand in for it.
  unjournalled_offset_ = written_offset_;
  begin_cut({.segment = segment.base_offset(),
             .position = *position,
             .end_offset = end,
             .offset_index_bytes = segment.offset_index_bytes(),
             .time_index_bytes = segment.time_index_bytes(),
             .file = segment.file_if_open()});
}

void Log::truncate_fully_and_start_at(Offset offset) {
  if (failure_) return;
  segments_.clear();
  segments_.emplace_back(loop_.disk(), folder_, offset);
  epochs_.truncate_from(Offset(0));
  producers_ = {};
  producers_stale_ = folder_synced_ = false;
  start_offset_ = written_offset_ = journalled_offset_ = synced_offset_ = durable_offset_ = offset;
  recovery_point_ = unjournalled_offset_ = offset;
  snapshot_offset_ = Offset();
  begin_cut({});
}

void Log::begin_cut(Cut cut) {
  if (directory_ != nullptr) directory_->journal_cut(*this, cut.segment, cut.position);
  cuts_.push_back(std::move(cut));
  schedule();
}

void Log::note_use(size_t segment) {
  if (directory_ != nullptr) directory_->note_use(*this);
  if (segment + 1 == segments_.size() || segment == open_segment_) return;
  if (open_segment_ + 1 < segments_.size()) segments_[open_segment_].close_file();
  open_segment_ = segment;
}

void Log::close_files() {
  if (open_segment_ < segments_.size()) segments_[open_segment_].close_file();
  segments_.back().close_file();
}

void Log::rest() {
  for (Segment& segment : segments_) segment.rest();
}

}  // namespace skidway::log
