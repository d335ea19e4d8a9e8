// Opens the log directories at start. One that cannot be used is left offline, unless the node cannot do
// without it.
#pragma once

#include <vector>

#include "node/rooms.h"
#include "node/storage.h"
#include "replication/replica_set.h"

namespace skidway::node {

struct OpenedDirectories {
  // In the order of `log_dirs`, each with the logs of all loops.
  std::vector<replication::LogDirectory> directories;
  // Known only if none of those that are online has lost anything since.
  BrokerEpoch previous_epoch;
};

// The references outlive the task.
runtime::Task<Result<OpenedDirectories>> open_directories(runtime::Loop& loop,
                                                          const config::Settings& settings,
                                                          const Storage& storage, const Rooms& rooms);

}  // namespace skidway::node
