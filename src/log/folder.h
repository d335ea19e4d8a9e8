// The files in a partition's folder: their names, and the small ones' contents. The functions block.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "base/result.h"
#include "base/uuid.h"
#include "log/epoch_cache.h"
#include "log/producer_state.h"
#include "log/segment.h"
#include "runtime/disk.h"

namespace skidway::log {

constexpr std::string_view cleaned_suffix = ".cleaned";
constexpr std::string_view swap_suffix = ".swap";
constexpr std::string_view txn_index_extension = ".txnindex";

std::string folder_of(const std::string& directory, const TopicPartition& partition);
std::optional<TopicPartition> partition_named(const std::string& name);
std::string offset_file(const std::string& folder, Offset offset, std::string_view extension);
std::string topic_id_file(const std::string& folder);
std::string epochs_file(const std::string& folder);
std::unexpected<Error> damage_error(const std::string& path, uint64_t position, std::string_view reason);

struct FolderListing {
  static Result<FolderListing> of(runtime::Disk& disk, const std::string& folder);

  // In rising order.
  std::vector<Offset> segments;
  std::vector<Offset> snapshots;
  std::vector<Offset> txn_indexes;
  // Segments with a file that has one of the suffixes of a rewrite.
  std::vector<Offset> cleaned, swaps;
  // Paths of indexes without a segment, and of what an interrupted deletion left.
  std::vector<std::string> leftovers;
};

// Makes the folder and its partition.metadata, and syncs neither.
Result<> make_folder(runtime::Disk& disk, const std::string& folder, Uuid topic_id);
// Nothing if the file is missing or damaged.
Result<std::optional<Uuid>> read_topic_id(runtime::Disk& disk, const std::string& folder);
// Gives the folder a name that Kafka, too, knows to leave alone ("stray") or to delete ("delete"), durably.
// Returns that name.
Result<std::string> set_folder_aside(runtime::Disk& disk, const std::string& folder, Uuid unique,
                                     std::string_view fate);
// Whether a full segment whose records end at `end` has lost some. Kafka's compaction leaves gaps between
// segments, and where it may have, the time index tells them from a loss.
bool ends_early(runtime::Disk& disk, const std::string& log_path, Offset base_offset, Offset end,
                Offset next_base, bool may_have_gaps);

Result<> sync_file(runtime::Disk& disk, const std::string& path);
Result<> sync_indexes(runtime::Disk& disk, const Segment& segment);
Result<> remove_segment(runtime::Disk& disk, const std::string& folder, Offset base_offset,
                        std::string_view suffix = {});
// From one suffix to another.
Result<> rename_segment(runtime::Disk& disk, const std::string& folder, Offset base_offset,
                        std::string_view from, std::string_view to);

// Only once all below `offset` is synced: recovery takes a snapshot's name as proof of that.
Result<> write_snapshot(runtime::Disk& disk, const std::string& folder, Offset offset, ByteSpan contents);

// Keeps the latest that is not after `offset`.
Result<> remove_snapshots_before(runtime::Disk& disk, const std::string& folder, Offset offset);

struct Snapshot {
  // The latest that can be read and is not after `end`; otherwise an empty one at offset 0.
  static Result<Snapshot> latest(runtime::Disk& disk, const std::string& folder, Offset end);

  Offset offset{0};
  ProducerState producers;
};

// In the old segments.
enum class OnDamage : uint8_t { pass_over, fail };

// Both visit every batch that ends at or after `from`. The old segments come before the others.
using BatchVisitor = std::function<void(const BatchHeader&)>;
Result<> for_each_batch(std::span<Segment> segments, Offset from, const BatchVisitor& visit);
Result<> for_each_batch(runtime::Disk& disk, const std::string& folder, std::span<const Offset> archived,
                        std::span<Segment> segments, Offset from, const BatchVisitor& visit,
                        OnDamage on_damage = OnDamage::pass_over);

}  // namespace skidway::log
