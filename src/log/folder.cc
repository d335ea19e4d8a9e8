#include "log/folder.h"

#include <algorithm>
#include <array>

#include "log/archive.h"
#include "log/marks.h"
#include "log/text_table.h"

namespace skidway::log {
namespace {

constexpr size_t offset_digits = 20;
constexpr std::string_view topic_id_prefix = "version: 0\ntopic_id: ";
constexpr std::array<std::string_view, 3> index_extensions = {".index", ".timeindex", txn_index_extension};

}  // namespace

std::string folder_of(const std::string& directory, const TopicPartition& partition) {
  return fmt::format("{}/{}", directory, partition);
}

std::optional<TopicPartition> partition_named(const std::string& name) {
  const size_t dash = name.rfind('-');
  if (dash == std::string::npos || dash == 0) return std::nullopt;
  const auto number = parse_number<int32_t>(std::string_view(name).substr(dash + 1));
  if (!number) return std::nullopt;
  TopicPartition partition{name.substr(0, dash), *number};
  return partition.to_string() == name ? std::optional(partition) : std::nullopt;
}

std::string offset_file(const std::string& folder, Offset offset, std::string_view extension) {
  return fmt::format("{}/{:020}{}", folder, offset.value, extension);
}

std::string topic_id_file(const std::string& folder) { return folder + "/partition.metadata"; }

std::string epochs_file(const std::string& folder) { return folder + "/leader-epoch-checkpoint"; }

std::unexpected<Error> damage_error(const std::string& path, uint64_t position, std::string_view reason) {
  return fail(Failure::corrupt, "{} is damaged at position {}: {}", path, position, reason);
}

Result<FolderListing> FolderListing::of(runtime::Disk& disk, const std::string& folder) {
  FolderListing listing;
  std::vector<std::pair<Offset, std::string>> indexes;
  const std::vector<runtime::DirectoryEntry> entries = SKIDWAY_TRY(disk.list(folder));
  for (const runtime::DirectoryEntry& entry : entries) {
    const std::string_view name = entry.name;
    if (name.size() <= offset_digits || name[offset_digits] != '.') continue;
    const auto number = parse_number<int64_t>(name.substr(0, offset_digits));
    if (!number || *number < 0) continue;
    const std::string_view extension = name.substr(offset_digits);
    if (extension == ".log") {
      listing.segments.emplace_back(*number);
    } else if (extension == ".snapshot") {
      listing.snapshots.emplace_back(*number);
    } else if (std::ranges::count(index_extensions, extension) != 0) {
      indexes.emplace_back(Offset(*number), entry.name);
      if (extension == txn_index_extension) listing.txn_indexes.emplace_back(*number);
    } else if (extension.ends_with(".deleted")) {
      listing.leftovers.push_back(folder + "/" + entry.name);
    } else if (extension.ends_with(swap_suffix) || extension.ends_with(cleaned_suffix)) {
      std::vector<Offset>& bases = extension.ends_with(swap_suffix) ? listing.swaps : listing.cleaned;
      if (bases.empty() || bases.back() != Offset(*number)) bases.emplace_back(*number);
    }
  }
  for (const auto& [offset, name] : indexes) {
    if (!std::ranges::binary_search(listing.segments, offset))
      listing.leftovers.push_back(folder + "/" + name);
  }
  return listing;
}

Result<> make_folder(runtime::Disk& disk, const std::string& folder, Uuid topic_id) {
  SKIDWAY_TRY(disk.make_directory(folder));
  const auto file = SKIDWAY_TRY(disk.open(topic_id_file(folder), runtime::OpenMode::replace));
  return file->write(0, as_bytes(fmt::format("{}{}", topic_id_prefix, topic_id)));
}

Result<std::optional<Uuid>> read_topic_id(runtime::Disk& disk, const std::string& folder) {
  if (!disk.exists(topic_id_file(folder))) return std::nullopt;
  const Bytes contents = SKIDWAY_TRY(disk.read_file(topic_id_file(folder)));
  if (!contents.text().starts_with(topic_id_prefix)) return std::nullopt;
  const std::string_view id = contents.text().substr(topic_id_prefix.size());
  return Uuid::parse(id.substr(0, id.find('\n')));
}

Result<std::string> set_folder_aside(runtime::Disk& disk, const std::string& folder, Uuid unique,
                                     std::string_view fate) {
  // The topic's name gives way, so that the whole fits into a file name.
  constexpr size_t longest_topic = 200;
  const size_t name = folder.rfind('/') + 1;
  const size_t number = folder.rfind('-');
  std::string aside;
  do {
    aside = fmt::format("{}{}.{:016x}{:016x}-{}", folder.substr(0, std::min(number, name + longest_topic)),
                        folder.substr(number), unique.high, unique.low++, fate);
  } while (disk.exists(aside));
  SKIDWAY_TRY(disk.rename(folder, aside));
  SKIDWAY_TRY(disk.sync_directory(runtime::parent_directory(folder)));
  return aside;
}

bool ends_early(runtime::Disk& disk, const std::string& log_path, Offset base_offset, Offset end,
                Offset next_base, bool may_have_gaps) {
  if (end >= next_base || !may_have_gaps) return end < next_base;
  Index<TimeEntry> times;
  const auto within = [&](const TimeEntry& entry) {
    return entry.timestamp_ms > 0 && base_offset + entry.offset < next_base;
  };
  const std::string path = log_path.substr(0, log_path.rfind(".log")) + ".timeindex";
  return times.load(disk, path, within) && base_offset + times.last().offset >= end;
}

Result<> sync_file(runtime::Disk& disk, const std::string& path) {
  return SKIDWAY_TRY(disk.open(path, runtime::OpenMode::read))->sync();
}

Result<> sync_indexes(runtime::Disk& disk, const Segment& segment) {
  SKIDWAY_TRY(sync_file(disk, segment.path(".index")));
  return sync_file(disk, segment.path(".timeindex"));
}

Result<> remove_segment(runtime::Disk& disk, const std::string& folder, Offset base_offset,
                        std::string_view suffix) {
  for (const std::string_view extension : index_extensions) {
    SKIDWAY_TRY(disk.remove(offset_file(folder, base_offset, extension).append(suffix)));
  }
  return disk.remove(offset_file(folder, base_offset, ".log").append(suffix));
}

Result<> rename_segment(runtime::Disk& disk, const std::string& folder, Offset base_offset,
                        std::string_view from, std::string_view to) {
  for (const std::string_view extension : {".txnindex", ".timeindex", ".index", ".log"}) {
    const std::string path = offset_file(folder, base_offset, extension);
    // An earlier attempt may have got this far.
    if (!disk.exists(path + std::string(from)) &&
        (extension != ".log" || disk.exists(path + std::string(to))))
      continue;
    SKIDWAY_TRY(disk.rename(path + std::string(from), path + std::string(to)));
  }
  return {};
}

Result<> write_snapshot(runtime::Disk& disk, const std::string& folder, Offset offset, ByteSpan contents) {
  return SKIDWAY_TRY(disk.open(offset_file(folder, offset, ".snapshot"), runtime::OpenMode::replace))
      ->write(0, contents);
}

Result<> remove_snapshots_before(runtime::Disk& disk, const std::string& folder, Offset offset) {
  const std::vector<Offset> snapshots = SKIDWAY_TRY(FolderListing::of(disk, folder)).snapshots;
  for (size_t i = 0; i + 1 < snapshots.size() && snapshots[i + 1] <= offset; ++i)
    SKIDWAY_TRY(disk.remove(offset_file(folder, snapshots[i], ".snapshot")));
  return {};
}

Result<Snapshot> Snapshot::latest(runtime::Disk& disk, const std::string& folder, Offset end) {
  const FolderListing listing = SKIDWAY_TRY(FolderListing::of(disk, folder));
  for (auto offset = listing.snapshots.rbegin(); offset != listing.snapshots.rend(); ++offset) {
    if (*offset > end) continue;
    const Bytes contents = SKIDWAY_TRY(disk.read_file(offset_file(folder, *offset, ".snapshot")));
    auto producers = ProducerState::decode(contents.span(), *offset);
    if (!producers) continue;
    // Those that still have records that matter open again in the replay.
    if (*offset < SKIDWAY_TRY(Marks::read(disk, folder)).compacted ||
        (!listing.segments.empty() && *offset < listing.segments.front()))
      producers->close_transactions();
    return Snapshot{*offset, std::move(*producers)};
  }
  return Snapshot();
}

Result<> for_each_batch(runtime::Disk& disk, const std::string& folder, std::span<const Offset> archived,
                        std::span<Segment> segments, Offset from, const BatchVisitor& visit,
                        OnDamage on_damage) {
  for (size_t i = 0; i < archived.size(); ++i) {
    if ((i + 1 < archived.size() ? archived[i + 1] : segments.front().base_offset()) <= from) continue;
    Result<Segment> segment = load_archived(disk, folder, archived[i]);
    Result<> visited =
        segment ? for_each_batch({&*segment, 1}, from, visit) : std::unexpected(segment.error());
    if (visited && segment->damage())
      visited = damage_error(segment->path(), segment->damage()->position, segment->damage()->reason);
    if (!visited && (visited.error().kind != Failure::corrupt || on_damage == OnDamage::fail)) return visited;
  }
  return for_each_batch(segments, from, visit);
}

Result<> for_each_batch(std::span<Segment> segments, Offset from, const BatchVisitor& visit) {
  for (Segment& segment : segments) {
    SKIDWAY_TRY(segment.scan(SKIDWAY_TRY(segment.position_of(from)), [&](const BatchHeader& batch, uint32_t) {
      visit(batch);
      return true;
    }));
    segment.close_file();
  }
  return {};
}

}  // namespace skidway::log
