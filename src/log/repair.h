// Checking an archived segment, and making it whole again from another replica's copy. What is below the high
// watermark is the same on every replica, so no role has to change for it.
#pragma once

#include <memory>
#include <span>

#include "log/chore.h"

namespace skidway::log {

// Gives whole batches from the one that holds the offset, as a fetch does, all of them committed.
using BatchSource = std::move_only_function<runtime::Task<Result<Bytes>>(Offset)>;

// For what a source has fetched, with the aborted transactions that came with it, by producer and first
// offset. A log that was copied after compaction lacks both their records and their entries, so the batches
// that `own` does not cover lose their records.
Bytes without_unknown_aborts(const Bytes& batches, std::span<const std::pair<ProducerId, Offset>> aborted,
                             const Aborts& own);

struct Mending {
  // What was found, with file and position; nothing if the segment was whole.
  std::optional<Error> damage;
  // A failure leaves the segment as it was.
  Result<> outcome;
};

// For a segment of the chore, whose successor starts at `end`. Stale indexes are written anew.
runtime::Task<Mending> mend(std::unique_ptr<Chore> chore, Offset segment, Offset end, BatchSource source);

}  // namespace skidway::log
