#include "log/recovery.h"

#include <algorithm>

#include "log/checkpoints.h"
#include "log/folder.h"
#include "log/folder_recovery.h"
#include "log/journal.h"
#include "runtime/loop.h"

namespace skidway::log {
namespace {

using runtime::Task;

// A disk serves this many at once far sooner than in turn.
constexpr size_t recoveries_at_once = 8;
constexpr size_t partitions_per_job = 8;
constexpr Duration progress_interval = 5s;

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
    } else if (!name.ends_with("-future")) {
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
    return with_remedy(damage_error(topic_id_file(folder), 0, "it is missing or holds no topic id"));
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

// What the pool's jobs share. Each of them fills its own places in `logs`.
struct DirectoryRecovery {
  Result<> begin() {
    checkpoints = SKIDWAY_TRY(Checkpoints::read(disk, path));
    // Kafka, unlike skidway, writes a snapshot before it syncs, so only its checkpoint can vouch for one.
    snapshots_vouch = disk.exists(journal_folder(path)) && !checkpoints.clean_stop;
    SKIDWAY_TRY(replay_journals(disk, path));
    partitions = SKIDWAY_TRY(list_partitions(disk, logger, path));
    logs.resize(partitions.size());
    return {};
  }

  Result<> recover(size_t index) {
    const TopicPartition& partition = partitions[index];
    const std::string folder = folder_of(path, partition);
    const std::optional<Uuid> topic_id = SKIDWAY_TRY(read_topic_id(disk, folder));
    if (!topic_id) return discard_nameless(disk, logger, folder);
    const Evidence evidence{.stopped_cleanly = checkpoints.clean_stop.has_value(),
                            .recovery_point = snapshots_vouch
                                                  ? Offset(INT64_MAX)
                                                  : offset_or_zero(checkpoints.recovery_points, partition),
                            .start_offset = offset_or_zero(checkpoints.start_offsets, partition),
                            .compacted_offset = offset_or_zero(checkpoints.compacted_offsets, partition),
                            .high_watermark = offset_or_zero(checkpoints.high_watermarks, partition)};
    RecoveredLog log{.partition = partition, .topic_id = *topic_id, .folder = folder};
    logs[index] = SKIDWAY_TRY(recover_folder(disk, logger, std::move(log), evidence));
    return {};
  }

  Result<RecoveredDirectory> finish() {
    std::erase_if(logs, [](const RecoveredLog& log) { return log.segments.empty(); });
    RecoveredDirectory recovered{std::move(logs), checkpoints.clean_stop.has_value()};
    if (lacks_committed_records(logger, path, checkpoints, recovered.logs)) {
      SKIDWAY_TRY(Checkpoints::forget_broker_epoch(disk, path));
    } else {
      recovered.previous_broker_epoch = checkpoints.clean_stop.value_or(checkpoints.stored_broker_epoch);
    }
    if (!recovered.stopped_cleanly && !partitions.empty()) SKIDWAY_TRY(disk.sync_directory(path));
    SKIDWAY_TRY(remove_journals(disk, path));
    SKIDWAY_TRY(Checkpoints::forget_clean_stop(disk, path));
    SKIDWAY_TRY(Checkpoints::forget_marks(disk, path));
    return recovered;
  }

  runtime::Disk& disk;
  Logger logger;
  std::string path;
  Checkpoints checkpoints;
  bool snapshots_vouch = false;
  std::vector<TopicPartition> partitions;
  std::vector<RecoveredLog> logs;
};

struct Progress {
  size_t begun = 0;
  size_t done = 0;
  Instant next_report;
  Result<> outcome;
};

Task<> keep_recovering(runtime::Loop* loop, std::shared_ptr<DirectoryRecovery> recovery, Progress* progress,
                       runtime::Job ended) {
  const size_t count = recovery->partitions.size();
  while (progress->begun < count && progress->outcome) {
    const size_t first = progress->begun;
    const size_t last = progress->begun = std::min(count, first + partitions_per_job);
    auto work = [recovery, first, last]() -> Result<> {
      for (size_t index = first; index < last; ++index) SKIDWAY_TRY(recovery->recover(index));
      return {};
    };
    const Result<> outcome = co_await runtime::in_pool(*loop, std::move(work));
    if (progress->outcome) progress->outcome = outcome;
    progress->done += last - first;
    if (loop->now() < progress->next_report) continue;
    progress->next_report = loop->now() + progress_interval;
    recovery->logger.info("Opened {} of the {} logs in {}", progress->done, count, recovery->path);
  }
  loop->post(std::move(ended));
}

}  // namespace

Task<Result<RecoveredDirectory>> recover_directory(runtime::Loop& loop, std::string path) {
  const Instant began = loop.now();
  const Logger logger = loop.logger("log");
  const auto recovery = std::make_shared<DirectoryRecovery>(loop.disk(), logger, path);
  auto begin = [recovery] { return recovery->begin(); };
  Progress progress{.next_report = began + progress_interval};
  progress.outcome = co_await runtime::in_pool(loop, std::move(begin));
  const size_t count = recovery->partitions.size();
  const bool crashed = count > 0 && !recovery->checkpoints.clean_stop;
  if (crashed) logger.info("{} was not stopped cleanly, so the ends of its {} logs are checked", path, count);

  const std::vector<runtime::Future<>> ends(std::min(recoveries_at_once, count));
  runtime::TaskScope workers;
  for (const runtime::Future<>& end : ends)
    workers.spawn(keep_recovering(&loop, recovery, &progress, end.callback()));
  for (const runtime::Future<>& end : ends) co_await end;
  if (!progress.outcome) co_return std::unexpected(progress.outcome.error());

  auto finish = [recovery] { return recovery->finish(); };
  Result<RecoveredDirectory> recovered = co_await runtime::in_pool(loop, std::move(finish));
  if (recovered && crashed) logger.info("Recovered {} in {} ms", path, to_millis(loop.now() - began));
  co_return recovered;
}

Result<RecoveredLog> recover_log(runtime::Disk& disk, const Logger& logger, const std::string& path,
                                 const TopicPartition& partition, Uuid topic_id) {
  const std::string folder = folder_of(path, partition);
  if (!SKIDWAY_TRY(read_topic_id(disk, folder))) SKIDWAY_TRY(make_folder(disk, folder, topic_id));
  RecoveredLog log{.partition = partition, .topic_id = topic_id, .folder = folder};
  log = SKIDWAY_TRY(recover_folder(disk, logger, std::move(log), {}));
  SKIDWAY_TRY(disk.sync_directory(path));
  return log;
}

}  // namespace skidway::log
