// The files of a log directory that speak of all its partitions. The functions block.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "base/ids.h"
#include "base/result.h"
#include "runtime/disk.h"

namespace skidway::log {

class Log;

struct LogOffsets {
  // On the log's loop.
  static LogOffsets of(const Log& log, Offset high_watermark);

  TopicPartition partition;
  Offset start_offset;  // Unknown where the segments say it.
  Offset recovery_point;
  Offset high_watermark;
  Offset compacted_offset;  // Unknown if it has never been compacted.
};

// From time to time, with the logs of all loops. Calls for one directory must not overlap.
Result<> write_checkpoints(runtime::Disk& disk, const std::string& path, std::span<const LogOffsets> logs);
// Last of all, once every loop's `Directory::close` has succeeded. Removes the journals, so that Kafka can
// open the directory.
Result<> write_clean_stop(runtime::Disk& disk, const std::string& path, std::span<const LogOffsets> logs,
                          BrokerEpoch broker_epoch);
// After each registration of a broker with disk durability, which a crash costs nothing that it reported.
Result<> store_broker_epoch(runtime::Disk& disk, const std::string& path, BrokerEpoch broker_epoch);

// What the last run left. A file that is missing or damaged counts as empty.
struct Checkpoints {
  static Result<Checkpoints> read(runtime::Disk& disk, const std::string& path);
  // Durably, before anything in the directory changes.
  static Result<> forget_clean_stop(runtime::Disk& disk, const std::string& path);
  // Once each log has its marks (marks.h).
  static Result<> forget_marks(runtime::Disk& disk, const std::string& path);
  static Result<> forget_broker_epoch(runtime::Disk& disk, const std::string& path);

  std::map<TopicPartition, Offset> start_offsets;
  std::map<TopicPartition, Offset> compacted_offsets;
  std::map<TopicPartition, Offset> recovery_points;
  std::map<TopicPartition, Offset> high_watermarks;
  std::optional<BrokerEpoch> clean_stop;
  BrokerEpoch stored_broker_epoch;
};

}  // namespace skidway::log
