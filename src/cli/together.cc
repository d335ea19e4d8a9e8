#include "cli/together.h"

namespace skidway::cli {
namespace {

using runtime::Task;

Task<> count_down(runtime::Loop& loop, Task<> task, size_t& running, runtime::Job on_last) {
  co_await task;
  // In a later turn, since a task must not end its own scope.
  if (--running == 0) loop.post(std::move(on_last));
}

}  // namespace

Task<> together(runtime::Loop& loop, std::vector<Task<>> tasks, std::optional<Duration> limit) {
  if (tasks.empty()) co_return;
  const runtime::Future<> ended;
  size_t running = tasks.size();
  runtime::Timer timer(loop);
  if (limit) timer.start(*limit, ended.callback());
  runtime::TaskScope scope;
  for (Task<>& task : tasks) scope.spawn(count_down(loop, std::move(task), running, ended.callback()));
  co_await ended;
}

}  // namespace skidway::cli
