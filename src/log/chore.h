// Long work on a log's old segments, such as compaction or a repair, done piece by piece in the pool. A log
// has one chore at a time, and removes no segment while it lasts.
//
// The log revokes it if it is closed, removed, or truncated to below the chore's end. From then on every call
// gives `Failure::closed`.
#pragma once

#include "log/archive.h"
#include "log/marks.h"
#include "runtime/task.h"

namespace skidway::log {

class Log;

class Chore {
 public:
  // It must own all that it touches: a revoked chore does not wait for it.
  using Work = std::move_only_function<Result<>()>;

  Chore(Log& log, runtime::Loop& loop, Offset end) : log_(&log), loop_(loop), end_(end) {}
  Chore(const Chore&) = delete;
  Chore& operator=(const Chore&) = delete;
  ~Chore();

  runtime::Loop& loop() const { return loop_; }
  // Null once it is revoked.
  Log* log() const { return log_; }

  runtime::Task<Result<>> run(Work work);
  // Takes what a `SegmentWriter` has finished.
  runtime::Task<Result<>> install(Replacement replacement);
  // Sets all but the start, and waits until that is on disk.
  runtime::Task<Result<>> mark(Marks marks);
  // After work that has written a segment's indexes anew.
  void forget_indexes(Offset base_offset);

 private:
  friend class Log;

  template <class Begin>
  runtime::Task<Result<>> await(Begin begin);
  void answer(Result<> outcome);
  void revoke();

  Log* log_;
  runtime::Loop& loop_;
  Offset end_;
  runtime::Callback<Result<>> waiter_;
};

}  // namespace skidway::log
