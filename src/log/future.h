// The folder into which a partition is copied from another log directory, named as Kafka names it. The
// functions block.
//
// The original goes before the copy takes its name. So a copy that is found beside its original may lack
// records, and one that is found alone is the partition.
#pragma once

#include <string>
#include <vector>

#include "log/recovery.h"

namespace skidway::log {

struct FutureFolder {
  TopicPartition partition;
  Uuid topic_id;
  std::string path;
  // Only a file that says that a move here was given up: see `discard_future`.
  bool given_up = false;
};

// Whether the folder's name is short enough for a file system.
bool can_have_future(const TopicPartition& partition);
// Makes it, empty, and syncs nothing.
Result<FutureFolder> make_future(runtime::Disk& disk, const std::string& directory,
                                 const TopicPartition& partition, Uuid topic_id, Uuid unique);
// Also removes those that a crash has left without a topic id.
Result<std::vector<FutureFolder>> list_futures(runtime::Disk& disk, const std::string& directory);
// It is fine if it has gone already. If the metadata may name its directory, a note takes its place, so that
// a start which cannot see the original does not make the partition anew there.
Result<> discard_future(runtime::Disk& disk, const FutureFolder& future, bool with_note = false);
// Gives it the partition's name, durably, and opens it. It may be repeated.
Result<RecoveredLog> promote_future(runtime::Disk& disk, const Logger& logger, const FutureFolder& future);

}  // namespace skidway::log
