// Recovering one partition's folder, on the terms of recovery.h. It blocks.
#pragma once

#include "log/recovery.h"

namespace skidway::log {

// What is known of a log from outside its folder.
struct Evidence {
  bool stopped_cleanly = false;
  Offset recovery_point{INT64_MAX};
  Offset start_offset{0};
  Offset compacted_offset{0};
  Offset high_watermark{0};
};

// `log` names the partition and its folder.
Result<RecoveredLog> recover_folder(runtime::Disk& disk, const Logger& logger, RecoveredLog log,
                                    Evidence evidence);

// For damage that stops a start.
std::unexpected<Error> with_remedy(std::unexpected<Error> damage);

}  // namespace skidway::log
