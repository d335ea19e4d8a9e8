// A node's part in the KRaft quorum, as voter or observer: it keeps the metadata log, elects and follows a
// leader, and hands committed records to its listeners. Everything here belongs to the control loop.
//
// A record that has been handed to a listener is on the disks of a majority, and is never changed or lost.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "config/settings.h"
#include "raft/voters.h"
#include "runtime/loop.h"

namespace skidway::protocol {
struct AddRaftVoterRequest;
struct AddRaftVoterResponse;
struct BeginQuorumEpochRequest;
struct BeginQuorumEpochResponse;
struct DescribeQuorumRequest;
struct DescribeQuorumResponse;
struct EndQuorumEpochRequest;
struct EndQuorumEpochResponse;
struct FetchRequest;
struct FetchResponse;
struct FetchSnapshotRequest;
struct FetchSnapshotResponse;
struct RemoveRaftVoterRequest;
struct RemoveRaftVoterResponse;
struct UpdateRaftVoterRequest;
struct UpdateRaftVoterResponse;
struct VoteRequest;
struct VoteResponse;
}  // namespace skidway::protocol

namespace skidway::raft {

struct Leadership {
  NodeId leader;  // Unknown during an election.
  LeaderEpoch epoch{0};

  bool operator==(const Leadership&) const = default;
};

struct CommittedBatch {
  Offset base_offset;
  Offset end_offset;  // One past its last.
  LeaderEpoch epoch;
  int64_t timestamp_ms = 0;
  // The values at `base_offset`, `base_offset + 1`, ... A control batch has none, and only moves the offset.
  std::vector<Bytes> records;
};

// The state that all records below `end_offset` add up to.
struct Snapshot {
  Offset end_offset;
  LeaderEpoch epoch;
  std::vector<Bytes> records;
};

// Never called from within a call to the quorum, so a listener may append or resign at any point.
class Listener {
 public:
  virtual ~Listener() = default;

  // Replaces everything seen so far. It may come at the start, or later on a node that has fallen far behind.
  virtual void on_snapshot(const Snapshot& snapshot) = 0;
  // Every batch once, in order, a bounded number in each turn of the loop.
  virtual void on_commit(const CommittedBatch& batch) = 0;
  // After a run of the two above has reached the high watermark: the moment to publish.
  virtual void on_caught_up() {}
  // This node is named as leader only after every batch before its first append has been handed over.
  // Its loss of leadership is told before any batch of a later leader.
  virtual void on_leadership(Leadership /*leadership*/) {}

  // Gives, on any thread, the records that rebuild all that had been handed over when it was made.
  using Capture = std::move_only_function<std::vector<Bytes>()>;
  // Null from a listener that keeps no such state, or cannot give it just now.
  virtual Capture capture() const { return nullptr; }
};

struct Identity {
  std::string cluster_id;
  Uuid directory_id;  // Of the metadata log's directory.
  // Then nothing says whether a voter with an empty log is new, or has been wiped.
  bool formatted_by_hand = false;
};

// Where a controller tells the others to reach it.
std::vector<NamedEndpoint> advertised_endpoints(const config::Settings& settings);

class Quorum {
 public:
  template <class Response>
  using Reply = runtime::Callback<Response>;

  // The most bytes of values in one `append`: Kafka's nodes fetch no larger batch than 8 MiB.
  static constexpr size_t max_batch_bytes = 7 * 1024 * 1024;

  // Recovers __cluster_metadata-0 in `settings.metadata_log_dir`. Give it settings whose ports are bound and
  // whose host name is set. `on_failure` is called once if the disk fails or the log contradicts the
  // quorum's; the quorum is silent from then on, and the node must stop.
  static Result<std::unique_ptr<Quorum>> open(runtime::Loop& loop, const config::Settings& settings,
                                              Identity identity, runtime::Callback<Error> on_failure);
  virtual ~Quorum() = default;

  // Before `start`. Listeners are called in the order in which they were added.
  virtual void add_listener(Listener& listener) = 0;
  // At any time. `changed` is called after the listeners, whenever `leader_endpoint` may have changed.
  virtual void watch_leader(runtime::Job changed) = 0;
  virtual void start() = 0;
  // Hands leadership over, if this node has it, and never stands again. Takes an election timeout at the
  // most.
  virtual void stop(runtime::Job done) = 0;

  // Appends the values as one batch, which commits whole or not at all, and returns the offset of the first.
  // `Failure::refused` unless this node leads in `epoch`; `Failure::invalid` for no values or too many bytes.
  // The appends of one turn share a sync.
  virtual Result<Offset> append(LeaderEpoch epoch, std::span<const Bytes> values) = 0;
  // The offset that the next append will return.
  virtual Offset end_offset() const = 0;
  // Gives up leading, if this node still leads in `epoch`.
  virtual void resign(LeaderEpoch epoch) = 0;
  // Raises kraft.version to 1 by appending the voters, each with the directory that it fetches with.
  // `Failure::refused` unless this node leads in `epoch`; `Failure::invalid` while a voter does not fetch.
  virtual Result<> make_dynamic(LeaderEpoch epoch, bool validate_only) = 0;

  // As the listeners were last told.
  virtual Leadership leadership() const = 0;
  virtual std::optional<Endpoint> leader_endpoint() const = 0;
  // Unknown until a leader has been heard from.
  virtual Offset high_watermark() const = 0;
  // Empty on a new observer under kraft.version 1, until it has fetched them.
  virtual const VoterSet& voters() const = 0;
  virtual int16_t kraft_version() const = 0;
  // How long it has waited for its disk to finish anything.
  virtual Duration disk_stall() const = 0;

  // The controller listener's share of the API table. A reply may come at once or later.
  virtual void handle(protocol::VoteRequest request, int16_t version,
                      Reply<protocol::VoteResponse> reply) = 0;
  virtual void handle(protocol::BeginQuorumEpochRequest request, int16_t version,
                      Reply<protocol::BeginQuorumEpochResponse> reply) = 0;
  virtual void handle(protocol::EndQuorumEpochRequest request, int16_t version,
                      Reply<protocol::EndQuorumEpochResponse> reply) = 0;
  virtual void handle(protocol::FetchRequest request, int16_t version,
                      Reply<protocol::FetchResponse> reply) = 0;
  virtual void handle(protocol::FetchSnapshotRequest request, int16_t version,
                      Reply<protocol::FetchSnapshotResponse> reply) = 0;
  // Only the leader can answer; a broker forwards this request.
  virtual void handle(protocol::DescribeQuorumRequest request, int16_t version,
                      Reply<protocol::DescribeQuorumResponse> reply) = 0;
  virtual void handle(protocol::UpdateRaftVoterRequest request, int16_t version,
                      Reply<protocol::UpdateRaftVoterResponse> reply) = 0;
  // Brokers forward these two. A change waits a few seconds for its turn, and for the voters to show life.
  virtual void handle(protocol::AddRaftVoterRequest request, int16_t version,
                      Reply<protocol::AddRaftVoterResponse> reply) = 0;
  virtual void handle(protocol::RemoveRaftVoterRequest request, int16_t version,
                      Reply<protocol::RemoveRaftVoterResponse> reply) = 0;
};

}  // namespace skidway::raft
