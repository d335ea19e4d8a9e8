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
#include "log/epoch_cache.h"
#include "log/file_jobs.h"
#include "log/producer_state.h"
#include "log/recovery.h"
#include "log/segment.h"
#include "protocol/error_code.h"
#include "runtime/loop.h"
#include "runtime/payload.h"

namespace skidway::log {

class Directory;

enum class Durability : uint8_t { disk, page_cache };

struct LogOptions {
  uint32_t segment_bytes = 1U << 30;
  uint32_t index_interval_bytes = default_index_interval_bytes;
  Durability durability = Durability::disk;
  int64_t producer_expiration_ms = 86'400'000;
};

struct Appended {
  Offset first_offset;
  Offset last_offset;
  // The batch was in the log already, at these offsets.
  bool duplicate = false;
};

struct Records {
  runtime::Payload batches;
  // Far behind the tail: prefetch the file slices in the pool before sending them.
  bool cold = false;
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

  Offset start_offset() const { return start_offset_; }
  // Whether the start lies within the first segment, so that only a checkpoint can tell a restart of it.
  bool hides_records() const { return start_offset_ > segments_.front().base_offset(); }
  Offset end_offset() const { return segments_.back().end_offset(); }
  // Synced, or with page-cache durability handed to the kernel. Only a truncation lowers it.
  Offset durable_offset() const { return durable_offset_; }
  // Handed to the kernel, so it survives the end of the process.
  Offset written_offset() const { return written_offset_; }
  // The offset that a restart would check the records from.
  Offset recovery_point() const { return recovery_point_; }
  uint64_t size_bytes() const;
  const std::optional<Error>& failure() const { return failure_; }
  // Called when `durable_offset` has risen or storage has failed; never from within a call to the log.
  void set_listener(runtime::Job listener) { listener_ = std::move(listener); }

  // Takes one valid batch, and stamps its offsets and epoch into it.
  Result<Appended, protocol::ErrorCode> append_as_leader(Bytes batch, LeaderEpoch epoch);
  // Takes what a fetch made in `request_epoch` returned. A partial last batch is ignored, and so is all from
  // the first batch of a later epoch. A bad checksum or offset is `Failure::corrupt`, and nothing is
  // appended.
  Result<> append_as_follower(const Bytes& batches, LeaderEpoch request_epoch);

  // Whole batches of one segment, from the one that holds `from`, that end at or before `limit` and fit
  // into `max_bytes`. With `at_least_one`, the first is returned even if it does not fit.
  // `Failure::not_found` if `from` is outside the log.
  Result<Records> read(Offset from, size_t max_bytes, Offset limit, bool at_least_one);
  // The first record whose timestamp is at least `timestamp_ms`.
  Result<std::optional<TimestampedOffset>> find_timestamp(int64_t timestamp_ms);
  Result<std::optional<TimestampedOffset>> find_largest_timestamp();

  // Each is unknown (-1) where the log has no epoch to give.
  LeaderEpoch last_epoch() const { return epochs_.last_epoch(); }
  LeaderEpoch epoch_of(Offset offset) const { return epochs_.epoch_of(offset); }
  EpochEnd end_of_epoch(LeaderEpoch epoch) const { return epochs_.end_of(epoch, end_offset()); }
  // Starts an epoch at the end offset, before it has records.
  void assign_epoch(LeaderEpoch epoch) { epochs_.assign(epoch, end_offset()); }

  // Removes the batch that holds `offset` and all after it. Below the start, the log starts anew there.
  // Both take effect at once, and report a failure to the listener.
  void truncate_to(Offset offset);
  void truncate_fully_and_start_at(Offset offset);

  void roll_at_next_append() { roll_due_ = true; }
  // Raises the start past the whole segments below `offset`, once a checkpoint has passed them. For a log
  // without a journal.
  void remove_segments_below(Offset offset);

  // Syncs all that has been written and moves the recovery point there. `done` is called in a later turn.
  void checkpoint(runtime::Callback<Result<>> done);
  // The same for all that has been appended, with complete indexes, so that the next start reads next to
  // nothing. The listener is not called again, and nothing may be appended afterwards.
  void close(runtime::Callback<Result<>> done);

 private:
  friend class Directory;

  struct Place {
    size_t segment = 0;
    uint32_t position = 0;
  };

  // What a sync job achieves.
  struct Synced {
    Offset offset;
    bool folder = false;
    bool data = false;
    bool checkpoint = false;
  };

  void add(const BatchHeader& header);
  bool is_full_for(const BatchHeader& header) const;
  void roll(const BatchHeader& next);
  Result<Place> locate(Offset offset);
  size_t segment_holding(Offset offset) const;
  bool is_cold(Place place) const;
  void note_use(size_t segment);
  void begin_cut(Cut cut);

  // Getting records to the disk: log_sync.cc.
  void schedule();
  void advance();
  Result<> write();
  Result<bool> create_folder();
  Result<> write_segment(Segment& segment);
  void start_removal();
  void start_cuts();
  Result<> start_sync();
  void finish_cuts(std::optional<ProducerState> producers);
  Result<SyncPlan> plan_sync(bool checkpoint);
  void finish_sync(Synced synced);
  void on_journalled(Offset offset);
  void report_durable();
  void mark_failed(Error error);
  void answer_waiters();
  void close_files();
  void rest();

  runtime::Loop& loop_;
  Directory* directory_;
  LogOptions options_;
  TopicPartition partition_;
  Uuid topic_id_;
  std::string folder_;

  std::vector<Segment> segments_;
  EpochCache epochs_;
  ProducerState producers_;
  Offset start_offset_;

  // In the order in which an offset passes them.
  Offset written_offset_;
  Offset journalled_offset_;
  Offset synced_offset_;
  Offset durable_offset_;
  Offset recovery_point_;
  Offset snapshot_offset_;
  // The end of the last write that went past the journal, which only a sync of the segment makes durable.
  Offset unjournalled_offset_;

  // Truncations that the files have yet to see. Nothing is written until they have.
  std::vector<Cut> cuts_;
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
  Offset removal_bound_;
  Instant last_checkpoint_;
  std::vector<runtime::Callback<Result<>>> checkpoint_waiters_;
  // How many of them the running job answers.
  size_t waiters_served_ = 0;
  std::unique_ptr<runtime::Timer> folder_retry_;

  // The one segment beside the last whose file may be open.
  size_t open_segment_ = 0;
  // The directory's marks.
  bool in_journal_ = false;
  bool ever_journalled_ = false;
  bool used_ = false;
  bool awake_ = false;
  bool holds_files_ = false;

  std::optional<Error> failure_;
  runtime::Job listener_;
  runtime::Lifetime lifetime_;
};

}  // namespace skidway::log
