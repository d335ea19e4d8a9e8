// The metadata log as the quorum sees it: the newest snapshot and the records after it, who votes at their
// end, and how much is committed. Nothing that is known to be committed is ever truncated, even across
// restarts.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "log/log.h"
#include "raft/files.h"

namespace skidway::raft {

class MetadataLog {
 public:
  // `static_voters` hold until a snapshot or a record names others.
  static Result<std::unique_ptr<MetadataLog>> open(runtime::Loop& loop, const config::Settings& settings,
                                                   VoterSet static_voters);
  MetadataLog(runtime::Loop& loop, Files files, log::RecoveredLog recovered, log::LogOptions options);

  log::Log& records() { return log_; }
  LogEnd end() const { return end_at(log_.end_offset()); }
  // The end of the latest epoch that is not after `epoch`.
  LogEnd end_of_epoch(LeaderEpoch epoch) const;
  LogEnd synced_end() const { return end_at(log_.durable_offset()); }
  bool synced() const { return log_.durable_offset() >= log_.end_offset(); }

  // A change applies as soon as it is appended.
  const Membership& membership() const { return memberships_.rbegin()->second; }
  const Membership& membership_at(Offset end) const {
    return std::prev(memberships_.upper_bound(end))->second;
  }
  // Where the batch with the last change ends. 0 if the voters come from the settings or from formatting.
  Offset membership_offset() const { return memberships_.rbegin()->first; }
  // These three look as far back as the snapshot that was last loaded, and only under kraft.version 1.
  bool was_committed_as_voter(ReplicaKey key) const;
  // Whether the last change removes that voter, and is not known to be committed.
  bool is_removing(ReplicaKey key) const;
  // The newest entry with that id, whatever its directory. Null if there is none.
  const Voter* last_listed(NodeId id) const;

  Offset committed() const { return committed_; }
  // For a log that is known to match the leader's. It never falls, and never passes the end.
  void commit(Offset offset) { committed_ = std::max(committed_, std::min(offset, log_.end_offset())); }
  // Notes for the next start how much is both committed and on this disk.
  Result<> mark_commit();

  Result<Offset> append_as_leader(const Bytes& batch, LeaderEpoch epoch);
  Result<> append_as_follower(const Bytes& batches, LeaderEpoch epoch);
  // Cuts what the leader lacks, given where its log ends for the epoch that this one asked about.
  Result<> truncate_to_match(LogEnd leaders);
  // A bounded run of batches.
  Result<std::vector<DecodedBatch>> read(Offset from, Offset limit, Decode what);

  // Never the zero checkpoint.
  std::optional<LogEnd> snapshot_id() const { return snapshot_id_; }
  // For a snapshot whose file is on disk. A log that ends before it starts anew at its end.
  void adopt_snapshot(LogEnd id, SnapshotContents contents);
  // For one that was taken of this log, whose segments below it can now go.
  void note_own_snapshot(LogEnd id);
  // The records of the snapshot, once.
  std::optional<Snapshot> take_snapshot() { return std::exchange(untaken_snapshot_, std::nullopt); }

 private:
  LogEnd end_at(Offset offset) const;
  Result<> load(VoterSet static_voters);
  Result<> load_commit_mark();
  Result<> note_memberships(Offset from);

  runtime::Loop& loop_;
  Files files_;
  log::Log log_;
  std::optional<LogEnd> snapshot_id_;
  std::optional<Snapshot> untaken_snapshot_;
  std::map<Offset, Membership> memberships_;
  Offset committed_{0};
  // Never synced: any value that it once had is a true lower bound.
  std::shared_ptr<runtime::File> commit_mark_;
  Offset marked_{0};
};

}  // namespace skidway::raft
