// An event loop, and the only way to time, randomness, sockets, files and other threads. The real one is a
// thread over epoll; the simulator runs many in one thread from one seed.
//
// A loop works in turns: it takes the ready sockets, posted jobs and due timers, and then runs what those
// deferred. Only `post` may be called from another thread.
#pragma once

#include <type_traits>

#include "base/logger.h"
#include "base/time.h"
#include "runtime/callback.h"
#include "runtime/disk.h"
#include "runtime/network.h"
#include "runtime/random.h"
#include "runtime/timer.h"

namespace skidway::runtime {

class Loop {
 public:
  virtual ~Loop() = default;

  // Both stand still within a turn.
  virtual Instant now() const = 0;
  virtual int64_t wall_time_ms() const = 0;

  virtual Random& random() = 0;
  virtual Network& network() = 0;
  virtual Disk& disk() = 0;
  virtual LogSink& log_sink() = 0;
  Logger logger(std::string_view component) { return {log_sink(), component}; }

  // Runs the job on this loop in a later turn. Jobs from one sender keep their order, and all that a loop
  // sends to another in one turn cost a single wake-up.
  virtual void post(Job job) = 0;
  // Runs the job at the end of this turn, in order, also if a deferred job asks. This is how the work of a
  // turn is gathered into one write or one sync.
  virtual void defer(Job job) = 0;
  // Runs `work` on a pool thread, and then `done` on this loop. Jobs may overtake each other. `work` must
  // own all that it touches; it is destroyed before `done` runs.
  virtual void offload(Job work, Job done) = 0;

  // The same for work with a result, which `done` receives.
  template <class Work, class Done>
  void compute(Work work, Done done) {
    auto result = std::make_shared<std::optional<std::invoke_result_t<Work&>>>();
    offload([result, work = std::move(work)]() mutable { result->emplace(work()); },
            [result, done = std::move(done)]() mutable { done(std::move(**result)); });
  }

  TimerQueue& timers() { return timers_; }

 private:
  TimerQueue timers_;
};

// A callback for any loop to call once, which then runs `function` on `home`.
template <class Function>
auto return_to(Loop& home, Function function) {
  return [&home, function = std::move(function)](auto... args) mutable {
    home.post([function = std::move(function), ... args = std::move(args)]() mutable {
      function(std::move(args)...);
    });
  };
}

}  // namespace skidway::runtime
