// Whatever destroys something asks first. The question goes to standard error, and anything but "y" or "yes"
// is a failure.
#pragma once

#include <string>

#include "base/result.h"
#include "runtime/task.h"

namespace skidway::cli {

// `action` completes "Really ...?", as in "remove broker 3". With `yes`, which is --yes, nothing is asked.
// Without it and without a terminal, it refuses.
Result<> confirm(const std::string& action, bool yes);
// The same within a task. The loop goes on meanwhile, so that its clock is right afterwards.
runtime::Task<Result<>> confirm(runtime::Loop& loop, std::string action, bool yes);
// For the commands that scripts run without --yes.
Result<> confirm_on_terminal(const std::string& action, bool yes);

}  // namespace skidway::cli
