#include "log/file_jobs.h"

#include <algorithm>

#include "log/folder.h"
#include "log/rewrite.h"

namespace skidway::log {
namespace {

Result<> shorten(runtime::Disk& disk, const std::string& path, std::shared_ptr<runtime::File> file,
                 uint64_t size) {
  if (!disk.exists(path)) return {};
  if (!file) file = SKIDWAY_TRY(disk.open(path, runtime::OpenMode::write));
  if (SKIDWAY_TRY(file->size()) <= size) return {};
  SKIDWAY_TRY(file->truncate(size));
  return file->sync();
}

Result<> lower_marks(runtime::Disk& disk, const std::string& folder, Offset end) {
  const Marks marks = SKIDWAY_TRY(Marks::read(disk, folder));
  return marks == marks.within(end) ? Result<>() : marks.within(end).write(disk, folder);
}

}  // namespace

Result<bool> SyncPlan::run(runtime::Disk& disk, const std::string& folder) const {
  for (const auto& file : open_files) SKIDWAY_TRY(file->sync());
  for (const std::string& path : closed_files) SKIDWAY_TRY(sync_file(disk, path));
  if (new_folder) SKIDWAY_TRY(sync_file(disk, topic_id_file(folder)));
  if (new_files || new_folder) SKIDWAY_TRY(disk.sync_directory(folder));
  if (new_folder) SKIDWAY_TRY(disk.sync_directory(runtime::parent_directory(folder)));
  const Result<> written = write_state(disk, folder);
  if (!written && written.error().kind != Failure::no_space) return std::unexpected(written.error());
  return written.has_value();
}

Result<> SyncPlan::write_state(runtime::Disk& disk, const std::string& folder) const {
  for (const TxnIndexWrite& write : txn_indexes) SKIDWAY_TRY(write.run(disk));
  if (std::ranges::count(txn_indexes, 0, &TxnIndexWrite::kept) > 0) SKIDWAY_TRY(disk.sync_directory(folder));
  if (epochs) SKIDWAY_TRY(disk.replace_file(epochs_file(folder), as_bytes(*epochs)));
  if (snapshot_offset.known()) SKIDWAY_TRY(write_snapshot(disk, folder, snapshot_offset, snapshot.span()));
  if (snapshot_to_sync.known()) {
    SKIDWAY_TRY(sync_file(disk, offset_file(folder, snapshot_to_sync, ".snapshot")));
    SKIDWAY_TRY(disk.sync_directory(folder));
  }
  if (snapshot_to_remove.known())
    SKIDWAY_TRY(disk.remove(offset_file(folder, snapshot_to_remove, ".snapshot")));
  return marks ? marks->write(disk, folder) : Result<>();
}

// Each step is durable before the next, so that a crash leaves a prefix of the old log.
Result<> Cut::run(runtime::Disk& disk, const std::string& folder) const {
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
  if (abandons_rewrites) SKIDWAY_TRY(abandon_rewrites(disk, folder, listing));
  if (!segment.known()) return lower_marks(disk, folder, Offset(0));
  SKIDWAY_TRY(shorten(disk, offset_file(folder, segment, ".index"), nullptr, offset_index_bytes));
  SKIDWAY_TRY(shorten(disk, offset_file(folder, segment, ".timeindex"), nullptr, time_index_bytes));
  SKIDWAY_TRY(shorten(disk, offset_file(folder, segment, txn_index_extension), nullptr, txn_index_bytes));

  SKIDWAY_TRY(shorten(disk, offset_file(folder, segment, ".log"), file, position));
  return lower_marks(disk, folder, end_offset);
}

}  // namespace skidway::log
