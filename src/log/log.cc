#include "log/log.h"

#include <algorithm>

#include "log/chore.h"
#include "log/directory.h"
#include "protocol/record_batch.h"

namespace skidway::log {

using protocol::ErrorCode;

Log::Log(runtime::Loop& loop, RecoveredLog recovered, LogOptions options, Directory* directory)
    : loop_(loop),
      directory_(directory),
      options_(options),
      partition_(std::move(recovered.partition)),
      topic_id_(recovered.topic_id),
      folder_(std::move(recovered.folder)),
      archive_(loop.disk(), folder_, recovered.archived),
      segments_(std::move(recovered.segments)),
      epochs_(std::move(recovered.epochs)),
      producers_(std::move(recovered.producers)),
      aborts_(std::move(recovered.aborts)),
      marks_(recovered.marks),
      stored_marks_(recovered.marks),
      passing_snapshots_(std::move(recovered.passing_snapshots)),
      folder_exists_(!segments_.empty()),
      rolled_at_(loop.now()),
      last_checkpoint_(loop.now()) {
  if (segments_.empty()) segments_.emplace_back(loop.disk(), folder_, start_offset());
  folder_synced_ = folder_exists_ && end_offset() > Offset(0);
  written_offset_ = journalled_offset_ = synced_offset_ = durable_offset_ = end_offset();
  recovery_point_ = snapshot_offset_ = unjournalled_offset_ = end_offset();
  archive_full_segments();
  draw_jitter();
}

Log::~Log() { revoke_chore(); }

void Log::set_options(LogOptions options) {
  options.durability = options_.durability;
  const bool same_jitter =
      options.segment_jitter_ms == options_.segment_jitter_ms && options.segment_ms == options_.segment_ms;
  options_ = options;
  if (!same_jitter) draw_jitter();
}

void Log::draw_jitter() {
  const int64_t most = std::min(options_.segment_jitter_ms, options_.segment_ms);
  jitter_ms_ = most > 0 ? static_cast<int64_t>(loop_.random().below(most)) : 0;
}

uint64_t Log::size_bytes() const {
  uint64_t size = archive_.size_bytes();
  for (const Segment& segment : segments_) size += segment.size();
  return size;
}

Result<Appended, ErrorCode> Log::append_as_leader(Bytes batch, LeaderEpoch epoch, const Origin& origin) {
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
    // Producers retry this error.
    if (producers_stale_) return std::unexpected(ErrorCode::not_leader_or_follower);
    const Offset original = SKIDWAY_TRY(producers_.check(*header, origin, end_offset() == Offset(0)));
    if (original.known())
      return Appended{original, original + (header->last_offset - header->base_offset), true};
  }
  if (is_full_for(*header)) roll_for(*header);
  add(*header, origin);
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
      if (size > 0 || start_offset() != next || header->last_offset < next) {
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
  const Offset start = start_offset();
  if (new_start) truncate_fully_and_start_at(*new_start);

  size_t queued = 0;
  for (size_t position = 0; position < size;) {
    const BatchHeader header = *BatchHeader::parse(batches.span().subspan(position));
    if (is_full_for(header)) {
      if (position > queued) segments_.back().queue(batches.slice(queued, position - queued));
      queued = position;
      roll_for(header);
    }
    add(header);
    position += header.size;
  }
  segments_.back().queue(batches.slice(queued, size - queued));
  raise_start(start);
  schedule();
  return {};
}

bool Log::is_full_for(const BatchHeader& header) const {
  const Segment& active = segments_.back();
  if (header.last_offset - active.base_offset() > INT32_MAX) return true;
  if (active.size() == 0) return false;
  // By the records' own time where they have one, so that replicas roll alike.
  const int64_t age_ms = active.first_timestamp_ms() >= 0
                             ? std::max<int64_t>(header.max_timestamp_ms, 0) - active.first_timestamp_ms()
                             : to_millis(loop_.now() - rolled_at_);
  return roll_due_ || uint64_t{active.size()} + header.size > options_.segment_bytes ||
         age_ms > options_.segment_ms - jitter_ms_ ||
         (active.index_entries() + 1) * TimeEntry::encoded_size > options_.segment_index_bytes;
}

void Log::roll_for(const BatchHeader& next) {
  // Compaction can leave a gap that is wider than a segment's offsets reach.
  begin_segment(next.last_offset - end_offset() > INT32_MAX ? next.base_offset : end_offset());
}

void Log::roll() {
  if (segments_.back().size() == 0 || failure_ || closing_) return;
  begin_segment(end_offset());
  schedule();
}

void Log::begin_segment(Offset base_offset) {
  roll_due_ = false;
  rolled_at_ = loop_.now();
  draw_jitter();
  if (segments_.size() > 1) segments_[segments_.size() - 2].rest();
  segments_.back().close_file();
  segments_.emplace_back(loop_.disk(), folder_, base_offset);
}

void Log::add(const BatchHeader& header, const Origin& origin) {
  segments_.back().add(header, options_.index_interval_bytes);
  epochs_.assign(header.epoch, header.base_offset);
  note_producer(header, origin);
}

void Log::note_producer(const BatchHeader& header, const Origin& origin) {
  if (const auto aborted = producers_.apply(header, origin)) aborts_.add(*aborted);
}

size_t Log::segment_holding(Offset offset) const {
  if (offset >= segments_.back().base_offset()) return segments_.size() - 1;
  const size_t next =
      std::ranges::upper_bound(segments_, offset, {}, &Segment::base_offset) - segments_.begin();
  return std::max<size_t>(next, 1) - 1;
}

void Log::truncate_to(Offset offset) {
  if (failure_) return;
  if (offset >= end_offset()) return epochs_.truncate_from(end_offset());
  if (offset < base_of(0)) return truncate_fully_and_start_at(offset);
  if (offset < archive_end()) {
    // Only an unclean leader asks for this, so what goes beyond the need is fetched again.
    const bool amid_swap = archive_.swapping() && offset < installing_below_;
    if (amid_swap || !reopen_archived(index_holding(offset))) return truncate_fully_and_start_at(base_of(0));
  }
  segments_.erase(segments_.begin() + static_cast<ptrdiff_t>(segment_holding(offset)) + 1, segments_.end());
  note_use(segments_.size() - 1);
  Segment& segment = segments_.back();
  const Result<uint32_t> position = segment.position_of(offset);
  if (!succeeded(position ? segment.cut(*position) : std::unexpected(position.error()))) return;

  const Offset end = end_offset();
  epochs_.truncate_from(end);
  aborts_.erase(end);
  producers_stale_ = producers_stale_ || producers_.has_written_since(end);
  for (Offset* mark :
       {&written_offset_, &journalled_offset_, &synced_offset_, &durable_offset_, &recovery_point_}) {
    *mark = std::min(*mark, end);
  }
  marks_ = marks_.within(end);
  stored_marks_ = stored_marks_.within(end);
  if (snapshot_offset_ > end) snapshot_offset_ = Offset();
  std::erase_if(passing_snapshots_, [end](Offset snapshot) { return snapshot > end; });
  // What is still under way will be ignored, so one sync has to stand in for it.
  unjournalled_offset_ = written_offset_;
  begin_cut(
      {.segment = segment.base_offset(),
       .position = *position,
       .end_offset = end,
       .offset_index_bytes = segment.offset_index_bytes(),
       .time_index_bytes = segment.time_index_bytes(),
       .txn_index_bytes = aborts_.between(segment.base_offset()).size() * AbortedTransaction::encoded_size,
       .file = segment.file_if_open()});
}

void Log::truncate_fully_and_start_at(Offset offset) {
  if (failure_) return;
  archive_.erase(0, archive_.size());
  segments_.clear();
  segments_.emplace_back(loop_.disk(), folder_, offset);
  epochs_.truncate_from(Offset(0));
  producers_ = {};
  aborts_ = {};
  producers_stale_ = folder_synced_ = false;
  marks_ = stored_marks_ = {offset};
  // Until a file says where it starts, a crash would leave it at 0.
  written_offset_ = journalled_offset_ = synced_offset_ = durable_offset_ = unjournalled_offset_ = Offset(0);
  recovery_point_ = offset;
  snapshot_offset_ = Offset();
  passing_snapshots_.clear();
  begin_cut({});
}

bool Log::take_state_of(const Log& original) {
  if (original.producers_stale_ || original.end_offset() != end_offset()) return false;
  epochs_ = original.epochs_;
  epochs_.changed = true;
  producers_ = original.producers_;
  snapshot_offset_ = Offset();
  return true;
}

void Log::begin_cut(Cut cut) {
  ++truncations_;
  if (chore_ != nullptr && cut.segment < chore_->end_) revoke_chore();
  if (cut.segment < installing_below_) installing_below_ = Offset();
  cut.abandons_rewrites = chore_ == nullptr;
  if (directory_ != nullptr) directory_->journal_cut(*this, cut.segment, cut.position);
  cuts_.push_back(std::move(cut));
  schedule();
}

void Log::note_use(size_t segment) {
  if (directory_ != nullptr) directory_->note_use(*this);
  if (segment + 1 == segments_.size() || segment == open_segment_) return;
  archive_.close_file();
  if (open_segment_ + 1 < segments_.size()) segments_[open_segment_].close_file();
  open_segment_ = segment;
}

void Log::close_files() {
  archive_.close_file();
  if (open_segment_ < segments_.size()) segments_[open_segment_].close_file();
  segments_.back().close_file();
}

void Log::rest() {
  archive_.rest();
  for (Segment& segment : segments_) segment.rest();
}

}  // namespace skidway::log
