// Runs a tool's tasks side by side, so that dead addresses cost one timeout and not one each.
#pragma once

#include <optional>
#include <vector>

#include "runtime/task.h"

namespace skidway::cli {

// Returns when all have ended. At `limit` it cancels those that have not.
runtime::Task<> together(runtime::Loop& loop, std::vector<runtime::Task<>> tasks,
                         std::optional<Duration> limit = {});

// Makes a task fit for `together`. `result` is left alone if it is cancelled.
template <class T, class Place>
runtime::Task<> store(runtime::Task<T> task, Place& result) {
  result = co_await task;
}

}  // namespace skidway::cli
