// The batches of the metadata log and of its snapshots, with the control records that the quorum itself
// writes.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "raft/election.h"
#include "raft/quorum.h"

namespace skidway::raft {

struct Membership {
  int16_t kraft_version = 0;
  VoterSet voters;
};

struct DecodedBatch {
  CommittedBatch contents;
  std::optional<int16_t> kraft_version;
  std::optional<VoterSet> voters;
  bool ends_snapshot = false;

  void apply_to(Membership& membership) const {
    if (kraft_version) membership.kraft_version = *kraft_version;
    if (voters) membership.voters = *voters;
  }
};

Bytes data_batch(std::span<const Bytes> values, int64_t timestamp_ms);
// The first batch of an epoch. With `record_voters`, it also puts kraft.version 1 and the voters into the
// log.
Bytes leader_change_batch(NodeId leader, const VoterSet& voters, const std::set<NodeId>& granted,
                          bool record_voters, int64_t timestamp_ms);
Bytes voters_batch(const VoterSet& voters, int64_t timestamp_ms);
// The version as well as the voters.
Bytes membership_batch(const Membership& membership, int64_t timestamp_ms);

enum class Decode : uint8_t { everything, control_records };

// Whole batches, with their checksums checked. A partial one at the end is left out.
Result<std::vector<DecodedBatch>> decode_batches(const Bytes& batches, Decode what);

struct SnapshotContents {
  std::vector<Bytes> records;
  std::optional<Membership> membership;  // Absent under kraft.version 0.
};

// A *.checkpoint file.
Bytes encode_snapshot(const SnapshotContents& contents, int64_t timestamp_ms,
                      LeaderEpoch epoch = LeaderEpoch(0));
Result<SnapshotContents> decode_snapshot(const Bytes& file);

}  // namespace skidway::raft
