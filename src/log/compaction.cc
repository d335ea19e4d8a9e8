#include "log/compaction.h"

#include <algorithm>

#include "log/log.h"
#include "log/rewrite.h"
#include "log/sieve.h"
#include "log/verification.h"

namespace skidway::log {
namespace {

using protocol::BatchView;

using runtime::Task;

// One pass, as a series of pieces for the pool.
class Pass {
 public:
  Pass(Log& log, const CompactionOptions& options, runtime::Loop& loop)
      : disk_(loop.disk()),
        folder_(log.folder()),
        segment_bytes_(options.settings.segment_bytes),
        index_interval_bytes_(options.settings.index_interval_bytes),
        segments_(log.summaries()),
        sieve_(log, options, loop) {
    while (end_of(first_) <= log.start_offset()) ++first_;
    for (next_ = first_; next_ + 1 < segments_.size() && end_of(next_) <= sieve_.first_dirty();) ++next_;
    end_ = options.end;
  }

  bool done() const { return !mapping_ && !within(first_); }
  Marks marks() const { return sieve_.marks(); }

  Result<> step() {
    bytes_read = 0;
    while (bytes_read < Pace::piece_bytes && !ready && !done()) SKIDWAY_TRY(mapping_ ? map() : rewrite());
    return writer_ ? writer_->flush() : Result<>();
  }

  Result<> tidy() {
    writer_.reset();
    SKIDWAY_TRY(abandon_rewrites(disk_, folder_));
    return done() ? remove_snapshots_before(disk_, folder_, sieve_.end()) : Result<>();
  }

  // In the last step.
  uint64_t bytes_read = 0;
  // To be installed before the next.
  std::optional<Replacement> ready;
  CompactionReport report;
  // The segment that it was reading.
  Offset at;

 private:
  Offset end_of(size_t segment) const { return segments_[segment + 1].base_offset; }
  bool within(size_t segment) const { return segments_[segment].base_offset < std::min(sieve_.end(), end_); }

  // Gives `take` a piece of segment `next_`, and moves on if that was its end.
  template <class Take>
  Result<> read(Take take) {
    at = segments_[next_].base_offset;
    if (!reading_) {
      reading_.emplace(disk_, offset_file(folder_, at, ".log"), BatchRange{0, UINT32_MAX, at, end_of(next_)},
                       true);
    }
    Result<> outcome;
    const uint32_t before = reading_->position();
    reading_->step(Pace::piece_bytes, [&](const BatchView& batch) {
      if (outcome) outcome = take(batch);
    });
    bytes_read += reading_->position() - before + 1;
    if (reading_->damage()) return std::unexpected(*reading_->damage());
    if (!reading_->done()) return outcome;
    if (reading_->position() != segments_[next_].size)
      return fail(Failure::other, "only a part of the segment at offset {} could be read", at);
    reading_.reset();
    ++next_;
    return outcome;
  }

  Result<> map() {
    if (within(next_)) return read([this](const BatchView& batch) { return sieve_.map(batch); });
    mapping_ = false;
    reading_.reset();
    begin_group();
    return abandon_rewrites(disk_, folder_);
  }

  void begin_group() {
    next_ = first_;
    sieve_.note_place();
    if (!within(first_)) return;
    uint64_t size = segments_[first_].size;
    for (last_ = first_; within(last_ + 1); ++last_) {
      size += segments_[last_ + 1].size;
      if (size > segment_bytes_ || end_of(last_ + 1) - segments_[first_].base_offset > INT32_MAX) break;
    }
    // A segment by itself is only read, until it shows that it has to change.
    if (last_ > first_) begin_writing();
  }

  void begin_writing() {
    next_ = first_;
    reading_.reset();
    sieve_.return_to_place();
    writer_.emplace(disk_, folder_, segments_[first_].base_offset, index_interval_bytes_, sieve_.aborts());
  }

  Result<> rewrite() {
    if (next_ > last_) return finish_group();
    if (writer_) return read([this](const BatchView& batch) { return copy(batch); });
    bool changes = false;
    SKIDWAY_TRY(read([&](const BatchView& batch) -> Result<> {
      changes = changes || SKIDWAY_TRY(sieve_.sift(batch));
      return {};
    }));
    if (changes) begin_writing();
    return {};
  }

  Result<> copy(const BatchView& batch) {
    const bool changes = SKIDWAY_TRY(sieve_.sift(batch));
    if (sieve_.kept_none() && !sieve_.needs_header(batch)) {
      std::ranges::copy(batch.bytes().first(last_dropped_.size()), last_dropped_.begin());
      // It may have to end the segment, and must then not seem to begin a transaction.
      if (batch.is_transactional()) protocol::disown(last_dropped_.data());
    } else {
      writer_->add(changes ? sieve_.rebuilt(batch).span() : batch.bytes());
    }
    end_read_ = batch.end_offset();
    return {};
  }

  Result<> finish_group() {
    for (size_t i = first_; i <= last_; ++i) report.bytes_before += segments_[i].size;
    if (writer_) {
      if (writer_->end_offset() < end_read_)
        writer_->add(protocol::with_records(BatchView(last_dropped_), {}, std::nullopt).span());
      const std::string last = offset_file(folder_, segments_[last_].base_offset, ".log");
      ready = SKIDWAY_TRY(writer_->finish(end_of(last_), SKIDWAY_TRY(disk_.status(last)).modified_ms));
      writer_.reset();
    }
    report.bytes_after += ready ? ready->segment.size : segments_[first_].size;
    first_ = last_ + 1;
    begin_group();
    return {};
  }

  runtime::Disk& disk_;
  std::string folder_;
  uint64_t segment_bytes_;
  uint32_t index_interval_bytes_;
  // The last only says where the one before it ends.
  std::vector<SegmentSummary> segments_;
  Sieve sieve_;
  Offset end_;
  bool mapping_ = true;
  // The group of segments that become one, and the segment to read.
  size_t first_ = 0, last_ = 0, next_ = 0;
  std::optional<Inspection> reading_;
  std::optional<SegmentWriter> writer_;
  std::array<uint8_t, BatchView::header_size> last_dropped_{};
  Offset end_read_;
};

Task<Result<>> run_pass(Chore* chore, std::shared_ptr<Pass> pass, double bytes_per_second) {
  Pace pace(chore->loop(), bytes_per_second);
  while (!pass->done()) {
    Chore::Work step = [pass] { return pass->step(); };
    Result<> outcome = co_await chore->run(std::move(step));
    if (outcome && pass->ready) {
      const Replacement ready = *std::exchange(pass->ready, std::nullopt);
      outcome = co_await chore->install(ready);
    }
    if (!outcome) co_return outcome;
    co_await pace.rest_after(pass->bytes_read);
  }
  co_return co_await chore->mark(pass->marks());
}

}  // namespace

Task<Result<CompactionReport>> compact(std::unique_ptr<Chore> chore, CompactionOptions options) {
  const auto pass = std::make_shared<Pass>(*chore->log(), options, chore->loop());
  Result<> outcome = co_await run_pass(chore.get(), pass, options.bytes_per_second);
  if (!outcome && outcome.error().kind == Failure::corrupt && chore->log() != nullptr)
    chore->log()->suspect(pass->at);
  Chore::Work tidy = [pass] { return pass->tidy(); };
  const Result<> tidied = co_await chore->run(std::move(tidy));
  if (outcome) outcome = tidied;
  if (!outcome) co_return std::unexpected(std::move(outcome).error());
  pass->report.end = pass->marks().compacted;
  co_return pass->report;
}

}  // namespace skidway::log
