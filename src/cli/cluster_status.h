// `skidway cluster status` and `skidway cluster safe-to-stop`.
#pragma once

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/survey.h"

namespace skidway::cli {

struct StatusOptions {};
Result<> show_status(const ToolOptions& tool, const StatusOptions& options);
Json status_as_json(const Survey& survey);

struct StopOptions {
  int32_t node = 0;
  bool wait = false;
  int32_t timeout_ms = 600'000;
};
Result<bool> check_safe_to_stop(const ToolOptions& tool, const StopOptions& options);
// Sentences without their full stops. None means that it is safe.
std::vector<std::string> reasons_not_to_stop(const Survey& survey, NodeId node);

}  // namespace skidway::cli
