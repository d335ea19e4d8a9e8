// What a log has the pool do to its files. A job owns all that it touches, and a log runs one at a time.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "runtime/disk.h"

namespace skidway::log {

struct SyncPlan {
  Result<> run(runtime::Disk& disk, const std::string& folder) const;

  std::vector<std::shared_ptr<runtime::File>> open_files;
  std::vector<std::string> closed_files;
  bool new_files = false;
  bool new_folder = false;
  std::optional<std::string> epochs;
  Offset snapshot_offset;
  Bytes snapshot;
};

// Takes the files back to `position` in a segment.
struct Cut {
  // Without `sync_data`, a power cut may bring back some of what the segment lost.
  Result<> run(runtime::Disk& disk, const std::string& folder, bool sync_data) const;

  Offset segment;  // Unknown: all segments go.
  uint32_t position = 0;
  Offset end_offset;
  uint64_t offset_index_bytes = 0;
  uint64_t time_index_bytes = 0;
  // Set if slices of the segment may be on their way to a socket.
  std::shared_ptr<runtime::File> file;
};

}  // namespace skidway::log
