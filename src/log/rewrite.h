// Replacing old segments with a new one, safely against a crash at any step and by Kafka's steps:
//
//   1. the new files are written and synced with the suffix .cleaned
//   2. they are renamed to .swap: from here a recovery finishes the job, and before it a recovery undoes it
//   3. the old segments are removed
//   4. the suffix is dropped
//
// All of this blocks.
#pragma once

#include <span>
#include <string>

#include "log/archive.h"
#include "log/folder.h"

namespace skidway::log {

// Step 1.
class SegmentWriter {
 public:
  // Of `aborts`, which outlive it, the new segment keeps those whose markers it gets.
  SegmentWriter(runtime::Disk& disk, const std::string& folder, Offset base_offset,
                uint32_t index_interval_bytes, const Aborts& aborts);

  Offset end_offset() const { return segment_.end_offset(); }
  void add(ByteSpan batch);
  Result<> flush();
  // A segment without timestamps keeps its age through `modified_ms`.
  Result<Replacement> finish(Offset end, int64_t modified_ms);

 private:
  runtime::Disk& disk_;
  Segment segment_;
  uint32_t index_interval_bytes_;
  const Aborts& aborts_;
  std::vector<AbortedTransaction> kept_aborts_;
  ByteBuffer gathered_;
  uint32_t synced_size_ = 0;
};

// Steps 2 and 3.
Result<> commit_rewrite(runtime::Disk& disk, const std::string& folder, Offset base_offset);
Result<> remove_replaced(runtime::Disk& disk, const std::string& folder, std::span<const Offset> bases);

// Removes what steps 1 and 2 left. It must come before step 1, or an old .cleaned would void the new .swap.
Result<> abandon_rewrites(runtime::Disk& disk, const std::string& folder);
Result<> abandon_rewrites(runtime::Disk& disk, const std::string& folder, const FolderListing& listing);
// At recovery: finishes or undoes each, whichever program began it.
Result<> settle_rewrites(runtime::Disk& disk, const std::string& folder, const FolderListing& listing);

}  // namespace skidway::log
