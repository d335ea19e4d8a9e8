// The commands that change who votes in the quorum.
#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"

namespace skidway::cli {

struct ControllerOptions {
  int32_t id = -1;
  // For a leader that does not tell the addresses of observers, as Kafka's does not.
  std::optional<std::string> address;
};
Result<> add_controller(const ToolOptions& tool, const ControllerOptions& options);
Result<> remove_controller(const ToolOptions& tool, const ControllerOptions& options);
Result<> make_quorum_dynamic(const ToolOptions& tool, const ControllerOptions& options);

struct RecoverOptions {
  std::string file;
  std::vector<std::string> from;
  bool dry_run = false;
};
// Offline. Of `tool` it uses only --json and --yes.
Result<> recover_quorum(const ToolOptions& tool, const RecoverOptions& options);

}  // namespace skidway::cli
