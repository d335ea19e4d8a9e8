#include "log/rewrite.h"

#include <algorithm>

namespace skidway::log {
namespace {

// Producers' syncs would queue behind one that had a whole segment to write.
constexpr uint32_t most_unsynced_bytes = 8 << 20;
constexpr uint64_t most_bytes_left_free = 128 << 20;

}  // namespace

SegmentWriter::SegmentWriter(runtime::Disk& disk, const std::string& folder, Offset base_offset,
                             uint32_t index_interval_bytes, const Aborts& aborts)
    : disk_(disk),
      segment_(disk, folder, base_offset, cleaned_suffix),
      index_interval_bytes_(index_interval_bytes),
      aborts_(aborts) {}

void SegmentWriter::add(ByteSpan batch) {
  const BatchHeader header = *BatchHeader::parse(batch);
  segment_.add(header, index_interval_bytes_);
  if (header.marker)
    std::ranges::copy(aborts_.between(header.last_offset, header.last_offset + 1),
                      std::back_inserter(kept_aborts_));
  gathered_.append(batch);
}

Result<> SegmentWriter::flush() {
  if (!segment_.file_exists) SKIDWAY_TRY(SKIDWAY_TRY(segment_.file())->truncate(0));
  // It stops short of the last bytes, which producers' records and the node's own files need more.
  const runtime::Space space = SKIDWAY_TRY(disk_.space(segment_.path()));
  if (space.free_bytes < gathered_.size() + std::min(space.total_bytes / 100, most_bytes_left_free))
    return fail(Failure::no_space, "there is no room for {}", segment_.path());
  if (!gathered_.empty()) segment_.queue(gathered_.take());
  SKIDWAY_TRY(segment_.write());
  SKIDWAY_TRY(segment_.note_written());
  if (segment_.size() - synced_size_ < most_unsynced_bytes) return {};
  synced_size_ = segment_.size();
  return SKIDWAY_TRY(segment_.file())->sync();
}

Result<Replacement> SegmentWriter::finish(Offset end, int64_t modified_ms) {
  SKIDWAY_TRY(flush());
  SKIDWAY_TRY(segment_.store_indexes());
  SKIDWAY_TRY(disk_.set_modified(segment_.path(), modified_ms));
  SKIDWAY_TRY(SKIDWAY_TRY(segment_.file())->sync());
  SKIDWAY_TRY(sync_indexes(disk_, segment_));
  if (!kept_aborts_.empty())
    SKIDWAY_TRY(
        TxnIndexWrite{segment_.path(txn_index_extension), 0, Aborts::encode(kept_aborts_)}.run(disk_));
  return Replacement{SKIDWAY_TRY(SegmentSummary::of(disk_, segment_)), end, std::move(kept_aborts_)};
}

Result<> commit_rewrite(runtime::Disk& disk, const std::string& folder, Offset base_offset) {
  SKIDWAY_TRY(rename_segment(disk, folder, base_offset, cleaned_suffix, swap_suffix));
  return disk.sync_directory(folder);
}

Result<> remove_replaced(runtime::Disk& disk, const std::string& folder, std::span<const Offset> bases) {
  for (const Offset base : bases) SKIDWAY_TRY(remove_segment(disk, folder, base));
  return disk.sync_directory(folder);
}

Result<> abandon_rewrites(runtime::Disk& disk, const std::string& folder, const FolderListing& listing) {
  // A .swap counts only while no .cleaned stands before it, so it has to go first.
  for (const auto& [bases, suffix] :
       {std::pair(&listing.swaps, swap_suffix), std::pair(&listing.cleaned, cleaned_suffix)}) {
    for (const Offset base : *bases) SKIDWAY_TRY(remove_segment(disk, folder, base, suffix));
    if (!bases->empty()) SKIDWAY_TRY(disk.sync_directory(folder));
  }
  return {};
}

Result<> abandon_rewrites(runtime::Disk& disk, const std::string& folder) {
  return abandon_rewrites(disk, folder, SKIDWAY_TRY(FolderListing::of(disk, folder)));
}

Result<> settle_rewrites(runtime::Disk& disk, const std::string& folder, const FolderListing& listing) {
  for (const Offset base : listing.swaps) {
    if (!listing.cleaned.empty() && base >= listing.cleaned.front()) break;
    // Only indexes are left if step 4 had begun, and those are rebuilt when they are missed.
    if (!disk.exists(offset_file(folder, base, ".log") + std::string(swap_suffix))) continue;
    Segment segment = SKIDWAY_TRY(load_archived(disk, folder, base, swap_suffix));
    if (const auto& damage = segment.damage())
      return damage_error(segment.path(), damage->position, damage->reason);
    SKIDWAY_TRY(segment.store_indexes());
    SKIDWAY_TRY(sync_indexes(disk, segment));
    const auto first = std::ranges::lower_bound(listing.segments, base);
    const auto last = std::ranges::lower_bound(listing.segments, std::max(segment.end_offset(), base + 1));
    SKIDWAY_TRY(remove_replaced(disk, folder, {first, last}));
    SKIDWAY_TRY(rename_segment(disk, folder, base, swap_suffix, ""));
    SKIDWAY_TRY(disk.sync_directory(folder));
  }
  return abandon_rewrites(disk, folder, listing);
}

}  // namespace skidway::log
