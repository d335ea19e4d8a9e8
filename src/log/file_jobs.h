// What a log has the pool do to its files. A job owns all that it touches, and a log runs one at a time.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "log/marks.h"
#include "runtime/disk.h"

namespace skidway::log {

struct SyncPlan {
  // False if the records were synced, but there was no room for the other files.
  Result<bool> run(runtime::Disk& disk, const std::string& folder) const;
  Result<> write_state(runtime::Disk& disk, const std::string& folder) const;

  std::vector<std::shared_ptr<runtime::File>> open_files;
  std::vector<std::string> closed_files;
  bool new_files = false;
  bool new_folder = false;
  std::vector<TxnIndexWrite> txn_indexes;
  std::optional<std::string> epochs;
  Offset snapshot_offset;
  Bytes snapshot;
  // Set once segments are full: what they hold of producers may soon be nowhere else.
  Offset snapshot_to_sync;
  Offset snapshot_to_remove;
  std::optional<Marks> marks;
};

// Takes the files back to `position` in a segment.
struct Cut {
  // Durably with either durability, or a power cut could leave old records among the new.
  Result<> run(runtime::Disk& disk, const std::string& folder) const;

  Offset segment;  // Unknown: all segments go.
  uint32_t position = 0;
  Offset end_offset;
  uint64_t offset_index_bytes = 0;
  uint64_t time_index_bytes = 0;
  uint64_t txn_index_bytes = UINT64_MAX;
  bool abandons_rewrites = false;
  // Set if slices of the segment may be on their way to a socket.
  std::shared_ptr<runtime::File> file;
};

}  // namespace skidway::log
