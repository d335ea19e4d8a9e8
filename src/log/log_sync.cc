// How a log's records reach the disk: the write at the end of a turn, then the journal or a sync.
#include <algorithm>

#include "log/directory.h"
#include "log/folder.h"
#include "log/journal.h"
#include "log/log.h"

namespace skidway::log {
namespace {

// A log that syncs its own segment moves its recovery point this often.
constexpr Duration checkpoint_interval = 10s;
constexpr Duration folder_retry_delay = 2ms;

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
  const bool quiet = !job_running_ && journal_notes_awaited_ == 0;
  if (removed_) {
    if (quiet) directory_->delete_files(*this);
  } else if (!cuts_.empty()) {
    if (quiet) start_cuts();
  } else if (!cutting_) {
    Result<> outcome = write();
    if (outcome && !job_running_) outcome = start_sync();
    if (!outcome) return mark_failed(std::move(outcome).error());
    if (!job_running_) start_removal();
    report_durable();
  }
}

Result<> Log::write() {
  // A log without records needs its file only to say where it starts, and for Kafka to find it.
  const bool needs_empty_file =
      segments_.size() == 1 && !segments_[0].file_exists && (closing_ || start_offset_ > Offset(0));
  if (written_offset_ == end_offset() && !needs_empty_file) return {};
  if (!folder_exists_ && !SKIDWAY_TRY(create_folder())) return {};

  for (size_t i = segment_holding(written_offset_); i < segments_.size(); ++i) {
    if (segments_[i].unwritten().empty() && !needs_empty_file) continue;
    // Were a later segment to outlive the first, recovery would take it for the start of the log.
    if (i > 0 && !folder_synced_) return {};
    if (i > 0 && !segments_[i].file_exists) checkpoint_due_ = true;
    note_use(i);
    SKIDWAY_TRY(write_segment(segments_[i]));
  }
  written_offset_ = end_offset();
  return {};
}

// Waits while the folder still belongs to a deleted topic of the same name.
Result<bool> Log::create_folder() {
  if ((directory_ != nullptr && directory_->is_removing(partition_)) || loop_.disk().exists(folder_)) {
    if (!folder_retry_) folder_retry_ = std::make_unique<runtime::Timer>(loop_);
    folder_retry_->start(folder_retry_delay, [this] { schedule(); });
    return false;
  }
  folder_retry_.reset();
  SKIDWAY_TRY(make_folder(loop_.disk(), folder_, topic_id_));
  folder_exists_ = true;
  return true;
}

Result<> Log::write_segment(Segment& segment) {
  const uint32_t size = segment.size() - segment.written_size();
  if (options_.durability == Durability::disk && size > 0) {
    const bool journalled = directory_ != nullptr && size < directory_->options_.large_write_bytes &&
                            !directory_->journal_->backlogged() && !closing_;
    if (journalled) {
      directory_->journal_write(*this, segment);
    } else {
      unjournalled_offset_ = segment.end_offset();
    }
  }
  SKIDWAY_TRY(segment.write());
  written_offset_ = segment.end_offset();
  return {};
}

Result<> Log::start_sync() {
  if (!folder_exists_) return {};
  const bool all_written = written_offset_ == end_offset();
  const bool on_disk = options_.durability == Durability::disk;
  const bool awaited = on_disk && synced_offset_ < unjournalled_offset_;
  const bool checkpoint = all_written && (checkpoint_due_ || !checkpoint_waiters_.empty() ||
                                          (awaited && loop_.now() - last_checkpoint_ >= checkpoint_interval));
  if (all_written && !awaited && !checkpoint) return {};

  SyncPlan plan = SKIDWAY_TRY(plan_sync(checkpoint));
  if (checkpoint) {
    checkpoint_due_ = false;
    last_checkpoint_ = loop_.now();
    waiters_served_ = checkpoint_waiters_.size();
  }
  const Synced synced{written_offset_, plan.new_folder, on_disk || checkpoint, checkpoint};
  job_running_ = true;
  loop_.compute(
      [plan = std::move(plan), &disk = loop_.disk(), folder = folder_] { return plan.run(disk, folder); },
      lifetime_.guard([this, synced](Result<> outcome) {
        job_running_ = false;
        if (!outcome) return mark_failed(std::move(outcome).error());
        finish_sync(synced);
      }));
  return {};
}

// Marks things as synced ahead of time, since a failure is final.
Result<SyncPlan> Log::plan_sync(bool checkpoint) {
  SyncPlan plan;
  // A power cut may take the folder of a log that never held a record: it is simply made again.
  if (end_offset() == Offset(0) && !folder_synced_) return plan;

  plan.new_folder = !folder_synced_;
  const bool with_data = checkpoint || options_.durability == Durability::disk;
  for (size_t i = std::max<size_t>(segment_holding(recovery_point_), 1) - 1; i < segments_.size(); ++i) {
    Segment& segment = segments_[i];
    if (!segment.file_exists) continue;
    if (!std::exchange(segment.name_synced, true)) plan.new_files = true;
    if (with_data && !std::exchange(segment.data_synced, true)) {
      if (auto file = segment.file_if_open()) {
        plan.open_files.push_back(std::move(file));
      } else {
        plan.closed_files.push_back(segment.path());
      }
    }
    const bool sealed = closing_ || i + 1 < segments_.size();
    if (checkpoint && sealed && !std::exchange(segment.indexes_synced, true)) {
      SKIDWAY_TRY(segment.store_indexes());
      plan.closed_files.push_back(segment.path(".index"));
      plan.closed_files.push_back(segment.path(".timeindex"));
    }
  }
  if (!checkpoint) return plan;

  if (std::exchange(epochs_.changed, false)) plan.epochs = epochs_.to_string();
  if (std::exchange(snapshot_offset_, end_offset()) != end_offset()) {
    producers_.expire(loop_.wall_time_ms(), options_.producer_expiration_ms);
    plan.snapshot_offset = end_offset();
    plan.snapshot = producers_.encode();
  }
  return plan;
}

void Log::finish_sync(Synced synced) {
  // After a truncation the offset may mean other records.
  if (cuts_.empty()) {
    if (synced.folder) folder_synced_ = true;
    if (synced.data) synced_offset_ = synced.offset;
    if (synced.checkpoint) recovery_point_ = synced.offset;
  }
  if (closing_) close_files();
  const auto alive = lifetime_.watch();
  if (waiters_served_ > 0) answer_waiters();
  if (*alive) advance();
}

void Log::remove_segments_below(Offset offset) {
  SKIDWAY_CHECK(directory_ == nullptr, "no journal can bring a removed segment back");
  removal_bound_ = offset;
  schedule();
}

void Log::start_removal() {
  const Offset bound = std::min(removal_bound_, recovery_point_);
  std::vector<Offset> doomed;
  for (size_t i = 0; i + 1 < segments_.size() && segments_[i + 1].base_offset() <= bound; ++i)
    doomed.push_back(segments_[i].base_offset());
  if (doomed.empty()) return;
  close_files();
  open_segment_ = 0;
  segments_.erase(segments_.begin(), segments_.begin() + std::ssize(doomed));
  start_offset_ = std::max(start_offset_, segments_.front().base_offset());
  job_running_ = true;
  // Oldest first and one at a time, so that a crash leaves no gap.
  loop_.compute(
      [doomed = std::move(doomed), &disk = loop_.disk(), folder = folder_]() -> Result<> {
        for (const Offset base : doomed) {
          SKIDWAY_TRY(disk.remove(offset_file(folder, base, ".snapshot")));
          SKIDWAY_TRY(remove_segment(disk, folder, base));
          SKIDWAY_TRY(disk.sync_directory(folder));
        }
        return {};
      },
      lifetime_.guard([this](Result<> outcome) {
        job_running_ = false;
        if (!outcome) return mark_failed(std::move(outcome).error());
        advance();
      }));
}

void Log::start_cuts() {
  std::optional<std::vector<Segment>> history;
  if (producers_stale_) {
    history.emplace();
    for (const Segment& segment : segments_) history->push_back(segment.written_part());
  }
  const bool sync_data = options_.durability == Durability::disk;
  auto work = [cuts = std::exchange(cuts_, {}), history = std::move(history), &disk = loop_.disk(),
               folder = folder_, has_folder = folder_exists_, end = written_offset_,
               sync_data]() mutable -> Result<std::optional<ProducerState>> {
    if (!has_folder) return ProducerState();
    for (const Cut& cut : cuts) SKIDWAY_TRY(cut.run(disk, folder, sync_data));
    if (!history) return std::nullopt;
    Snapshot snapshot = SKIDWAY_TRY(Snapshot::latest(disk, folder, end));
    SKIDWAY_TRY(for_each_batch(*history, snapshot.offset,
                               [&](const BatchHeader& batch) { snapshot.producers.apply(batch); }));
    return std::move(snapshot.producers);
  };
  job_running_ = cutting_ = true;
  loop_.compute(std::move(work), lifetime_.guard([this](Result<std::optional<ProducerState>> producers) {
    job_running_ = cutting_ = false;
    if (!producers) return mark_failed(std::move(producers).error());
    finish_cuts(std::move(*producers));
  }));
}

void Log::finish_cuts(std::optional<ProducerState> producers) {
  if (producers && producers_stale_ && cuts_.empty()) {
    producers_ = std::move(*producers);
    producers_stale_ = false;
    const Result<> caught_up = for_each_batch(segments_, written_offset_,
                                              [this](const BatchHeader& batch) { producers_.apply(batch); });
    if (!caught_up) return mark_failed(caught_up.error());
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
  if (options_.durability == Durability::disk) {
    durable =
        synced_offset_ < unjournalled_offset_ ? synced_offset_ : std::max(synced_offset_, journalled_offset_);
  }
  if (durable <= durable_offset_) return;
  durable_offset_ = durable;
  if (listener_ && !closing_ && !removed_) listener_();
}

void Log::mark_failed(Error error) {
  if (failure_) return schedule();
  failure_ = std::move(error);
  loop_.defer(lifetime_.guard([this] {
    if (listener_ && !closing_ && !removed_) listener_();
  }));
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
  checkpoint(std::move(done));
}

}  // namespace skidway::log
