// Rebuilds a quorum whose majority is gone for good, offline, from the best surviving copy of the metadata
// log. All calls block.
//
// The result is one snapshot, with this node as the only voter. It assumes that the log had a tail that no
// copy holds, and that some broker acted on:
// - Its offset and epoch lie beyond any that the old quorum reached, so every node takes it in place of its
// own
//   log, and broker epochs go on rising.
// - Leader epochs and producer ids leap past those that the tail may have handed out.
// - No ISR is trusted. A partition's most complete replica leads, once all have said where their logs end.
// - A broker keeps the logs that the snapshot does not know of: see strays.h.
#pragma once

#include <string>
#include <vector>

#include "metadata/image.h"
#include "node/storage.h"
#include "raft/election.h"

namespace skidway::node {

// Each recovery goes on from a later multiple of this.
constexpr int64_t offsets_per_recovery = 100'000'000'000;

// The number of the last recovery before the image, or 0. Numbers rise, with gaps.
inline int64_t recovery_of(const metadata::Image& image) {
  return (image.offset.value + 1) / offsets_per_recovery;
}

struct MetadataCopy {
  std::string directory;
  std::string cluster_id;
  NodeId node_id;
  raft::LogEnd end;
  // How much it knows. That is `end`, unless it is the work of a recovery and has yet to lead.
  raft::LogEnd worth;
  LeaderEpoch promised_epoch{0};
  int64_t last_record_ms = -1;
  std::string damage;     // Why it could be read no further, if it could not.
  raft::VoterSet voters;  // Empty under kraft.version 0.
  metadata::Image image;  // Of all its records, committed or not, without an open transaction.
};

class QuorumRecovery {
 public:
  // Locks the directories of the controller with these settings, whose host name is set. Reads its copy, if
  // it has one, and those in the log directories `others`, which it neither locks nor changes.
  static Result<QuorumRecovery> plan(runtime::Disk& disk, const config::Settings& settings,
                                     const std::vector<std::string>& others);

  // The best comes first.
  const std::vector<MetadataCopy>& copies() const { return copies_; }
  // The nodes that the best copy knows of, and whose own copy was not given.
  std::vector<NodeId> unheard_nodes() const;

  // Those of them that are brokers. Each may hold records under a setting that the best copy lacks.
  std::vector<NodeId> unheard_brokers() const;

  // After a crash the node has either the old log or the new one, and this can be planned and run again.
  Result<> run(runtime::Random& random, int64_t wall_time_ms);

 private:
  QuorumRecovery(runtime::Disk& disk, config::Settings settings, Storage storage)
      : disk_(&disk), settings_(std::move(settings)), storage_(std::move(storage)) {}

  runtime::Disk* disk_;
  config::Settings settings_;
  Storage storage_;
  std::vector<MetadataCopy> copies_;
};

}  // namespace skidway::node
