// `skidway log recover`: what a start and a clean stop would do to a log directory, without the node.

#include "cli/commands.h"
#include "cli/log_files.h"
#include "cli/output.h"
#include "linux/process.h"
#include "log/checkpoints.h"
#include "log/folder.h"
#include "log/recovery.h"
#include "raft/files.h"

namespace skidway::cli {
namespace {

Result<std::shared_ptr<runtime::File>> lock(runtime::Disk& disk, const std::string& directory) {
  auto locked = disk.lock(directory + "/.lock");
  if (locked || locked.error().kind != Failure::in_use) return locked;
  return fail(Failure::in_use, "{} is in use by a running node: stop that first", directory);
}

// The marker carries only an epoch that recovery vouches for. Without one the controller takes the broker for
// one that may have lost records, as it would have after the crash.
Result<> mark_stopped(runtime::Disk& disk, const std::string& directory,
                      const log::RecoveredDirectory& recovered) {
  std::vector<log::LogOffsets> offsets;
  for (const log::RecoveredLog& log : recovered.logs) {
    const log::Segment& last = log.segments.back();
    // Recovery leaves these to the next checkpoint, and Kafka trusts them after a clean stop.
    if (last.size() > 0 && !last.indexes_synced) SKIDWAY_TRY(log::sync_indexes(disk, last));
    const auto if_moved = [](Offset mark) { return mark > Offset(0) ? mark : Offset(); };
    offsets.push_back({.partition = log.partition,
                       .start_offset = if_moved(log.marks.start),
                       .recovery_point = log.recovery_point,
                       .high_watermark = log.high_watermark,
                       .compacted_offset = if_moved(log.marks.compacted)});
  }
  return log::write_clean_stop(disk, directory, offsets, recovered.previous_broker_epoch);
}

}  // namespace

Result<> recover_logs(const LogOptions& options) {
  linux::Process process;
  runtime::Loop& loop = process.loop();
  runtime::Disk& disk = loop.disk();
  const std::optional<std::string> found = SKIDWAY_TRY(LogFiles::at(disk, options.path)).directory;
  if (!found) {
    return fail(Failure::invalid,
                "{} is not in a log directory, which has a meta.properties: give one of log.dirs",
                options.path);
  }
  const std::string& directory = *found;
  const auto held = SKIDWAY_TRY(lock(disk, directory));

  if (disk.exists(raft::Files(disk, directory).folder())) {
    SKIDWAY_TRY(log::recover_log(disk, loop.logger("quorum"), directory,
                                 {std::string(raft::metadata_topic), 0}, raft::metadata_topic_id));
  }
  const Result<log::RecoveredDirectory> recovered = process.finish(log::recover_directory(loop, directory));
  // Nothing may be written once the lock is gone.
  process.stop_pool();
  if (!recovered) return std::unexpected(recovered.error());
  SKIDWAY_TRY(mark_stopped(disk, directory, *recovered));

  const BrokerEpoch epoch = recovered->previous_broker_epoch;
  if (options.json) {
    return print(Json::object({{"directory", directory},
                               {"partitions", recovered->logs.size()},
                               {"broker_epoch", epoch.known() ? Json(epoch.value) : Json()}})
                     .line());
  }
  const bool doubtful = !epoch.known() && !recovered->logs.empty();
  return print(fmt::format(
      "Recovered {} in {}. skidway or Kafka can start on it.\n{}",
      counted(std::ssize(recovered->logs), "partition", "partitions"), escape_control_characters(directory),
      doubtful ? "The broker may have lost records, and will tell the controller so when it registers.\n"
               : ""));
}

}  // namespace skidway::cli
