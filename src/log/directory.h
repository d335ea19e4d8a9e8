// One loop's share of a log directory: it owns that loop's logs there, their journal, and the bound on
// their open files.
//
// A node's steps: `recover_directory` in the pool; a `Directory` on each loop, which is given its share of
// the recovered logs; `write_checkpoints` from time to time; `close` on each loop; `write_clean_stop`.
// Every recovered log must be adopted, if only to be removed. Give a topic name and partition number to the
// same loop for as long as the process runs, whatever its topic id.
#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "log/checkpoints.h"
#include "log/log.h"
#include "log/recovery.h"
#include "runtime/loop.h"

namespace skidway::log {

class Journal;

struct DirectoryOptions {
  // A log's appends of one turn go through the journal if they are smaller than this.
  size_t large_write_bytes = 128 << 10;
  // The size of each of a journal's two files.
  uint64_t journal_file_bytes = 32 << 20;
  // With disk durability, logs take a checkpoint when this much has been written, which bounds a recovery.
  uint64_t unchecked_bytes = 64 << 20;
  // Each holds at most two files open, and this many may be lent to fetches and syncs.
  size_t max_open_logs = 512;
};

class Directory {
 public:
  // `loop_number` tells the loops that share `path` apart.
  Directory(runtime::Loop& loop, std::string path, int loop_number, DirectoryOptions options = {});
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;
  ~Directory();

  const std::string& path() const { return path_; }

  // The directory must hold no other log of the partition.
  Log& adopt(RecoveredLog recovered, LogOptions options);
  // Touches no file: the folder appears with the first append, or at a clean stop.
  Log& create(TopicPartition partition, Uuid topic_id, LogOptions options);
  // The log must not be used again. Its files go in the background; the partition may be created again at
  // once. `gone` is called when no crash can bring it back, unless the directory fails first.
  void remove(Log& log, runtime::Job gone = nullptr);
  Log* find(const TopicPartition& partition) const;

  // Set once a write or a sync has failed. All logs here have then failed too.
  const std::optional<Error>& failure() const { return failure_; }
  // Called once, in a later turn than the failure, so that the other loops can be told.
  void set_failure_listener(runtime::Callback<Error> listener) { failure_listener_ = std::move(listener); }
  void take_offline(const Error& error);

  // Closes every log, and waits for removals. The logs can still be asked for their offsets.
  void close(runtime::Callback<Result<>> done);

 private:
  friend class Log;

  struct Sweep {
    std::vector<TopicPartition> remaining;
    bool frees_journal = false;
    size_t lanes = 0;
  };

  void note_use(Log& log);
  // A file stays open for as long as a response or a job has it, so only so many may.
  bool may_lend() const { return static_cast<size_t>(loans_.use_count()) <= options_.max_open_logs; }
  std::shared_ptr<runtime::File> lend(std::shared_ptr<runtime::File> file) const;
  void rest_idle_logs();
  bool is_removing(const TopicPartition& partition) const;
  void delete_files(Log& log);
  runtime::Task<> delete_folder(Log* log);
  void journal_write(Log& log, const Segment& segment);
  void journal_cut(Log& log, Offset segment, uint32_t position);
  void journal_forget(Log& log, Offset first_kept, runtime::Job done);
  void note_written(Log& log, uint64_t synced_bytes);
  void begin_sweep();
  void checkpoint_next(const std::shared_ptr<Sweep>& sweep);
  void finish_close_if_done();

  runtime::Loop& loop_;
  std::string path_;
  DirectoryOptions options_;
  std::unique_ptr<Journal> journal_;
  std::map<TopicPartition, std::unique_ptr<Log>> logs_;
  std::multimap<TopicPartition, std::unique_ptr<Log>> removing_;
  std::map<const Log*, runtime::Job> awaiting_removal_;
  // Each loan holds a reference.
  std::shared_ptr<const bool> loans_ = std::make_shared<bool>();
  std::vector<Log*> awake_;
  std::deque<Log*> holding_files_;
  runtime::Timer rest_timer_;
  int rests_since_sweep_ = 0;
  uint64_t unchecked_bytes_ = 0;
  bool sweeping_ = false;
  bool journal_full_ = false;
  size_t logs_closing_ = 0;
  runtime::Callback<Result<>> closed_;
  std::optional<Error> failure_;
  runtime::Callback<Error> failure_listener_;
  runtime::Lifetime lifetime_;
  runtime::TaskScope deletions_;
};

}  // namespace skidway::log
