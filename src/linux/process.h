// The real runtime of one process: its loops, their threads, the pool, the disk, the log and signals.
// Create it before any other thread exists, and before everything that uses its loops.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "runtime/loop.h"
#include "runtime/task.h"

namespace skidway::linux {

class Process {
 public:
  // Lines of at least this severity go to standard error, until the log levels are changed.
  explicit Process(Severity least_severity = Severity::info);
  ~Process();

  // The loop that `run` drives on the calling thread.
  runtime::Loop& loop();
  // A loop with a thread of its own, which runs while `run` does. `name` is what `top` shows.
  runtime::Loop& add_loop(const std::string& name);

  // From then on SIGINT and SIGTERM call this on `loop()` instead of ending the process. They are blocked,
  // which a child process inherits.
  void on_stop_signal(runtime::Job handler);

  // Returns after `stop`, when no loop is running any more.
  void run();
  // From any thread.
  void stop();
  // Waits for the work that the pool has begun, and refuses more.
  void stop_pool();

  // Runs the loops until the task ends.
  template <class T>
  T finish(runtime::Task<T> task) {
    std::optional<T> result;
    runtime::TaskScope scope;
    scope.spawn(store_and_stop(std::move(task), &result));
    run();
    return std::move(*result);
  }

  // Both honour the limits of the process's cgroup.
  static int usable_cores();
  static uint64_t usable_memory_bytes();
  // Raises the limit on open files as far as allowed, and returns it.
  static uint64_t raise_open_file_limit();

 private:
  struct Parts;

  template <class T>
  runtime::Task<> store_and_stop(runtime::Task<T> task, std::optional<T>* result) {
    result->emplace(co_await task);
    stop();
  }

  std::unique_ptr<Parts> parts_;
};

}  // namespace skidway::linux
