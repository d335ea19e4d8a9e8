// One sync for the small writes of many logs. Each is copied here as well as to its segment, and counts as
// durable once the journal is synced; a restart puts the copies back. While one commit is with the pool,
// the next gathers.
//
// A journal has two files and fills them in turn, overwriting old contents, since a sync that need not
// record a new file size is cheaper. docs/storage.md has the format.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/uuid.h"
#include "runtime/loop.h"

namespace skidway::log {

// Either bytes that were written at this place, or, with no bytes, a note that cancels the log's earlier
// entries from this place on. An unknown segment cancels them all.
struct JournalPlace {
  // As the position of a note: it is the entries before the segment that go, as they are needed no more.
  static constexpr uint32_t all_before = UINT32_MAX;

  Uuid topic_id;
  const TopicPartition& partition;
  Offset segment;
  uint32_t position = 0;
};

class Journal {
 public:
  struct Events {
    // A file is full. Call `release_full_file` once all that has been appended so far is synced elsewhere.
    runtime::Job full;
    runtime::Job idle;
    runtime::Callback<Error> failed;
  };

  Journal(runtime::Loop& loop, const std::string& directory, int number, uint64_t file_bytes, Events events);

  // Entries become durable in order. After a failure none does; on a full disk they wait.
  void append(const JournalPlace& place, std::span<const Bytes> bytes, runtime::Job durable);
  void release_full_file();
  // The disk is behind, so more copies would only pile up in memory.
  bool backlogged() const;
  bool idle() const { return failed_ || (!committing_ && !releasing_ && waiters_.empty()); }
  // Gives up the memory that is kept for the next commits.
  void rest();

 private:
  // Only the job that is running on a file touches it.
  struct Half {
    std::string path;
    std::shared_ptr<runtime::File> file;
  };

  void commit();
  void write_commit(ByteBuffer buffer, uint64_t position);
  void finish_commit(ByteBuffer buffer);
  // Calls `again` later if only room was lacking.
  void on_error(Error error, runtime::Timer& timer, runtime::Job again);

  runtime::Loop& loop_;
  uint64_t file_bytes_;
  Events events_;
  std::array<std::shared_ptr<Half>, 2> halves_;
  // Its lowest bit picks the half.
  uint64_t generation_;
  uint64_t position_ = 0;
  ByteBuffer gathering_;
  ByteBuffer spare_;
  std::vector<runtime::Job> waiters_;
  std::vector<runtime::Job> committing_waiters_;
  bool scheduled_ = false;
  bool committing_ = false;
  bool releasing_ = false;
  bool other_half_free_ = true;
  bool failed_ = false;
  runtime::Timer commit_retry_, release_retry_;
  runtime::Lifetime lifetime_;
};

std::string journal_folder(const std::string& directory);
// These block. `replay_journals` writes what the journals of all loops hold into the partitions' folders,
// and syncs nothing; `remove_journals` may follow once the segments are synced.
Result<> replay_journals(runtime::Disk& disk, const std::string& directory);
Result<> remove_journals(runtime::Disk& disk, const std::string& directory);

}  // namespace skidway::log
