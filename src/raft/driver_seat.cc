// A controller's care for its own place among the voters: it keeps its address there true, takes the place of
// its wiped self, and with controller.quorum.auto.join.enable asks to be added. It uses only Kafka's
// requests.
//
// A directory that has been a voter never asks again. So a removal by command lasts, and of two live
// processes with one node id, the one that was displaced does not strike back.
#include "protocol/messages/add_raft_voter_request.h"
#include "protocol/messages/describe_quorum_request.h"
#include "protocol/messages/remove_raft_voter_request.h"
#include "protocol/messages/update_raft_voter_request.h"
#include "raft/driver.h"

namespace skidway::raft {
namespace {

using protocol::DescribeQuorumResponse;
using protocol::UpdateRaftVoterResponse;

template <class Request>
Request with_listeners(Request request, const std::vector<NamedEndpoint>& endpoints) {
  for (const auto& [listener, endpoint] : endpoints)
    request.listeners.push_back({listener, endpoint.host, endpoint.port});
  return request;
}

}  // namespace

std::vector<NamedEndpoint> Driver::own_endpoints() const {
  const Voter* fixed = kraft_version() == 0 ? log_->membership().voters.find(self_.id) : nullptr;
  if (fixed != nullptr && !fixed->endpoints.empty()) return fixed->endpoints;
  std::vector<NamedEndpoint> endpoints = advertised_endpoints(settings_);
  const Voter* listed = log_->last_listed(self_.id);
  if (endpoints.empty() || listed == nullptr || listed->endpoints.empty()) return endpoints;
  // The machine's name is only a guess, and does not replace the address that the operator gave for this
  // node.
  Endpoint& own = endpoints.front().endpoint;
  const config::Listener* bound = settings_.listener(endpoints.front().listener);
  const bool guessed =
      bound != nullptr && own.host != bound->endpoint.host && own.host == loop_.network().host_name();
  const Endpoint& recorded = dialled_of(listed->endpoints);
  if (guessed && std::ranges::count(configured_peers(), recorded) > 0) own = recorded;
  return endpoints;
}

void Driver::tend_seat() {
  if (!settings_.is_controller || !running_ || on_stopped_) return;
  has_been_voter_ = has_been_voter_ || log_->was_committed_as_voter(self_);
  // It is tried again once the change before it is committed.
  if (leads(led_epoch_) && voters().contains(self_)) std::ignore = update_voter(own_entry());
  if (election_.in<Leader>() != nullptr) return;
  introduce_self();

  const bool settled = log_->committed() >= std::max(log_->membership_offset(), high_watermark_);
  if (kraft_version() == 0 || voters().contains(self_) || !settled || storing_seat_) return;
  if (has_been_voter_ && seat_ != Seat::given_up) return store_seat(Seat::given_up);
  const Follower* follower = election_.in<Follower>();
  const std::optional<Endpoint> leader = endpoint_of(election_.leader());
  if (follower == nullptr || !follower->heard || !leader || election_.lost_promises()) return;
  if (Link* link = ready(seat_links_, *leader)) apply_for_seat(*link);
}

void Driver::store_seat(Seat seat) {
  storing_seat_ = true;
  file_writes_.spawn(runtime::compute_when_room(
      loop_, [files = files_, seat] { return files.set_seat(seat); },
      lifetime_.guard([this, seat](const Result<>& written) {
        if (!check(written)) return;
        storing_seat_ = false;
        seat_ = seat;
        changed();
      })));
}

// Under kraft.version 0, a Kafka leader needs to have heard this from every voter before it can upgrade.
void Driver::introduce_self() {
  const bool is_listed = kraft_version() > 0 && voters().contains(self_);
  if (is_listed && *voters().find(self_.id) == own_entry()) return;
  if (election_.in<Follower>() != nullptr) {
    const std::optional<Endpoint> leader = endpoint_of(election_.leader());
    const bool is_current = high_watermark_.known() && log_->committed() >= high_watermark_;
    if (introduced_in_ == election_.epoch() || !leader || !is_current || election_.lost_promises()) return;
    if (Link* link = ready(seat_links_, *leader)) send_introduction(*link);
  } else if (is_listed && !election_.lost_promises()) {
    std::vector<Endpoint> peers = configured_peers();
    for (const Voter& voter : voters().voters) {
      if (const std::optional<Endpoint> endpoint = endpoint_of(voter.key.id)) peers.push_back(*endpoint);
    }
    for (const Endpoint& peer : peers) {
      Link* link = ready(seat_links_, peer);
      if (link == nullptr) continue;
      link->not_before = loop_.now() + timeouts_.silence;
      send_introduction(*link);
    }
  }
}

void Driver::send_introduction(Link& link) {
  const LeaderEpoch epoch = election_.epoch();
  const auto request = with_listeners(
      protocol::UpdateRaftVoterRequest{
          cluster_id_, epoch, self_.id, self_.directory, {}, {0, newest_kraft_version}},
      own_endpoints_);
  const bool to_leader = election_.in<Follower>() != nullptr;
  send<protocol::UpdateRaftVoterRequest>(
      link, [request](int16_t) { return request; }, 0s,
      [this, epoch, to_leader](const Result<UpdateRaftVoterResponse>& response) {
        const ErrorCode error = response ? response->error_code : ErrorCode::unsupported_version;
        const bool is_final =
            (response || response.error().kind == Failure::unsupported) &&
            (error == ErrorCode::none || error == ErrorCode::voter_not_found ||
             error == ErrorCode::unsupported_version || error == ErrorCode::invalid_request);
        if (is_final && to_leader) introduced_in_ = epoch;
        return is_final;
      });
}

void Driver::apply_for_seat(Link& link) {
  const Voter* predecessor = voters().find(self_.id);
  if (seat_ == Seat::given_up && predecessor != nullptr) {
    report_seat(
        Severity::warning,
        fmt::format("Directory {} has taken this node's place among the voters. If two processes have "
                    "node.id={}, stop one",
                    predecessor->key.directory, self_.id));
  } else if (predecessor != nullptr) {
    // One sighting is good for one attempt.
    if (!predecessor_.gone || predecessor_.epoch != election_.epoch()) return watch_predecessor(link);
    if (seat_ == Seat::none) return store_seat(Seat::claimed);
    predecessor_.gone = false;
    report_seat(Severity::info, fmt::format("Replacing this node's former directory {} among the voters",
                                            predecessor->key.directory));
    send_application(link,
                     protocol::RemoveRaftVoterRequest{cluster_id_, self_.id, predecessor->key.directory});
  } else if (seat_ == Seat::claimed || (seat_ == Seat::none && settings_.quorum_auto_join)) {
    const auto timeout_ms = static_cast<int32_t>(to_millis(settings_.controller_quorum_request_timeout));
    send_application(link, with_listeners(protocol::AddRaftVoterRequest{cluster_id_, timeout_ms, self_.id,
                                                                        self_.directory},
                                          own_endpoints_));
  } else {
    report_seat(Severity::info, fmt::format("This controller only observes. To make it a voter, run `skidway "
                                            "cluster add-controller {}`",
                                            self_.id));
  }
}

void Driver::watch_predecessor(Link& link) {
  link.not_before = loop_.now() + timeouts_.silence;
  send<protocol::DescribeQuorumRequest>(
      link, [](int16_t) { return protocol::DescribeQuorumRequest{{{std::string(metadata_topic), {{0}}}}}; },
      0s,
      [this, &link](const Result<DescribeQuorumResponse>& response) {
        const bool noted = response && note_predecessor(*response);
        if (predecessor_.gone) link.not_before = {};
        return noted;
      });
}

// It is gone once a leader has gone as long without its fetches as a leader does without a majority's.
bool Driver::note_predecessor(const DescribeQuorumResponse& response) {
  if (misdirection(response) != ErrorCode::none) return false;
  const DescribeQuorumResponse::PartitionData& quorum = response.topics[0].partitions[0];
  const auto listed =
      std::ranges::find(quorum.current_voters, self_.id, &DescribeQuorumResponse::ReplicaState::replica_id);
  if (quorum.error_code != ErrorCode::none || listed == quorum.current_voters.end()) return false;
  // The leader works the time out anew for each answer, from two clocks.
  const bool same_epoch = quorum.leader_epoch == predecessor_.epoch;
  const bool fetched =
      std::abs(listed->last_fetch_timestamp - predecessor_.last_fetch_ms) > to_millis(timeouts_.idle_fetch());
  if (same_epoch && fetched) {
    report_seat(
        Severity::warning,
        fmt::format("A live voter has node.id={} too, with directory {}. This node only observes: stop "
                    "one of the two, or give it an id of its own",
                    self_.id, listed->replica_directory_id));
  }
  if (!same_epoch || fetched) predecessor_ = {quorum.leader_epoch, listed->last_fetch_timestamp, loop_.now()};
  predecessor_.gone = loop_.now() - predecessor_.unchanged_since >= timeouts_.leader_patience();
  return true;
}

template <class Request>
void Driver::send_application(Link& link, Request request) {
  send<Request>(
      link, [request = std::move(request)](int16_t) { return request; }, 2 * timeouts_.leader_patience(),
      [this, &link](const Result<typename Request::Response>& response) {
        const bool granted = response && response->error_code == ErrorCode::none;
        // Long enough for the change to arrive in the log.
        link.not_before = loop_.now() + (granted ? timeouts_.backoff : timeouts_.silence);
        if (response && !granted) {
          report_seat(Severity::info,
                      fmt::format("Not a voter yet: the leader answers {}. {}", response->error_code,
                                  response->error_message.value_or("")));
        }
        return granted;
      });
}

void Driver::report_seat(Severity severity, std::string text) {
  if (text == reported_seat_) return;
  severity == Severity::warning ? logger_.warning("{}", text) : logger_.info("{}", text);
  reported_seat_ = std::move(text);
}

}  // namespace skidway::raft
