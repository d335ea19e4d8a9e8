// Opening logs at start. Only what was not yet synced is read, and old segments are only listed. What is
// returned is tied to no loop. All that a recovered log holds has been synced.
//
// A torn tail is cut, with a warning. Damage to what is known to have been synced is `Failure::corrupt`,
// names the file and the position, and changes nothing. Indexes and snapshots are rebuilt as needed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/logger.h"
#include "base/result.h"
#include "base/uuid.h"
#include "log/epoch_cache.h"
#include "log/marks.h"
#include "log/producer_state.h"
#include "log/segment.h"
#include "runtime/disk.h"
#include "runtime/task.h"

namespace skidway::log {

struct RecoveredLog {
  TopicPartition partition;
  Uuid topic_id;
  // As last checkpointed, but within the log.
  Offset high_watermark{0};

  std::string folder;
  Marks marks;
  Offset recovery_point{0};
  std::vector<Offset> archived;
  std::vector<Offset> passing_snapshots;
  std::vector<Segment> segments;  // None if the folder has yet to be made.
  EpochCache epochs;
  ProducerState producers;
  Aborts aborts;
};

struct RecoveredDirectory {
  std::vector<RecoveredLog> logs;  // In the order of their folders' names.
  bool stopped_cleanly = false;
  // The epoch to register with as the previous one. Unknown unless the directory has lost nothing that the
  // broker reported: after a clean stop, or if `store_broker_epoch` was called and no damage was found.
  BrokerEpoch previous_broker_epoch;
};

// Every partition of a log directory, with the journals replayed. The metadata log is left alone.
// The pool recovers several at once.
runtime::Task<Result<RecoveredDirectory>> recover_directory(runtime::Loop& loop, std::string path);

// It blocks. A log that stands alone in the log directory `path`; it is created if it is missing. Files in
// its folder that are not a log's are left alone.
Result<RecoveredLog> recover_log(runtime::Disk& disk, const Logger& logger, const std::string& path,
                                 const TopicPartition& partition, Uuid topic_id);

}  // namespace skidway::log
