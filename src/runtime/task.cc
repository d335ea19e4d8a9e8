#include "runtime/task.h"

namespace skidway::runtime {

// The outermost frame of a spawned task. It is in its scope's list for exactly as long as it exists.
struct TaskScope::Root {
  struct promise_type {
    promise_type(TaskScope& owner, Task<>& /*task*/)
        : scope(owner),
          entry(owner.running_.insert(owner.running_.end(),
                                      std::coroutine_handle<promise_type>::from_promise(*this))) {}
    ~promise_type() { scope.running_.erase(entry); }

    Root get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }

    TaskScope& scope;
    std::list<std::coroutine_handle<>>::iterator entry;
  };
};

TaskScope::Root TaskScope::run(Task<> task) { co_await task; }

void TaskScope::spawn(Task<> task) { run(std::move(task)); }

void TaskScope::cancel() {
  while (!running_.empty()) running_.back().destroy();
}

Task<> sleep(Loop& loop, Duration duration) {
  const Future<> elapsed;
  Timer timer(loop);
  timer.start(duration, elapsed.callback());
  co_await elapsed;
}

}  // namespace skidway::runtime
