// Work on files that waits while the disk is full.
#pragma once

#include <memory>

#include "runtime/task.h"

namespace skidway::runtime {

constexpr Duration room_retry_delay = 100ms;

// `in_pool`, repeated for as long as `work` gives `Failure::no_space`.
template <class Work>
Task<std::invoke_result_t<Work&>> in_pool_when_room(Loop& loop, Work work) {
  const auto shared = std::make_shared<Work>(std::move(work));
  while (true) {
    auto attempt = in_pool(loop, [shared] { return (*shared)(); });
    auto outcome = co_await attempt;
    if (outcome || outcome.error().kind != Failure::no_space) co_return std::move(outcome);
    co_await sleep(loop, room_retry_delay);
  }
}

// The same with a callback, for a `TaskScope` to own.
template <class Work, class Done>
Task<> compute_when_room(Loop& loop, Work work, Done done) {
  auto working = in_pool_when_room(loop, std::move(work));
  auto outcome = co_await working;
  done(std::move(outcome));
}

}  // namespace skidway::runtime
