// The commands that move replicas and leaderships. The controller does the work, so it goes on if they are
// interrupted, and running one again takes up the wait.
#pragma once

#include "cli/commands.h"

namespace skidway::cli {

struct BalanceOptions {
  bool execute = false;
  bool stop = false;
  bool no_wait = false;
  std::optional<int64_t> throttle;
  int32_t broker = -1;
  int16_t replication_factor = 0;
};

Result<> balance_cluster(const ToolOptions& tool, const BalanceOptions& options);
// False if the broker still leads a partition.
Result<bool> drain_broker(const ToolOptions& tool, const BalanceOptions& options);
Result<> resume_broker(const ToolOptions& tool, const BalanceOptions& options);
Result<> decommission_broker(const ToolOptions& tool, const BalanceOptions& options);
Result<> set_replication_factor(const ToolOptions& tool, const BalanceOptions& options);

}  // namespace skidway::cli
