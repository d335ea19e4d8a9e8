#include "log/file_jobs.h"

#include "log/folder.h"

namespace skidway::log {
namespace {

Result<> shorten(runtime::Disk& disk, const std::string& path, std::shared_ptr<runtime::File> file,
                 uint64_t size, bool sync) {
  if (!disk.exists(path)) return {};
  if (!file) file = SKIDWAY_TRY(disk.open(path, runtime::OpenMode::write));
  if (SKIDWAY_TRY(file->size()) <= size) return {};
  SKIDWAY_TRY(file->truncate(size));
  return sync ? file->sync() : Result<>();
}

}  // namespace

Result<> SyncPlan::run(runtime::Disk& disk, const std::string& folder) const {
  for (const auto& file : open_files) SKIDWAY_TRY(file->sync());
  for (const std::string& path : closed_files) SKIDWAY_TRY(sync_file(disk, path));
  if (new_folder) SKIDWAY_TRY(sync_file(disk, topic_id_file(folder)));
  if (epochs) {
    SKIDWAY_TRY(disk.replace_file(epochs_file(folder), as_bytes(*epochs)));
  } else if (new_files || new_folder) {
    SKIDWAY_TRY(disk.sync_directory(folder));
  }
  if (new_folder) SKIDWAY_TRY(disk.sync_directory(runtime::parent_directory(folder)));
  if (snapshot_offset.known()) return write_snapshot(disk, folder, snapshot_offset, snapshot.span());
  return {};
}

// Each step is durable before the next, so that a crash leaves a prefix of the old log.
Result<> Cut::run(runtime::Disk& disk, const std::string& folder, bool sync_data) const {
  const FolderListing listing = SKIDWAY_TRY(FolderListing::of(disk, folder));
  if (!listing.snapshots.empty() && listing.snapshots.back() > end_offset) {
    for (const Offset snapshot : listing.snapshots) {
      if (snapshot > end_offset) SKIDWAY_TRY(disk.remove(offset_file(folder, snapshot, ".snapshot")));
    }
    SKIDWAY_TRY(disk.sync_directory(folder));
  }
  for (auto later = listing.segments.rbegin(); later != listing.segments.rend() && *later > segment;
       ++later) {
    SKIDWAY_TRY(remove_segment(disk, folder, *later));
    SKIDWAY_TRY(disk.sync_directory(folder));
  }
  if (!segment.known()) return {};
  SKIDWAY_TRY(shorten(disk, offset_file(folder, segment, ".index"), nullptr, offset_index_bytes, true));
  SKIDWAY_TRY(shorten(disk, offset_file(folder, segment, ".timeindex"), nullptr, time_index_bytes, true));
  // An empty log is not synced again, not even at a stop.
  return shorten(disk, offset_file(folder, segment, ".log"), file, position, sync_data || position == 0);
}

}  // namespace skidway::log
