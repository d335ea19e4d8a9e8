#include "log/recovery.h"

#include <algorithm>

#include "log/checkpoints.h"
#include "log/file_jobs.h"
#include "log/folder.h"
#include "log/journal.h"
#include "log/text_table.h"

namespace skidway::log {
namespace {

constexpr Offset no_limit(INT64_MAX);

// What is known of a log from outside its folder.
struct Evidence {
  bool stopped_cleanly = false;
  Offset recovery_point = no_limit;
  Offset start_offset{0};
  Offset high_watermark{0};
};

class FolderRecovery {
 public:
  FolderRecovery(runtime::Disk& disk, const Logger& logger, RecoveredLog log, Evidence evidence)
      : disk_(disk), logger_(logger), log_(std::move(log)), evidence_(evidence) {}

  Result<RecoveredLog> run() {
    listing_ = SKIDWAY_TRY(FolderListing::of(disk_, log_.folder));
    if (listing_.swap_file) {
      return fail(Failure::unsupported,
                  "{} is left from a compaction that Kafka did not finish. Start Kafka on this directory and "
                  "stop it cleanly first",
                  *listing_.swap_file);
    }
    // The checkpoint may be older than a truncation or than the topic itself. A snapshot goes with both.
    synced_ = evidence_.recovery_point;
    if (!evidence_.stopped_cleanly) {
      synced_ = std::min(synced_, listing_.snapshots.empty() ? Offset(0) : listing_.snapshots.back());
    }
    SKIDWAY_TRY(load_segments());
    SKIDWAY_TRY(repair_files());
    SKIDWAY_TRY(rebuild_state());

    const Offset first = log_.segments.front().base_offset();
    log_.start_offset = evidence_.start_offset <= end() ? std::max(evidence_.start_offset, first) : first;
    log_.high_watermark = std::clamp(evidence_.high_watermark, log_.start_offset, end());
    log_.recovery_point = end();
    return std::move(log_);
  }

 private:
  Offset end() const { return log_.segments.back().end_offset(); }

  // Stops at the first damage or gap.
  Result<> load_segments() {
    const std::vector<Offset>& bases = listing_.segments;
    for (size_t i = 0; i < bases.size() && !torn_; ++i) {
      if (i > 0 && (bases[i] < end() || (bases[i] > end() && bases[i] > synced_))) break;
      const bool sealed = evidence_.stopped_cleanly || (i + 1 < bases.size() && bases[i + 1] < synced_);
      Segment& segment = log_.segments.emplace_back(disk_, log_.folder, bases[i]);
      torn_ = SKIDWAY_TRY(segment.load(evidence_.stopped_cleanly ? no_limit : synced_, sealed));
      segment.close_file();
    }
    if (log_.segments.empty()) log_.segments.emplace_back(disk_, log_.folder, Offset(0));

    const Segment& last = log_.segments.back();
    const bool incomplete = torn_ || log_.segments.size() < bases.size();
    if (end() < synced_ || (incomplete && evidence_.stopped_cleanly)) {
      return damage_error(last.path(), last.size(),
                          fmt::format("{}, although the log was synced up to offset {}",
                                      torn_ ? torn_->reason : "the records end there", synced_));
    }
    if (incomplete) {
      logger_.warning("Cutting the unfinished end of {} at position {}, offset {}: {}", last.path(),
                      last.size(), end(), torn_ ? torn_->reason : "the next segment does not follow on");
    }
    return {};
  }

  Result<> repair_files() {
    for (const std::string& path : listing_.leftovers) SKIDWAY_TRY(disk_.remove(path));
    const Segment& last = log_.segments.back();
    const Cut cut{.segment = last.base_offset(),
                  .position = last.size(),
                  .end_offset = end(),
                  .offset_index_bytes = last.offset_index_bytes(),
                  .time_index_bytes = last.time_index_bytes()};
    if (!evidence_.stopped_cleanly) SKIDWAY_TRY(cut.run(disk_, log_.folder, true));

    for (Segment& segment : log_.segments) {
      if (!segment.file_exists) continue;
      const bool rebuilt = !segment.indexes_complete();
      const bool unsynced = !evidence_.stopped_cleanly && segment.end_offset() >= synced_;
      if (rebuilt) SKIDWAY_TRY(segment.store_indexes());
      if (unsynced) SKIDWAY_TRY(sync_file(disk_, segment.path()));
      if ((rebuilt || unsynced) && segment.size() > 0) {
        SKIDWAY_TRY(sync_file(disk_, segment.path(".index")));
        SKIDWAY_TRY(sync_file(disk_, segment.path(".timeindex")));
      }
      segment.name_synced = segment.indexes_synced = true;
    }
    // The folder of an empty log is synced with its first records.
    if (evidence_.stopped_cleanly || end() == Offset(0)) return {};
    SKIDWAY_TRY(sync_file(disk_, topic_id_file(log_.folder)));
    return disk_.sync_directory(log_.folder);
  }

  Result<> rebuild_state() {
    const std::string epochs_path = epochs_file(log_.folder);
    std::optional<EpochCache> stored;
    if (disk_.exists(epochs_path))
      stored = EpochCache::parse(SKIDWAY_TRY(disk_.read_file(epochs_path)).text());
    const Offset epochs_from = !stored ? Offset(0) : evidence_.stopped_cleanly ? end() + 1 : synced_;
    log_.epochs = stored.value_or(EpochCache());
    log_.epochs.truncate_from(epochs_from);

    Snapshot snapshot = SKIDWAY_TRY(Snapshot::latest(disk_, log_.folder, end()));
    SKIDWAY_TRY(
        for_each_batch(log_.segments, std::min(epochs_from, snapshot.offset), [&](const BatchHeader& batch) {
          if (batch.base_offset >= epochs_from) log_.epochs.assign(batch.epoch, batch.base_offset);
          if (batch.base_offset >= snapshot.offset) snapshot.producers.apply(batch);
        }));
    log_.producers = std::move(snapshot.producers);

    if (std::exchange(log_.epochs.changed, false)) {
      SKIDWAY_TRY(disk_.replace_file(epochs_path, as_bytes(log_.epochs.to_string())));
    }
    if (snapshot.offset == end()) return {};
    return write_snapshot(disk_, log_.folder, end(), log_.producers.encode().span());
  }

  runtime::Disk& disk_;
  const Logger& logger_;
  RecoveredLog log_;
  Evidence evidence_;
  FolderListing listing_;
  Offset synced_;
  std::optional<Segment::Damage> torn_;
};

std::optional<TopicPartition> partition_named(const std::string& name) {
  const size_t dash = name.rfind('-');
  if (dash == std::string::npos || dash == 0) return std::nullopt;
  const auto number = parse_number<int32_t>(std::string_view(name).substr(dash + 1));
  if (!number) return std::nullopt;
  TopicPartition partition{name.substr(0, dash), *number};
  return partition.to_string() == name ? std::optional(partition) : std::nullopt;
}

// Also removes what is left of deleted partitions.
Result<std::vector<TopicPartition>> list_partitions(runtime::Disk& disk, const Logger& logger,
                                                    const std::string& path) {
  std::vector<TopicPartition> partitions;
  const std::vector<runtime::DirectoryEntry> entries = SKIDWAY_TRY(disk.list(path));
  for (const auto& [name, is_directory] : entries) {
    const std::string folder = path + "/" + name;
    if (!is_directory || name == "lost+found" || name == "__cluster_metadata-0" ||
        folder == journal_folder(path)) {
      continue;
    }
    if (auto partition = partition_named(name)) {
      partitions.push_back(std::move(*partition));
    } else if (name.ends_with("-delete") && name.contains('.')) {
      SKIDWAY_TRY(disk.remove(folder));
    } else {
      logger.warning("Leaving {} alone: it is not the folder of a partition", folder);
    }
  }
  return partitions;
}

// A power cut can leave a new folder without its topic id, and then none of its records was reported durable.
// They are kept all the same, in case something else took the id.
Result<> discard_nameless(runtime::Disk& disk, const Logger& logger, const std::string& folder) {
  const FolderListing listing = SKIDWAY_TRY(FolderListing::of(disk, folder));
  if (!listing.snapshots.empty() && listing.snapshots.back() > Offset(0)) {
    return damage_error(topic_id_file(folder), 0, "it is missing or holds no topic id");
  }
  bool has_records = false;
  for (const Offset base : listing.segments) {
    const auto file = SKIDWAY_TRY(disk.open(offset_file(folder, base, ".log"), runtime::OpenMode::read));
    has_records = has_records || SKIDWAY_TRY(file->size()) > 0;
  }
  if (!has_records) return disk.remove(folder);
  const std::string aside = SKIDWAY_TRY(set_folder_aside(disk, folder, Uuid(), "stray"));
  logger.warning("{} has no topic id, and has been moved to {}, which you may delete", folder, aside);
  return {};
}

Offset offset_or_zero(const std::map<TopicPartition, Offset>& offsets, const TopicPartition& partition) {
  const auto found = offsets.find(partition);
  return found == offsets.end() ? Offset(0) : std::max(found->second, Offset(0));
}

// Whether records that were committed are gone. A topic deleted just before a crash looks the same, which
// errs on the safe side.
bool lacks_committed_records(const Logger& logger, const std::string& path, const Checkpoints& checkpoints,
                             const std::vector<RecoveredLog>& logs) {
  std::map<TopicPartition, Offset> ends;
  for (const RecoveredLog& log : logs) ends[log.partition] = log.segments.back().end_offset();
  bool lacks = false;
  for (const auto& [partition, high_watermark] : checkpoints.high_watermarks) {
    const Offset end = offset_or_zero(ends, partition);
    if (end >= high_watermark) continue;
    logger.warning(
        "{} ends at offset {}, before its last known high watermark {}. Unless it was deleted, the "
        "rest has to come from other replicas",
        folder_of(path, partition), end, high_watermark);
    lacks = true;
  }
  return lacks;
}

}  // namespace

Result<RecoveredDirectory> recover_directory(runtime::Disk& disk, const Logger& logger,
                                             const std::string& path) {
  const Checkpoints checkpoints = SKIDWAY_TRY(Checkpoints::read(disk, path));
  RecoveredDirectory recovered{.stopped_cleanly = checkpoints.clean_stop.has_value()};
  // Kafka, unlike skidway, writes a snapshot before it syncs, so only its checkpoint can vouch for one.
  const bool snapshots_vouch = disk.exists(journal_folder(path)) && !recovered.stopped_cleanly;
  SKIDWAY_TRY(replay_journals(disk, path));

  const std::vector<TopicPartition> partitions = SKIDWAY_TRY(list_partitions(disk, logger, path));
  for (const TopicPartition& partition : partitions) {
    const std::string folder = folder_of(path, partition);
    const std::optional<Uuid> topic_id = SKIDWAY_TRY(read_topic_id(disk, folder));
    if (!topic_id) {
      SKIDWAY_TRY(discard_nameless(disk, logger, folder));
      continue;
    }
    const Evidence evidence{
        .stopped_cleanly = recovered.stopped_cleanly,
        .recovery_point = snapshots_vouch ? no_limit : offset_or_zero(checkpoints.recovery_points, partition),
        .start_offset = offset_or_zero(checkpoints.start_offsets, partition),
        .high_watermark = offset_or_zero(checkpoints.high_watermarks, partition)};
    RecoveredLog log{.partition = partition, .topic_id = *topic_id, .folder = folder};
    recovered.logs.push_back(SKIDWAY_TRY(FolderRecovery(disk, logger, std::move(log), evidence).run()));
  }

  if (lacks_committed_records(logger, path, checkpoints, recovered.logs)) {
    SKIDWAY_TRY(Checkpoints::forget_broker_epoch(disk, path));
  } else {
    recovered.previous_broker_epoch = checkpoints.clean_stop.value_or(checkpoints.stored_broker_epoch);
  }
  if (!recovered.stopped_cleanly && !partitions.empty()) SKIDWAY_TRY(disk.sync_directory(path));
  SKIDWAY_TRY(remove_journals(disk, path));
  SKIDWAY_TRY(Checkpoints::forget_clean_stop(disk, path));
  return recovered;
}

Result<RecoveredLog> recover_log(runtime::Disk& disk, const Logger& logger, const std::string& path,
                                 const TopicPartition& partition, Uuid topic_id) {
  const std::string folder = folder_of(path, partition);
  if (!SKIDWAY_TRY(read_topic_id(disk, folder))) SKIDWAY_TRY(make_folder(disk, folder, topic_id));
  RecoveredLog log{.partition = partition, .topic_id = topic_id, .folder = folder};
  log = SKIDWAY_TRY(FolderRecovery(disk, logger, std::move(log), {}).run());
  SKIDWAY_TRY(disk.sync_directory(path));
  return log;
}

}  // namespace skidway::log
