// The quorum's I/O around `Election`. An event only changes state; at the end of the turn `settle` writes the
// promise down and, once that is on disk, sends whatever the state calls for. So no message can show an epoch
// or a vote that a crash would take back.
//
// driver.cc has the turn and the listeners, driver_voting.cc the elections, driver_leading.cc the answers to
// fetches, and driver_following.cc the fetches themselves. driver_voters.cc has the leader's side of changing
// the voters, and driver_seat.cc that of a controller that wants to be among them.
#pragma once

#include <list>
#include <map>
#include <set>

#include "protocol/messages/fetch_response.h"
#include "raft/metadata_log.h"
#include "raft/voter_changes.h"
#include "rpc/client.h"
#include "runtime/when_room.h"

namespace skidway::raft {

class Driver final : public Quorum {
 public:
  Driver(runtime::Loop& loop, const config::Settings& settings, Identity identity,
         std::unique_ptr<MetadataLog> log, Promise promise, runtime::Callback<Error> on_failure);

  void add_listener(Listener& listener) override { listeners_.push_back(&listener); }
  void watch_leader(runtime::Job changed) override { watchers_.push_back(std::move(changed)); }
  void start() override;
  Duration disk_stall() const override;
  void stop(runtime::Job done) override;

  Result<Offset> append(LeaderEpoch epoch, std::span<const Bytes> values) override;
  Offset end_offset() const override { return log_->end().offset; }
  void resign(LeaderEpoch epoch) override;
  Result<> make_dynamic(LeaderEpoch epoch, bool validate_only) override;

  Leadership leadership() const override { return told_; }
  std::optional<Endpoint> leader_endpoint() const override { return told_endpoint_; }
  Offset high_watermark() const override { return high_watermark_; }
  const VoterSet& voters() const override { return election_.voters(); }
  int16_t kraft_version() const override { return log_->membership().kraft_version; }

  void handle(protocol::VoteRequest request, int16_t version, Reply<protocol::VoteResponse> reply) override;
  void handle(protocol::BeginQuorumEpochRequest request, int16_t version,
              Reply<protocol::BeginQuorumEpochResponse> reply) override;
  void handle(protocol::EndQuorumEpochRequest request, int16_t version,
              Reply<protocol::EndQuorumEpochResponse> reply) override;
  void handle(protocol::FetchRequest request, int16_t version, Reply<protocol::FetchResponse> reply) override;
  void handle(protocol::FetchSnapshotRequest request, int16_t version,
              Reply<protocol::FetchSnapshotResponse> reply) override;
  void handle(protocol::DescribeQuorumRequest request, int16_t version,
              Reply<protocol::DescribeQuorumResponse> reply) override;
  void handle(protocol::UpdateRaftVoterRequest request, int16_t version,
              Reply<protocol::UpdateRaftVoterResponse> reply) override;
  void handle(protocol::AddRaftVoterRequest request, int16_t version,
              Reply<protocol::AddRaftVoterResponse> reply) override;
  void handle(protocol::RemoveRaftVoterRequest request, int16_t version,
              Reply<protocol::RemoveRaftVoterResponse> reply) override;

 private:
  using ErrorCode = protocol::ErrorCode;

  // A connection with one request at a time.
  struct Link {
    Link(runtime::Loop& loop, const Endpoint& endpoint, std::string client_id)
        : client(loop, endpoint, std::move(client_id)) {}

    rpc::Client client;
    bool busy = false;
    int failures = 0;  // In a row.
    Instant not_before;
  };
  using Links = std::map<Endpoint, Link>;

  struct WaitingFetch {
    LeaderEpoch epoch;
    LogEnd position;
    Offset known_high_watermark;
    size_t max_bytes = 0;
    Instant deadline;
    ErrorCode error = ErrorCode::none;
    std::optional<LogEnd> diverging;
    std::optional<LogEnd> snapshot;
    Reply<protocol::FetchResponse> reply;
  };

  struct SnapshotDownload {
    LogEnd id;
    ByteBuffer bytes;
  };

  // An addition or a removal, from its request to its answer.
  struct VoterChange {
    Voter voter;
    bool adds = false;
    bool awaits_commit = true;
    Instant deadline;
    runtime::Callback<Ruling<>> done;
    LeaderEpoch epoch;
    Instant received;
    // Asks a newcomer what it is. `reached` is what came of that.
    std::unique_ptr<rpc::Client> probe;
    Ruling<> reached;
    Offset end_offset;  // Known once it is appended.
  };

  // What a controller has said of itself with UpdateRaftVoter.
  struct Introduction {
    Voter voter;
    Instant received;
  };

  // When the leader last heard from the voter that has this node's id, and since when it has said so.
  struct Predecessor {
    LeaderEpoch epoch;
    int64_t last_fetch_ms = -1;
    Instant unchanged_since;
    bool gone = false;
  };

  // driver.cc
  Election::Moment moment() const { return {loop_.now(), log_->end()}; }
  void changed();
  void settle();
  void note_transition();
  bool promise_is_on_disk();
  void note_sync_progress();
  void wake_at(Instant instant);
  void deliver();
  void tell_leadership();
  void finish_stop();
  void refresh_voters();
  // Stops the quorum on an error.
  template <class T>
  bool check(const Result<T>& result) {
    if (!result) give_up(result.error());
    return result.has_value();
  }
  void give_up(Error error);

  std::optional<Endpoint> endpoint_of(NodeId id) const;
  const Endpoint& dialled_of(const std::vector<NamedEndpoint>& endpoints) const;
  // The controllers that the settings name.
  std::vector<Endpoint> configured_peers() const;
  // The link, if a request may leave on it now. If it has to wait, the driver wakes in time.
  Link* ready(Links& links, const Endpoint& endpoint);
  void back_off(Link& link);
  // Returns whether the peer is of this cluster.
  bool same_cluster(const Link& link, ErrorCode top_level_error);
  // `on_answer(Result<Response>)` says whether the answer was of use; if not, the link backs off.
  template <class Request, class Build, class OnAnswer>
  void send(Link& link, Build build, Duration patience, OnAnswer on_answer);
  template <class Response>
  void reply_when_promised(Reply<Response> reply, Response response);
  // Why a request cannot be about this cluster's metadata log, if it cannot.
  template <class Request>
  ErrorCode misdirection(const Request& request) const;
  ErrorCode why_not_leading(LeaderEpoch epoch);
  // Takes in the epoch and the leader that a message tells of, and the leader's address if it has one.
  template <class Endpoints>
  void learn(LeaderEpoch epoch, NodeId leader, const Endpoints& endpoints);
  template <class Response>
  void add_leader_endpoint(Response& response) const;

  // driver_snapshots.cc
  void note_delivered(const CommittedBatch& batch);
  bool snapshot_is_due() const;
  void take_snapshot_if_due();

  // driver_voting.cc
  void canvass();
  void send_ballot(Link& link, ReplicaKey voter, bool pre_vote);
  void announce_epoch(Leader& leader);
  void announce_resignation(const Resigned& resigned);
  template <class Response>
  Response voting_response(ErrorCode error) const;
  template <class Response>
  const typename Response::PartitionData* take_in(const Link& link, const Result<Response>& response);
  ErrorCode check_voting_request(LeaderEpoch epoch, NodeId sender, ReplicaKey addressee) const;

  // driver_leading.cc
  void lead(Leader& leader);
  bool leads(LeaderEpoch epoch) {
    return election_.in<Leader>() != nullptr && epoch == led_epoch_ && epoch == election_.epoch();
  }
  Offset leaders_high_watermark();
  void match(WaitingFetch& fetch);
  void answer_fetches();
  void answer(WaitingFetch& fetch);
  ErrorCode read_snapshot(LogEnd id, int64_t position, int32_t max_bytes, int64_t& size,
                          runtime::Payload& bytes);

  // driver_voters.cc
  template <class Request>
  Ruling<> check_voter_request(const Request& request);
  Ruling<> check_turn();
  void queue(VoterChange change);
  void probe(VoterChange& change);
  void advance_voter_changes();
  // Nothing while the change has to wait.
  std::optional<Ruling<>> advance(VoterChange& change);
  Ruling<VoterSet> plan(const VoterChange& change);
  Ruling<> append_voters(const Bytes& batch);
  Ruling<> update_voter(const Voter& updated);
  Ruling<> take_introduction(const protocol::UpdateRaftVoterRequest& request);

  // driver_seat.cc
  std::vector<NamedEndpoint> own_endpoints() const;
  Voter own_entry() const { return {self_, own_endpoints_}; }
  void tend_seat();
  void store_seat(Seat seat);
  void introduce_self();
  void send_introduction(Link& link);
  void apply_for_seat(Link& link);
  void watch_predecessor(Link& link);
  bool note_predecessor(const protocol::DescribeQuorumResponse& response);
  template <class Request>
  void send_application(Link& link, Request request);
  void report_seat(Severity severity, std::string text);

  // driver_following.cc
  void follow();
  void show_life();
  void send_fetch(Link& link);
  bool on_fetched(Link& link, LeaderEpoch epoch, LogEnd position, Result<protocol::FetchResponse> response);
  void note_epoch_of(const Endpoint& peer, LeaderEpoch epoch, LogEnd asked_at);
  bool take_records(const runtime::Payload& records, Offset high_watermark);
  void restore_promises();
  bool majority_of_others_told_epoch() const;
  void send_snapshot_fetch(Link& link);
  bool on_snapshot_part(const Link& link, Result<protocol::FetchSnapshotResponse> response);
  void install_snapshot();

  runtime::Loop& loop_;
  const config::Settings settings_;
  const Logger logger_;
  const std::string cluster_id_;
  const ReplicaKey self_;
  const Timeouts timeouts_;
  const Files files_;
  std::unique_ptr<MetadataLog> log_;
  Election election_;
  runtime::Callback<Error> on_failure_;

  bool running_ = false;
  bool settle_due_ = false;
  uint64_t settled_round_ = 0;
  std::string reported_state_;
  Promise stored_promise_;
  bool lost_promises_stored_;
  bool restoring_promises_ = false;
  std::optional<Instant> storing_promise_since_, syncing_since_;
  Offset last_durable_;
  Instant fetched_at_;
  std::vector<runtime::Job> held_replies_;
  runtime::Timer wake_;
  runtime::Job on_stopped_;
  Instant stop_deadline_;

  std::vector<Listener*> listeners_;
  std::list<runtime::Job> watchers_;
  Offset high_watermark_;
  Offset delivered_{0};
  bool caught_up_due_ = true;
  Leadership told_;
  std::optional<Endpoint> told_endpoint_;

  // A waiting fetch holds up its connection, so votes have their own.
  Links voting_links_;
  Links fetching_links_;
  Links seat_links_;
  std::pair<LeaderEpoch, Endpoint> named_leader_endpoint_;
  std::set<Endpoint> foreign_peers_;
  // Those that have told their epoch, and those of them whose epoch was older than this node's log.
  std::set<Endpoint> told_epoch_, behind_;
  std::set<NodeId> told_of_resignation_;

  std::vector<NamedEndpoint> own_endpoints_;
  Seat seat_;
  bool storing_seat_ = false;
  bool has_been_voter_ = false;
  LeaderEpoch introduced_in_;
  Predecessor predecessor_;
  std::string reported_seat_;
  std::map<NodeId, Introduction> introductions_;
  std::list<VoterChange> voter_changes_;

  LeaderEpoch led_epoch_;
  std::list<WaitingFetch> waiting_fetches_;
  std::optional<SnapshotDownload> download_;
  bool installing_snapshot_ = false;
  bool writing_snapshot_ = false;
  int64_t bytes_since_snapshot_ = 0;
  Instant first_since_snapshot_;
  std::pair<LeaderEpoch, int64_t> last_delivered_;  // Its epoch and timestamp.

  runtime::Lifetime lifetime_;
  runtime::TaskScope file_writes_;
};

template <class Request, class Build, class OnAnswer>
void Driver::send(Link& link, Build build, Duration patience, OnAnswer on_answer) {
  link.busy = true;
  link.client.send_versioned<Request>(
      std::move(build), settings_.controller_quorum_request_timeout + patience,
      [this, &link, on_answer = std::move(on_answer)](Result<typename Request::Response> response) mutable {
        link.busy = false;
        if (!running_) return;
        const uint64_t round = election_.round();
        if (on_answer(std::move(response))) {
          link.failures = 0;
        } else if (round == election_.round()) {
          back_off(link);
        }
        changed();
      });
}

template <class Response>
void Driver::reply_when_promised(Reply<Response> reply, Response response) {
  held_replies_.emplace_back(
      [reply = std::move(reply), response = std::move(response)]() mutable { reply(std::move(response)); });
  changed();
}

template <class Request>
Driver::ErrorCode Driver::misdirection(const Request& request) const {
  if constexpr (requires { request.cluster_id; }) {
    if (request.cluster_id && *request.cluster_id != cluster_id_) return ErrorCode::inconsistent_cluster_id;
  }
  if (request.topics.size() != 1 || request.topics[0].partitions.size() != 1)
    return ErrorCode::invalid_request;
  const auto& topic = request.topics[0];
  bool ours = false;
  if constexpr (requires { topic.topic_name; }) {
    ours = topic.topic_name == metadata_topic && topic.partitions[0].partition_index == 0;
  } else if constexpr (requires { topic.name; }) {
    ours = topic.name == metadata_topic && topic.partitions[0].partition == 0;
  } else {
    ours = (topic.topic == metadata_topic || topic.topic_id == metadata_topic_id) &&
           topic.partitions[0].partition == 0;
  }
  return ours ? ErrorCode::none : ErrorCode::invalid_request;
}

template <class Endpoints>
void Driver::learn(LeaderEpoch epoch, NodeId leader, const Endpoints& endpoints) {
  election_.observe(epoch, leader, moment());
  if (epoch != election_.epoch() || leader != election_.leader()) return;
  for (const auto& entry : endpoints) {
    if constexpr (requires { entry.node_id; }) {
      if (entry.node_id != leader) continue;
    } else {
      if (entry.name != settings_.controller_listener_names.front()) continue;
    }
    if (named_leader_endpoint_.first != epoch) {
      named_leader_endpoint_ = {epoch, {entry.host, static_cast<uint16_t>(entry.port)}};
    }
  }
}

template <class Response>
void Driver::add_leader_endpoint(Response& response) const {
  if (const std::optional<Endpoint> endpoint = endpoint_of(election_.leader())) {
    response.node_endpoints.push_back({election_.leader(), endpoint->host, endpoint->port});
  }
}

}  // namespace skidway::raft
