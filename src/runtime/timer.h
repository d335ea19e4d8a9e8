// A callback at a later time, cancelled by destroying its timer. Timers with equal deadlines fire in the
// order in which they were started.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/time.h"
#include "runtime/callback.h"

namespace skidway::runtime {

class Loop;

class Timer {
 public:
  explicit Timer(Loop& loop) : loop_(loop) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cancel(); }

  // Both replace what was pending. The job may restart or destroy the timer.
  void start(Duration delay, Job job);
  void start_at(Instant deadline, Job job);
  void cancel();

  bool pending() const { return position_ != idle; }
  Instant deadline() const { return deadline_; }

 private:
  friend class TimerQueue;
  static constexpr size_t idle = SIZE_MAX;

  Loop& loop_;
  Instant deadline_;
  uint64_t sequence_ = 0;
  size_t position_ = idle;
  Job job_;
};

// A loop's pending timers: a heap whose entries know their place, so that cancelling allocates nothing.
class TimerQueue {
 public:
  std::optional<Instant> next_deadline() const;
  // Timers that are started meanwhile wait for the next call.
  void fire_due(Instant now);

 private:
  friend class Timer;

  void insert(Timer& timer);
  void remove(Timer& timer);
  void settle(Timer& timer, size_t position);
  void place(Timer& timer, size_t position);
  static bool earlier(const Timer& left, const Timer& right);

  std::vector<Timer*> heap_;
  uint64_t next_sequence_ = 0;
};

}  // namespace skidway::runtime
