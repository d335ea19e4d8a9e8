// One partition's records, in Kafka's files. A log belongs to one loop.
//
// An append makes no system call and is readable at once. The appends of a turn leave in one write at its
// end, and `durable_offset` then follows. Whatever lies below that offset survives a crash, and once it has
// risen after a truncation, nothing that was truncated comes back. A log whose storage fails stays failed.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "base/uuid.h"
#include "log/archive.h"
#include "log/epoch_cache.h"
#include "log/file_jobs.h"
#include "log/producer_state.h"
#include "log/recovery.h"
#include "log/segment.h"
#include "protocol/error_code.h"
#include "runtime/loop.h"
#include "runtime/payload.h"
#include "runtime/when_room.h"

namespace skidway::log {

class Chore;
class Directory;

enum class Durability : uint8_t { disk, page_cache };

struct LogOptions {
  uint32_t segment_bytes = 1U << 30;
  uint32_t index_interval_bytes = default_index_interval_bytes;
  Durability durability = Durability::disk;
  int64_t producer_expiration_ms = 86'400'000;
  int64_t segment_ms = INT64_MAX;
  int64_t segment_jitter_ms = 0;
  size_t segment_index_bytes = SIZE_MAX;
  bool preallocate = false;
  // With page-cache durability: how many records may go unsynced, and for how long.
  int64_t flush_messages = INT64_MAX;
  int64_t flush_ms = INT64_MAX;
  // Then a gap between two segments is no sign of damage.
  bool compacted = false;
};

struct Appended {
  Offset first_offset;
  Offset last_offset;
  // The batch was in the log already, at these offsets.
  bool duplicate = false;
};

struct Records {
  runtime::Payload batches;
  // Far behind the tail: have `drop_damaged` read them in the pool before they are sent.
  bool cold = false;
  // The offsets of their segment.
  Offset first_offset;
  Offset end_offset;
  // In that segment.
  uint32_t end_position = 0;
};

struct TimestampedOffset {
  int64_t timestamp_ms = -1;
  Offset offset;
  LeaderEpoch epoch;
};

class Log {
 public:
  // A log that stands alone and syncs its own files, as the metadata log does; see `recover_log`.
  // Partitions get theirs from a `Directory`.
  Log(runtime::Loop& loop, RecoveredLog recovered, LogOptions options, Directory* directory = nullptr);
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  ~Log();

  const TopicPartition& partition() const { return partition_; }
  Uuid topic_id() const { return topic_id_; }
  const std::string& folder() const { return folder_; }
  // The durability stays as it was.
  void set_options(LogOptions options);

  Offset start_offset() const { return marks_.start; }
  // No crash takes the start back to below it.
  Offset durable_start_offset() const { return stored_marks_.start; }
  // Whether segments hold records from before the start.
  bool hides_records() const { return start_offset() > base_of(0); }
  const Marks& marks() const { return stored_marks_; }
  Offset end_offset() const { return segments_.back().end_offset(); }
  // Synced, or with page-cache durability handed to the kernel. Only a truncation lowers it.
  Offset durable_offset() const { return durable_offset_; }
  // Handed to the kernel, so it survives the end of the process.
  Offset written_offset() const { return written_offset_; }
  // The offset that a restart would check the records from.
  Offset recovery_point() const { return recovery_point_; }
  uint64_t size_bytes() const;
  const std::optional<Error>& failure() const { return failure_; }
  // Called when `durable_offset` or `marks` have moved, or storage has failed; never from within a call to
  // the log.
  void set_listener(runtime::Job listener) { listener_ = std::move(listener); }
  // Has the listener told, in a later turn, that the segment which holds `offset` may be damaged.
  void suspect(Offset offset);
  void set_suspicion_listener(runtime::Callback<Offset> listener) {
    suspicion_listener_ = std::move(listener);
  }

  // Takes one valid batch, and stamps its offsets and epoch into it.
  Result<Appended, protocol::ErrorCode> append_as_leader(Bytes batch, LeaderEpoch epoch,
                                                         const Origin& origin = {});
  // Takes what a fetch made in `request_epoch` returned. A partial last batch is ignored, and so is all from
  // the first batch of a later epoch. A bad checksum or offset is `Failure::corrupt`, and nothing is
  // appended.
  Result<> append_as_follower(const Bytes& batches, LeaderEpoch request_epoch);

  // Whole batches of one segment, from the one that holds `from`, that end at or before `limit` and fit
  // into `max_bytes`. With `at_least_one`, the first is returned even if it does not fit.
  // `Failure::not_found` if `from` is outside the log.
  Result<Records> read(Offset from, size_t max_bytes, Offset limit, bool at_least_one);
  // The transactions that are aborted, of those that `read` may have given from `from` on.
  Result<std::vector<AbortedTransaction>> aborted_in(Offset from, const Records& records);
  // The first record whose timestamp is at least `timestamp_ms`. Both are slow before a `survey`.
  Result<std::optional<TimestampedOffset>> find_timestamp(int64_t timestamp_ms);
  Result<std::optional<TimestampedOffset>> find_largest_timestamp();

  // Null for the moment after a truncation in which the pool rebuilds it. The listener is told when it is
  // back.
  ProducerState* producers() { return producers_stale_ ? nullptr : &producers_; }
  size_t producer_count() const { return producers_.size(); }
  void expire_producers() { producers_.expire(loop_.wall_time_ms(), options_.producer_expiration_ms); }
  const Aborts& aborts() const { return aborts_; }

  // Each is unknown (-1) where the log has no epoch to give.
  LeaderEpoch last_epoch() const { return epochs_.last_epoch(); }
  LeaderEpoch epoch_of(Offset offset) const { return epochs_.epoch_of(offset); }
  EpochEnd end_of_epoch(LeaderEpoch epoch) const { return epochs_.end_of(epoch, end_offset()); }
  std::vector<Offset> epoch_changes() const { return epochs_.changes(); }
  // Starts an epoch at the end offset, before it has records.
  void assign_epoch(LeaderEpoch epoch) { epochs_.assign(epoch, end_offset()); }

  // Removes the batch that holds `offset` and all after it. Below the start, the log starts anew there.
  // Both take effect at once, and report a failure to the listener.
  void truncate_to(Offset offset);
  void truncate_fully_and_start_at(Offset offset);
  uint32_t truncations() const { return truncations_; }
  // For a copy that has reached the end of `original`: takes over what that knows of epochs and producers, of
  // which the records may no longer tell. False if it cannot now.
  bool take_state_of(const Log& original);

  // Begins a new segment, unless the last is empty.
  void roll();
  void roll_at_next_append() { roll_due_ = true; }
  // Hides what is below `offset` at once, and removes its segments in the background.
  void raise_start(Offset offset);
  // For a log that stands alone: removes the archived segments below `offset`, and so raises the start.
  void remove_segments_below(Offset offset);

  // Where the archive (archive.h) ends. A full segment enters it after the next checkpoint.
  Offset archive_end() const { return segments_.front().base_offset(); }
  // Has the pool look at the archived segments of which nothing is known. `done` is called whatever becomes
  // of the log, and from within this call if there are none.
  void survey(runtime::Job done);
  // Where the next one starts; unknown if none starts at `segment`.
  Offset end_of_segment(Offset segment) const;
  // Whether the records of that segment may end before the next begins.
  bool may_have_gaps(Offset segment) const { return options_.compacted || segment < marks_.compacted; }
  // Of all segments, the last included.
  std::vector<SegmentSummary> summaries() const;
  // That of the first batch which ends at or after `offset`; negative if there is none.
  Result<int64_t> timestamp_at(Offset offset);

  // For the archive below `end`. Null while the log's files are being changed.
  std::unique_ptr<Chore> begin_chore(Offset end);

  // Syncs all that has been written and moves the recovery point there. `done` is called in a later turn.
  void checkpoint(runtime::Callback<Result<>> done);
  // The same for all that has been appended, with complete indexes, so that the next start reads next to
  // nothing. The listener is not called again, and nothing may be appended afterwards.
  void close(runtime::Callback<Result<>> done);

 private:
  friend class Chore;
  friend class Directory;

  struct Place {
    size_t index = 0;
    Segment* segment = nullptr;
    uint32_t position = 0;
  };

  // What a sync job achieves.
  struct Synced {
    Offset offset;
    bool folder = false;
    bool data = false;
    bool checkpoint = false;
    Marks marks;
    Offset snapshot;
    bool snapshot_stays = false;
  };

  void add(const BatchHeader& header, const Origin& origin = {});
  void note_producer(const BatchHeader& header, const Origin& origin = {});
  bool is_full_for(const BatchHeader& header) const;
  void roll_for(const BatchHeader& next);
  void begin_segment(Offset base_offset);
  void draw_jitter();
  // An index counts through the archive, and then through `segments_`.
  size_t segment_count() const { return archive_.size() + segments_.size(); }
  size_t index_holding(Offset offset) const;
  Offset base_of(size_t index) const;
  Result<Segment*> open(size_t index);
  Result<> check_end(size_t index, const Segment& segment);
  Result<Place> locate(Offset offset);
  Result<Records> read_at(Place start, size_t max_bytes, Offset limit, bool at_least_one);
  Result<int64_t> largest_timestamp_in(size_t index);
  // A place in `segments_`.
  size_t segment_holding(Offset offset) const;
  bool is_cold(Place place) const;
  void note_use(size_t segment);
  void begin_cut(Cut cut);

  // The archive: log_archive.cc.
  void archive_full_segments();
  void archive_below(Offset bound);
  Result<> reopen_archived(size_t index);
  void start_removal();
  runtime::Callback<Result<>> as_file_job(runtime::Callback<Result<>> done);
  void change_files(std::move_only_function<Result<>()> work, runtime::Callback<Result<>> done);
  void change_files_once(std::move_only_function<Result<>()> work, runtime::Callback<Result<>> done);
  void install(const Replacement& replacement);
  void answer_chore(Result<> outcome);
  void revoke_chore();
  void end_chore();

  // Getting records to the disk: log_sync.cc.
  // In the pool, and again for as long as it lacks room or a file descriptor. `done` may destroy the log.
  template <class Work, class Done>
  void insist(Work work, Done done) {
    tasks_.spawn(runtime::compute_when_room(
        loop_, std::move(work), [&loop = loop_, done = std::move(done)](auto outcome) mutable {
          loop.defer(
              [done = std::move(done), outcome = std::move(outcome)]() mutable { done(std::move(outcome)); });
        }));
  }
  void schedule();
  void advance();
  Result<> write();
  Result<bool> create_folder();
  Result<> write_segment(Segment& segment);
  void note_unsynced(const Segment& segment);
  void retry_after(Duration delay);
  void start_cuts();
  Result<> start_sync();
  void finish_cuts(std::optional<ProducerState> producers);
  Result<SyncPlan> plan_sync(bool with_data, bool checkpoint);
  Result<> plan_indexes(Segment& segment, bool sealed, SyncPlan& plan);
  void plan_txn_indexes(SyncPlan& plan);
  void plan_state(SyncPlan& plan);
  void finish_sync(Synced synced);
  void finish_checkpoint(const Synced& synced);
  void postpone_checkpoint();
  void on_journalled(Offset offset);
  void report_durable();
  void tell_listener();
  void mark_failed(Error error);
  // Fails the log if not.
  bool succeeded(Result<> outcome);
  void answer_waiters();
  void close_files();
  void rest();

  runtime::Loop& loop_;
  Directory* directory_;
  LogOptions options_;
  TopicPartition partition_;
  Uuid topic_id_;
  std::string folder_;

  Archive archive_;
  // Those after the archive; never empty.
  std::vector<Segment> segments_;
  EpochCache epochs_;
  ProducerState producers_;
  // Their files have those below the recovery point.
  Aborts aborts_;
  Marks marks_, stored_marks_;

  // In the order in which an offset passes them.
  Offset written_offset_;
  Offset journalled_offset_;
  Offset synced_offset_;
  Offset durable_offset_;
  Offset recovery_point_;
  Offset snapshot_offset_;
  // The snapshots that later ones replace.
  std::vector<Offset> passing_snapshots_;
  bool snapshot_to_stay_ = false;
  // The end of the last write that went past the journal, which only a sync of the segment makes durable.
  Offset unjournalled_offset_;

  // Truncations that the files have yet to see. Nothing is written until they have.
  std::vector<Cut> cuts_;
  uint32_t truncations_ = 0;
  bool cutting_ = false;
  bool producers_stale_ = false;
  int journal_notes_awaited_ = 0;

  bool folder_exists_;
  bool folder_synced_;
  bool scheduled_ = false;
  bool job_running_ = false;
  bool checkpoint_due_ = false;
  bool closing_ = false;
  bool removed_ = false;
  bool roll_due_ = false;
  bool lacks_room_ = false;
  Instant rolled_at_;
  int64_t jitter_ms_ = 0;
  Instant last_checkpoint_;
  std::vector<runtime::Callback<Result<>>> checkpoint_waiters_;
  // How many of them the running job answers.
  size_t waiters_served_ = 0;
  std::unique_ptr<runtime::Timer> retry_, flush_;

  Offset removal_bound_;
  Offset surveyed_below_;
  bool forgetting_ = false;
  // Those of `change_files` that are running.
  int file_jobs_ = 0;
  Chore* chore_ = nullptr;
  // Unknown once a truncation has overtaken the last `install`.
  Offset installing_below_;

  // The one segment beside the last whose file may be open.
  size_t open_segment_ = 0;
  // The directory's marks.
  bool unchecked_ = false;
  bool ever_journalled_ = false;
  bool used_ = false;
  bool awake_ = false;
  bool holds_files_ = false;

  std::optional<Error> failure_;
  runtime::Job listener_;
  runtime::Callback<Offset> suspicion_listener_;
  runtime::Lifetime lifetime_;
  runtime::TaskScope tasks_;
};

}  // namespace skidway::log
