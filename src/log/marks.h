// What a log's segments cannot tell of it. Kafka keeps the offsets in checkpoints of the whole directory,
// which go by name and so could reach a later topic of that name. While a node runs they are therefore in the
// log's own folder, and the checkpoints only carry them across a clean stop.
#pragma once

#include <string>

#include "base/ids.h"
#include "base/result.h"
#include "log/aborts.h"
#include "runtime/disk.h"

namespace skidway::log {

struct Marks {
  // Both block. A file that is missing or damaged counts as empty.
  static Result<Marks> read(runtime::Disk& disk, const std::string& folder);
  Result<> write(runtime::Disk& disk, const std::string& folder) const;

  // For a log that now ends at `end`.
  Marks within(Offset end) const;
  void vouch_for(const Aborts& aborts);
  bool agrees_with(const Aborts& aborts) const {
    return aborts.checksum(start, aborts_end) == aborts_checksum;
  }
  bool operator==(const Marks&) const = default;

  Offset start{0};
  // No record below it is superseded by another below it.
  Offset compacted{0};
  // When the last of the tombstones that compaction has kept may go, and an offset above them all.
  int64_t tombstones_due_ms = -1;
  Offset tombstones_end{0};
  // Of the aborted transactions from the start to that offset. Nothing else would show that a .txnindex is
  // missing or damaged.
  Offset aborts_end{0};
  uint32_t aborts_checksum = 0;
};

}  // namespace skidway::log
