// Coroutines for the edges of the program: start-up, retry loops, requests with several steps.
//
// A task runs on one loop, and is cancelled by destroying the `TaskScope` that owns it. Take parameters by
// value, and check after every `co_await` that the world is still the one you started in.
//
// g++ 12 destroys temporary lambdas and aggregates twice when they appear in a `co_await` expression.
// Give them a name in a statement of their own first.
#pragma once

#include <coroutine>
#include <exception>
#include <list>
#include <memory>
#include <optional>
#include <utility>
#include <variant>

#include "runtime/loop.h"

namespace skidway::runtime {

template <class T>
struct TaskResult {
  std::optional<T> value;
  void return_value(T returned) { value.emplace(std::move(returned)); }
  T take() { return std::move(*value); }
};

template <>
struct TaskResult<void> {
  void return_void() {}
  void take() {}
};

// Starts when it is awaited or spawned.
template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : TaskResult<T> {
    struct ResumeCaller : std::suspend_always {
      void await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        if (const std::coroutine_handle<> caller = self.promise().caller) caller.resume();
      }
    };

    std::coroutine_handle<> caller;

    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() { std::terminate(); }
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // A task that never waits finishes here, so that a loop of such tasks does not grow the stack.
  bool await_ready() {
    handle_.resume();
    return handle_.done();
  }
  void await_suspend(std::coroutine_handle<> caller) { handle_.promise().caller = caller; }
  T await_resume() { return handle_.promise().take(); }

 private:
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

// Owns running tasks. Declare it as the last member, so that its tasks end before what they use.
// A task must not cancel or destroy its own scope.
class TaskScope {
 public:
  TaskScope() = default;
  TaskScope(const TaskScope&) = delete;
  TaskScope& operator=(const TaskScope&) = delete;
  ~TaskScope() { cancel(); }

  // Runs the task at once, up to its first wait.
  void spawn(Task<> task);
  void cancel();
  bool empty() const { return running_.empty(); }

 private:
  struct Root;
  Root run(Task<> task);

  std::list<std::coroutine_handle<>> running_;
};

// Awaits a callback:
//
//   Future<Result<>> synced;
//   log.sync(synced.callback());
//   const Result<> outcome = co_await synced;
//
// The callback is called on the same loop, before or after the wait begins. Only its first call counts,
// and it does nothing if the task has been cancelled.
template <class T = std::monostate>
class Future {
 public:
  Future() = default;
  Future(Future&&) noexcept = default;
  ~Future() {
    if (state_) state_->waiter = nullptr;
  }

  auto callback() const {
    return [state = state_](auto&&... value) {
      if (state->value) return;
      state->value.emplace(std::forward<decltype(value)>(value)...);
      if (const std::coroutine_handle<> waiter = std::exchange(state->waiter, nullptr)) waiter.resume();
    };
  }

  auto operator co_await() const { return Awaiter{state_.get()}; }

 private:
  struct State {
    std::optional<T> value;
    std::coroutine_handle<> waiter;
  };
  struct Awaiter {
    State* state;
    bool await_ready() const { return state->value.has_value(); }
    void await_suspend(std::coroutine_handle<> waiter) const { state->waiter = waiter; }
    T await_resume() const { return std::move(*state->value); }
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

Task<> sleep(Loop& loop, Duration duration);

// `Loop::compute`, awaited.
template <class Work>
Task<std::invoke_result_t<Work&>> in_pool(Loop& loop, Work work) {
  const Future<std::invoke_result_t<Work&>> result;
  loop.compute(std::move(work), result.callback());
  co_return co_await result;
}

}  // namespace skidway::runtime
