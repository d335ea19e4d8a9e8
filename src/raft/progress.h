// What a leader knows of the replicas that fetch from it, and what that commits. It does no I/O.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/time.h"
#include "raft/voters.h"

namespace skidway::raft {

class Progress {
 public:
  struct Replica {
    Offset end_offset;  // On its disk.
    std::optional<Instant> fetched;
    std::optional<Instant> caught_up;
    Offset leader_end_when_fetched;
    Uuid directory;  // That it last fetched with.
  };

  // Observers that have been silent for long are forgotten, and no more than this many are remembered.
  static constexpr size_t max_observers = 10'000;

  Progress(NodeId leader, Offset epoch_start) : leader_(leader), epoch_start_(epoch_start) {}

  Offset epoch_start() const { return epoch_start_; }

  // A fetch that does not match the log shows only that the replica is there: `end_offset` is then unknown.
  void on_fetch(const VoterSet& voters, ReplicaKey replica, Offset end_offset, Offset leader_end,
                Instant now);
  void forget_silent_observers(Instant now);
  // Keeps what is known of an observer that now votes, and forgets a replica that no longer does.
  void regroup(const VoterSet& voters);

  // What a majority holds. Unknown until that includes a record of this epoch.
  Offset majority_offset(const VoterSet& voters, Offset leader_synced) const;
  // `voters` may be a set that is only proposed.
  bool majority_fetched_since(const VoterSet& voters, Instant since) const;
  // The other voters, those with the most of the log first.
  std::vector<ReplicaKey> successors(const VoterSet& voters) const;

  Replica voter(NodeId id) const;
  Replica observer(ReplicaKey key) const;
  const std::map<ReplicaKey, Replica>& observers() const { return observers_; }

 private:
  NodeId leader_;
  Offset epoch_start_;
  std::map<NodeId, Replica> voters_;
  std::map<ReplicaKey, Replica> observers_;
};

}  // namespace skidway::raft
