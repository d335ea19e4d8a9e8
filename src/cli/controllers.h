// The commands that change who votes in the quorum.
#pragma once

#include <string>
#include <vector>

#include "cli/brokers.h"

namespace skidway::cli {

struct ControllerOptions {
  int32_t id = -1;
  // For a leader that does not tell the addresses of observers, as Kafka's does not.
  std::optional<std::string> address;
};
Result<> add_controller(const ToolOptions& tool, const ControllerOptions& options);
Result<> remove_controller(const ToolOptions& tool, const ControllerOptions& options);
Result<> make_quorum_dynamic(const ToolOptions& tool, const ControllerOptions& options);

// For a broker that is to be removed: what has to be done about its node's vote, as "remove controller 1,
// which
// ...". Nothing if it has none, or runs on as a controller alone.
runtime::Task<Result<std::optional<std::string>>> weigh_vote(Brokers& brokers, NodeId broker);
runtime::Task<Result<>> take_vote(Brokers& brokers, NodeId id);

struct RecoverOptions {
  std::string file;
  std::vector<std::string> from;
  std::vector<int32_t> lost;
  bool dry_run = false;
};
// Offline. Of `tool` it uses only --json and --yes.
Result<> recover_quorum(const ToolOptions& tool, const RecoverOptions& options);

}  // namespace skidway::cli
