#include "log/directory.h"

#include "log/folder.h"
#include "log/journal.h"
#include "runtime/when_room.h"

namespace skidway::log {
namespace {

// A log that goes unused for one such period gives up its files and its memory of the tail.
constexpr Duration rest_period = 15s;
// Few logs are swept at a time, so that commits never queue in the pool behind many syncs.
constexpr size_t most_lanes = 6;
constexpr size_t logs_per_lane = 16;
// Logs that never rest take a checkpoint after this many.
constexpr int most_rests_between_sweeps = 4;

}  // namespace

Directory::Directory(runtime::Loop& loop, std::string path, int loop_number, DirectoryOptions options)
    : loop_(loop), path_(std::move(path)), options_(options), rest_timer_(loop) {
  journal_ = std::make_unique<Journal>(
      loop, path_, loop_number, options.journal_file_bytes,
      Journal::Events{.full =
                          [this] {
                            journal_full_ = true;
                            begin_sweep();
                          },
                      .idle = [this] { finish_close_if_done(); },
                      .failed = [this](const Error& error) { take_offline(error); }});
}

Directory::~Directory() = default;

Log& Directory::adopt(RecoveredLog recovered, LogOptions options) {
  std::unique_ptr<Log>& log = logs_[recovered.partition];
  SKIDWAY_CHECK(log == nullptr, "a directory holds one log of a partition");
  log = std::make_unique<Log>(loop_, std::move(recovered), options, this);
  if (failure_) log->mark_failed(*failure_);
  return *log;
}

Log& Directory::create(TopicPartition partition, Uuid topic_id, LogOptions options) {
  std::string folder = folder_of(path_, partition);
  return adopt({.partition = std::move(partition), .topic_id = topic_id, .folder = std::move(folder)},
               options);
}

Log* Directory::find(const TopicPartition& partition) const {
  const auto found = logs_.find(partition);
  return found == logs_.end() ? nullptr : found->second.get();
}

void Directory::remove(Log& log, runtime::Job gone) {
  if (gone) awaiting_removal_[&log] = std::move(gone);
  auto entry = logs_.extract(log.partition());
  SKIDWAY_CHECK(entry && entry.mapped().get() == &log, "a log is removed once, from its own directory");
  removing_.insert(std::move(entry));
  log.removed_ = true;
  log.revoke_chore();
  journal_cut(log, Offset(), 0);
  log.schedule();
}

bool Directory::is_removing(const TopicPartition& partition) const { return removing_.contains(partition); }

void Directory::delete_files(Log& log) {
  log.job_running_ = true;
  deletions_.spawn(delete_folder(&log));
}

runtime::Task<> Directory::delete_folder(Log* log) {
  // An open file would keep its room.
  log->close_files();
  auto set_aside = [&disk = loop_.disk(), folder = log->folder(), has_folder = log->folder_exists_,
                    unique = log->topic_id()]() -> Result<std::string> {
    if (!has_folder) return {};
    // An earlier try may have got as far as the sync.
    if (disk.exists(folder)) return set_folder_aside(disk, folder, unique, "delete");
    SKIDWAY_TRY(disk.sync_directory(runtime::parent_directory(folder)));
    return {};
  };
  runtime::Task<Result<std::string>> renaming = runtime::in_pool_when_room(loop_, std::move(set_aside));
  const Result<std::string> aside = co_await renaming;
  if (!aside) co_return take_offline(aside.error());
  if (const auto awaiting = awaiting_removal_.extract(log)) awaiting.mapped()();
  if (!aside->empty()) {
    runtime::Task<Result<>> removing = runtime::in_pool_when_room(
        loop_, [&disk = loop_.disk(), folder = *aside] { return disk.remove(folder); });
    const Result<> removed = co_await removing;
    if (!removed) co_return take_offline(removed.error());
  }

  if (log->awake_) std::erase(awake_, log);
  if (log->holds_files_) std::erase(holding_files_, log);
  // Nothing of a deleted log needs to be durable.
  auto waiters = std::exchange(log->checkpoint_waiters_, {});
  auto entry = removing_.lower_bound(log->partition());
  while (entry->second.get() != log) ++entry;
  removing_.erase(entry);
  for (auto& waiter : waiters) waiter({});
  finish_close_if_done();
}

void Directory::journal_write(Log& log, const Segment& segment) {
  log.ever_journalled_ = true;
  // A removed log lives until its note, and so all its entries, are durable.
  journal_->append({log.topic_id(), log.partition(), segment.base_offset(), segment.written_size()},
                   segment.unwritten(), [&log, end = segment.end_offset()] { log.on_journalled(end); });
}

void Directory::journal_cut(Log& log, Offset segment, uint32_t position) {
  if (!log.ever_journalled_) return;
  ++log.journal_notes_awaited_;
  journal_->append({log.topic_id(), log.partition(), segment, position}, {}, [&log] {
    --log.journal_notes_awaited_;
    log.schedule();
  });
}

void Directory::journal_forget(Log& log, Offset first_kept, runtime::Job done) {
  journal_->append({log.topic_id(), log.partition(), first_kept, JournalPlace::all_before}, {},
                   std::move(done));
}

void Directory::note_written(Log& log, uint64_t synced_bytes) {
  log.unchecked_ = true;
  unchecked_bytes_ += synced_bytes;
  if (unchecked_bytes_ >= options_.unchecked_bytes) begin_sweep();
}

// Has every log that was written since the last sweep take a checkpoint.
void Directory::begin_sweep() {
  if (closed_ || std::exchange(sweeping_, true)) return;
  unchecked_bytes_ = 0;
  rests_since_sweep_ = 0;
  const auto sweep = std::make_shared<Sweep>(Sweep{.frees_journal = std::exchange(journal_full_, false)});
  for (const auto& [partition, log] : logs_) {
    if (std::exchange(log->unchecked_, false)) sweep->remaining.push_back(partition);
  }
  sweep->lanes = std::clamp<size_t>(sweep->remaining.size() / logs_per_lane, 1, most_lanes);
  for (size_t lanes = sweep->lanes; lanes > 0; --lanes) checkpoint_next(sweep);
}

void Directory::checkpoint_next(const std::shared_ptr<Sweep>& sweep) {
  Log* log = nullptr;
  for (auto& remaining = sweep->remaining; log == nullptr && !remaining.empty(); remaining.pop_back())
    log = find(remaining.back());
  if (log != nullptr) {
    return log->checkpoint(lifetime_.guard([this, sweep](const Result<>& outcome) {
      if (outcome) checkpoint_next(sweep);
    }));
  }
  if (--sweep->lanes > 0) return;
  sweeping_ = false;
  if (sweep->frees_journal) journal_->release_full_file();
  if (journal_full_ || unchecked_bytes_ >= options_.unchecked_bytes) begin_sweep();
}

void Directory::note_use(Log& log) {
  log.used_ = true;
  if (!std::exchange(log.awake_, true)) {
    awake_.push_back(&log);
    if (!rest_timer_.pending()) rest_timer_.start(rest_period, [this] { rest_idle_logs(); });
  }
  if (std::exchange(log.holds_files_, true)) return;
  holding_files_.push_back(&log);
  if (holding_files_.size() > options_.max_open_logs) {
    holding_files_.front()->holds_files_ = false;
    holding_files_.front()->close_files();
    holding_files_.pop_front();
  }
}

std::shared_ptr<runtime::File> Directory::lend(std::shared_ptr<runtime::File> file) const {
  const auto loan = std::make_shared<std::pair<std::shared_ptr<runtime::File>, std::shared_ptr<const bool>>>(
      std::move(file), loans_);
  return {loan, loan->first.get()};
}

void Directory::rest_idle_logs() {
  bool sweep_due = ++rests_since_sweep_ >= most_rests_between_sweeps;
  for (Log* log : awake_) {
    if (std::exchange(log->used_, false)) continue;
    sweep_due = sweep_due || log->unchecked_;
    log->rest();
    log->awake_ = log->holds_files_ = false;
  }
  std::erase_if(awake_, [](const Log* log) { return !log->awake_; });
  std::erase_if(holding_files_, [](const Log* log) { return !log->holds_files_; });
  journal_->rest();
  if (sweep_due) begin_sweep();
  if (!awake_.empty()) rest_timer_.start(rest_period, [this] { rest_idle_logs(); });
}

void Directory::take_offline(const Error& error) {
  if (failure_) return;
  failure_ = error;
  for (const auto& [partition, log] : removing_) log->mark_failed(error);
  for (const auto& [partition, log] : logs_) {
    log->mark_failed(error);
    log->close_files();
  }
  loop_.post(lifetime_.guard([this] {
    const auto alive = lifetime_.watch();
    if (failure_listener_) failure_listener_(*failure_);
    if (*alive) finish_close_if_done();
  }));
}

void Directory::close(runtime::Callback<Result<>> done) {
  closed_ = std::move(done);
  logs_closing_ = logs_.size();
  for (const auto& [partition, log] : logs_) {
    log->close(lifetime_.guard([this](const Result<>& /*outcome*/) {
      --logs_closing_;
      finish_close_if_done();
    }));
  }
  loop_.post(lifetime_.guard([this] { finish_close_if_done(); }));
}

void Directory::finish_close_if_done() {
  if (!closed_) return;
  if (!failure_ && (logs_closing_ > 0 || !removing_.empty() || !journal_->idle())) return;
  lifetime_.renew();
  rest_timer_.cancel();
  loop_.post(lifetime_.guard([this, done = std::exchange(closed_, nullptr)]() mutable {
    done(failure_ ? Result<>(std::unexpected(*failure_)) : Result<>());
  }));
}

}  // namespace skidway::log
