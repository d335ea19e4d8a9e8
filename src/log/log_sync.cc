// How a log's records reach the disk: the write at the end of a turn, then the journal or a sync.
#include <algorithm>

#include "log/directory.h"
#include "log/folder.h"
#include "log/journal.h"
#include "log/log.h"

namespace skidway::log {
namespace {

// A log that stands alone moves its recovery point this often.
constexpr Duration checkpoint_interval = 10s;
constexpr Duration folder_retry_delay = 2ms;

// The last is what a start reads, and the one before serves a truncation.
constexpr size_t most_passing_snapshots = 2;

}  // namespace

void Log::schedule() {
  if (std::exchange(scheduled_, true)) return;
  loop_.defer(lifetime_.guard([this] {
    scheduled_ = false;
    advance();
  }));
}

// Takes whichever step is possible. It calls out, so callers do nothing after it.
void Log::advance() {
  if (failure_) return answer_waiters();
  const bool quiet = !job_running_ && file_jobs_ == 0 && journal_notes_awaited_ == 0;
  if (removed_) {
    if (quiet) directory_->delete_files(*this);
  } else if (!cuts_.empty()) {
    if (quiet) start_cuts();
  } else if (!cutting_) {
    Result<> written = write();
    if (!written && written.error().kind == Failure::no_space && !closing_) {
      lacks_room_ = true;
      retry_after(runtime::room_retry_delay);
    } else if (!succeeded(std::move(written))) {
      return;
    }
    if (!job_running_ && !succeeded(start_sync())) return;
    start_removal();
    report_durable();
  }
}

Result<> Log::write() {
  // A log without records needs its file only to say where it starts, and for Kafka to find it.
  const bool needs_empty_file = !segments_.back().file_exists && (closing_ || end_offset() > Offset(0));
  if (written_offset_ == end_offset() && !needs_empty_file) return {};
  if (!folder_exists_ && !SKIDWAY_TRY(create_folder())) return {};

  for (size_t i = segment_holding(written_offset_); i < segments_.size(); ++i) {
    if (segments_[i].unwritten().empty() && (segments_[i].file_exists || !needs_empty_file)) continue;
    if (i > 0 && !segments_[i].file_exists) checkpoint_due_ = true;
    // Were a later segment to outlive the first, recovery would take it for the start of the log.
    if (i > 0 && !folder_synced_) return {};
    note_use(i);
    SKIDWAY_TRY(write_segment(segments_[i]));
  }
  written_offset_ = end_offset();
  return {};
}

// Waits while the folder still belongs to a deleted topic of the same name.
Result<bool> Log::create_folder() {
  if ((directory_ != nullptr && directory_->is_removing(partition_)) || loop_.disk().exists(folder_)) {
    retry_after(folder_retry_delay);
    return false;
  }
  if (const Result<> made = make_folder(loop_.disk(), folder_, topic_id_); !made) {
    // Or the next try would wait for it to go.
    SKIDWAY_TRY(loop_.disk().remove(folder_));
    return std::unexpected(made.error());
  }
  folder_exists_ = true;
  return true;
}

void Log::retry_after(Duration delay) {
  if (!retry_) retry_ = std::make_unique<runtime::Timer>(loop_);
  if (retry_->pending()) return;
  retry_->start(delay, [this] {
    lacks_room_ = false;
    schedule();
  });
}

Result<> Log::write_segment(Segment& segment) {
  if (options_.preallocate && !segment.file_exists)
    SKIDWAY_TRY(segment.file())->reserve(options_.segment_bytes);
  SKIDWAY_TRY(segment.write());
  if (!segment.unwritten().empty()) {
    note_unsynced(segment);
  } else if (options_.durability == Durability::disk && !folder_synced_) {
    unjournalled_offset_ = segment.end_offset();
  }
  written_offset_ = segment.end_offset();
  return segment.note_written();
}

// Decides how what the segment has just written becomes durable.
void Log::note_unsynced(const Segment& segment) {
  const uint32_t size = segment.size() - segment.written_size();
  const bool on_disk = options_.durability == Durability::disk;
  if (on_disk && directory_ != nullptr && size < directory_->options_.large_write_bytes &&
      !directory_->journal_->backlogged() && !closing_) {
    directory_->journal_write(*this, segment);
  } else if (on_disk || options_.flush_ms == 0 ||
             segment.end_offset() - std::max(synced_offset_, unjournalled_offset_) >=
                 options_.flush_messages) {
    unjournalled_offset_ = segment.end_offset();
  } else if (options_.flush_ms <= INT32_MAX && !(flush_ && flush_->pending())) {
    if (!flush_) flush_ = std::make_unique<runtime::Timer>(loop_);
    flush_->start(Millis(options_.flush_ms), [this] {
      unjournalled_offset_ = written_offset_;
      schedule();
    });
  }
  if (directory_ != nullptr) directory_->note_written(*this, on_disk ? size : 0);
}

Result<> Log::start_sync() {
  if (!folder_exists_) return {};
  const bool all_written = written_offset_ == end_offset() && segments_.back().file_exists;
  const bool awaited = synced_offset_ < unjournalled_offset_;
  const bool overdue =
      awaited && directory_ == nullptr && loop_.now() - last_checkpoint_ >= checkpoint_interval;
  const bool checkpoint = (all_written || end_offset() == Offset(0)) && !lacks_room_ &&
                          !(closing_ && file_jobs_ > 0) &&
                          (checkpoint_due_ || !checkpoint_waiters_.empty() || overdue);
  const bool awaits_folder = !all_written && !folder_synced_ && written_offset_ > base_of(0);
  if (!awaited && !checkpoint && !awaits_folder) return {};

  const bool with_data = checkpoint || awaited || options_.durability == Durability::disk;
  SyncPlan plan = SKIDWAY_TRY(plan_sync(with_data, checkpoint));
  if (checkpoint) {
    checkpoint_due_ = false;
    last_checkpoint_ = loop_.now();
    waiters_served_ = checkpoint_waiters_.size();
  }
  const Synced synced{written_offset_,
                      plan.new_folder,
                      with_data,
                      checkpoint,
                      marks_,
                      plan.snapshot_offset,
                      plan.snapshot_to_sync.known()};
  job_running_ = true;
  insist([plan = std::move(plan), &disk = loop_.disk(), folder = folder_] { return plan.run(disk, folder); },
         lifetime_.guard([this, synced = synced](Result<bool> whole) mutable {
           job_running_ = false;
           if (!whole) return mark_failed(std::move(whole).error());
           if (!*whole) {
             synced.checkpoint = false;
             postpone_checkpoint();
           }
           finish_sync(synced);
         }));
  return {};
}

// Marks things as synced ahead of time, since a failure is final.
Result<SyncPlan> Log::plan_sync(bool with_data, bool checkpoint) {
  SyncPlan plan;
  // A power cut may take the folder of a log that never held a record: it is simply made again.
  if (end_offset() == Offset(0) && !folder_synced_) return plan;
  plan.new_folder = !folder_synced_;
  for (Segment& segment : segments_) {
    if (!segment.file_exists) continue;
    if (!std::exchange(segment.name_synced, true)) plan.new_files = true;
    if (with_data && !std::exchange(segment.data_synced, true)) {
      if (auto file = segment.file_if_open(); file && (directory_ == nullptr || directory_->may_lend())) {
        plan.open_files.push_back(directory_ == nullptr ? std::move(file)
                                                        : directory_->lend(std::move(file)));
      } else {
        plan.closed_files.push_back(segment.path());
      }
    }
    if (!checkpoint || segment.indexes_synced) continue;
    const bool full = &segment != &segments_.back();
    snapshot_to_stay_ = snapshot_to_stay_ || full;
    // Indexes are only caches: what finds no room is rebuilt when it is missed.
    const Result<> planned = plan_indexes(segment, full || closing_, plan);
    if (!planned && planned.error().kind != Failure::no_space) return std::unexpected(planned.error());
  }
  if (checkpoint) plan_state(plan);
  return plan;
}

Result<> Log::plan_indexes(Segment& segment, bool sealed, SyncPlan& plan) {
  segment.indexes_synced = sealed;
  if (sealed && options_.preallocate) {
    SKIDWAY_TRY(segment.file())->reserve(0);
    segment.close_file();
  }
  if (!sealed && segment.index_entries() == 0) return {};
  SKIDWAY_TRY(segment.store_indexes());
  if (!sealed && segment.index_entries() - segment.index_entries_synced < most_unsynced_index_entries)
    return {};
  segment.index_entries_synced = segment.index_entries();
  plan.closed_files.push_back(segment.path(".index"));
  plan.closed_files.push_back(segment.path(".timeindex"));
  return {};
}

void Log::plan_txn_indexes(SyncPlan& plan) {
  for (Aborts::Span rest = aborts_.between(recovery_point_); !rest.empty();) {
    const Offset base = base_of(index_holding(rest.front().marker_offset));
    const Aborts::Span fresh = aborts_.between(rest.front().marker_offset, end_of_segment(base));
    plan.txn_indexes.push_back({offset_file(folder_, base, txn_index_extension),
                                aborts_.between(base, recovery_point_).size(), Aborts::encode(fresh)});
    rest = rest.subspan(fresh.size());
  }
  marks_.vouch_for(aborts_);
}

void Log::plan_state(SyncPlan& plan) {
  plan_txn_indexes(plan);
  if (std::exchange(epochs_.changed, false)) plan.epochs = epochs_.to_string();
  if (std::exchange(snapshot_offset_, end_offset()) != end_offset()) {
    expire_producers();
    plan.snapshot_offset = end_offset();
    plan.snapshot = producers_.encode();
    if (passing_snapshots_.size() >= most_passing_snapshots)
      plan.snapshot_to_remove = passing_snapshots_.front();
  }
  if (snapshot_to_stay_) plan.snapshot_to_sync = end_offset();
  if (marks_ != stored_marks_ && directory_ != nullptr) plan.marks = marks_;
}

void Log::postpone_checkpoint() {
  if (closing_) return mark_failed({Failure::no_space, fmt::format("there is no room left for {}", folder_)});
  epochs_.changed = checkpoint_due_ = lacks_room_ = true;
  snapshot_offset_ = Offset();
  waiters_served_ = 0;
  retry_after(runtime::room_retry_delay);
}

void Log::finish_sync(Synced synced) {
  const auto alive = lifetime_.watch();
  // After a truncation the offset may mean other records.
  if (cuts_.empty()) {
    if (synced.folder) folder_synced_ = true;
    if (synced.data) synced_offset_ = synced.offset;
    if (synced.checkpoint) finish_checkpoint(synced);
  } else if (synced.checkpoint) {
    checkpoint_due_ = true;
    waiters_served_ = 0;
  }
  if (*alive && closing_) close_files();
  if (*alive && waiters_served_ > 0) answer_waiters();
  if (*alive) advance();
}

void Log::finish_checkpoint(const Synced& synced) {
  recovery_point_ = synced.offset;
  if (synced.snapshot.known()) {
    if (passing_snapshots_.size() >= most_passing_snapshots)
      passing_snapshots_.erase(passing_snapshots_.begin());
    passing_snapshots_.push_back(synced.snapshot);
  }
  if (synced.snapshot_stays) {
    std::erase(passing_snapshots_, synced.offset);
    snapshot_to_stay_ = false;
  }
  archive_full_segments();
  if (std::exchange(stored_marks_, synced.marks) != synced.marks) tell_listener();
}

void Log::start_cuts() {
  std::optional<std::vector<Segment>> history;
  std::vector<Offset> archived;
  if (producers_stale_) {
    history.emplace();
    for (const SegmentSummary& summary : archive_.summaries()) archived.push_back(summary.base_offset);
    for (const Segment& segment : segments_) history->push_back(segment.written_part());
  }

  auto work = [cuts = std::exchange(cuts_, {}), history = std::move(history), archived = std::move(archived),
               &disk = loop_.disk(), folder = folder_, has_folder = folder_exists_,
               end = written_offset_]() mutable -> Result<std::optional<ProducerState>> {
    if (!has_folder) return ProducerState();
    for (const Cut& cut : cuts) SKIDWAY_TRY(cut.run(disk, folder));
    if (!history) return std::nullopt;
    Snapshot snapshot = SKIDWAY_TRY(Snapshot::latest(disk, folder, end));
    SKIDWAY_TRY(for_each_batch(disk, folder, archived, *history, snapshot.offset,
                               [&](const BatchHeader& batch) { snapshot.producers.apply(batch); }));
    return std::move(snapshot.producers);
  };
  job_running_ = cutting_ = true;
  insist(std::move(work), lifetime_.guard([this](Result<std::optional<ProducerState>> producers) {
    job_running_ = cutting_ = false;
    if (!producers) return mark_failed(std::move(producers).error());
    finish_cuts(std::move(*producers));
  }));
}

void Log::finish_cuts(std::optional<ProducerState> producers) {
  if (producers && producers_stale_ && cuts_.empty()) {
    producers_ = std::move(*producers);
    producers_stale_ = false;
    aborts_.erase(written_offset_);
    const Result<> caught_up = for_each_batch(segments_, written_offset_,
                                              [this](const BatchHeader& batch) { note_producer(batch); });
    if (!caught_up) return mark_failed(caught_up.error());
    loop_.defer(lifetime_.guard([this] { tell_listener(); }));
  }
  advance();
}

void Log::on_journalled(Offset offset) {
  if (journal_notes_awaited_ > 0 || failure_) return;
  journalled_offset_ = offset;
  report_durable();
}

void Log::report_durable() {
  Offset durable = written_offset_;
  if (options_.durability == Durability::disk) durable = std::max(synced_offset_, journalled_offset_);
  if (synced_offset_ < unjournalled_offset_) durable = synced_offset_;
  if (durable <= durable_offset_) return;
  durable_offset_ = durable;
  tell_listener();
}

void Log::tell_listener() {
  if (listener_ && !closing_ && !removed_) listener_();
}

bool Log::succeeded(Result<> outcome) {
  if (!outcome) mark_failed(outcome.error());
  return outcome.has_value();
}

void Log::mark_failed(Error error) {
  if (failure_) return schedule();
  failure_ = std::move(error);
  revoke_chore();
  loop_.defer(lifetime_.guard([this] { tell_listener(); }));
  schedule();
  if (directory_ != nullptr) {
    directory_->take_offline(*failure_);
  } else {
    loop_.logger("log").error("The log in {} has failed: {}", folder_, failure_->message);
  }
}

void Log::answer_waiters() {
  const Result<> outcome = failure_ ? Result<>(std::unexpected(*failure_)) : Result<>();
  const auto end = failure_ ? checkpoint_waiters_.end() : checkpoint_waiters_.begin() + waiters_served_;
  std::vector waiters(std::move_iterator(checkpoint_waiters_.begin()), std::move_iterator(end));
  checkpoint_waiters_.erase(checkpoint_waiters_.begin(), end);
  waiters_served_ = 0;
  for (auto& waiter : waiters) waiter(outcome);
}

void Log::checkpoint(runtime::Callback<Result<>> done) {
  if (!folder_exists_ && !closing_) {
    return loop_.post([done = std::move(done)]() mutable { done({}); });
  }
  checkpoint_waiters_.push_back(std::move(done));
  schedule();
}

void Log::close(runtime::Callback<Result<>> done) {
  closing_ = true;
  revoke_chore();
  checkpoint(std::move(done));
}

}  // namespace skidway::log
