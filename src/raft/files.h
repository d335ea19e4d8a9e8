// The quorum's own files in __cluster_metadata-0, beside the log's. These calls block, and those that write
// sync.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "raft/records.h"
#include "runtime/disk.h"

namespace skidway::raft {

constexpr std::string_view metadata_topic = "__cluster_metadata";
constexpr Uuid metadata_topic_id{0, 1};

// How far a directory has come in getting among the voters without a command. It does so once at the most.
enum class Seat : uint8_t {
  none,
  claimed,   // It takes the place of another directory of its node, which may already be removed.
  given_up,  // It has been a voter, and was removed.
};

class Files {
 public:
  Files(runtime::Disk& disk, const std::string& log_directory)
      : disk_(&disk),
        directory_(log_directory),
        folder_(fmt::format("{}/{}-0", log_directory, metadata_topic)) {}

  const std::string& folder() const { return folder_; }

  // quorum-state, in Kafka's JSON. A missing file has promised nothing.
  Result<Promise> read_promise() const;
  Result<> write_promise(const Promise& promise, const Membership& membership) const;

  // Whether the node has promised something, which a mark outside the folder tells, and has neither that
  // promise nor a log any more.
  Result<bool> folder_was_emptied() const;
  // For formatting: removes the folder and that mark, and does not sync.
  Result<> remove_all() const;

  // The mark of a node that may have voted with a disk that it no longer has.
  bool has_lost_promises() const;
  Result<> set_lost_promises(bool lost) const;

  Seat seat() const;
  Result<> set_seat(Seat seat) const;

  // The snapshot that ends at offset 0 is the zero checkpoint, which holds what formatting decided.
  std::string snapshot_path(LogEnd id) const;
  Result<std::optional<LogEnd>> newest_snapshot() const;
  Result<SnapshotContents> read_snapshot(LogEnd id) const;
  Result<> write_snapshot(LogEnd id, const Bytes& file) const;
  Result<> remove_snapshots_before(LogEnd id) const;

 private:
  runtime::Disk* disk_;
  std::string directory_;
  std::string folder_;
};

}  // namespace skidway::raft
