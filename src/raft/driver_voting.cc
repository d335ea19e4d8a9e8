// Vote, BeginQuorumEpoch and EndQuorumEpoch, sent and answered.
#include "protocol/messages/begin_quorum_epoch_request.h"
#include "protocol/messages/end_quorum_epoch_request.h"
#include "protocol/messages/vote_request.h"
#include "raft/driver.h"

namespace skidway::raft {
namespace {

using protocol::BeginQuorumEpochRequest;
using protocol::BeginQuorumEpochResponse;
using protocol::EndQuorumEpochRequest;
using protocol::EndQuorumEpochResponse;
using protocol::VoteRequest;
using protocol::VoteResponse;

constexpr int16_t first_version_with_pre_vote = 2;

template <class Message>
typename Message::PartitionData& add_partition(Message& message) {
  auto& topic = message.topics.emplace_back();
  topic.topic_name = metadata_topic;
  return topic.partitions.emplace_back();
}

template <class Request>
Request announcement(const std::string& cluster_id, NodeId leader, LeaderEpoch epoch,
                     const std::vector<NamedEndpoint>& endpoints) {
  Request request;
  request.cluster_id = cluster_id;
  auto& partition = add_partition(request);
  partition.leader_id = leader;
  partition.leader_epoch = epoch;
  for (const auto& [listener, endpoint] : endpoints) {
    request.leader_endpoints.push_back({listener, endpoint.host, endpoint.port});
  }
  return request;
}

}  // namespace

template <class Response>
Response Driver::voting_response(ErrorCode error) const {
  Response response;
  auto& partition = add_partition(response);
  partition.error_code = error;
  partition.leader_id = election_.leader();
  partition.leader_epoch = election_.epoch();
  add_leader_endpoint(response);
  return response;
}

// Null unless the response is about this log and has no error.
template <class Response>
const typename Response::PartitionData* Driver::take_in(const Link& link, const Result<Response>& response) {
  if (!response || !same_cluster(link, response->error_code)) return nullptr;
  if (misdirection(*response) != ErrorCode::none) return nullptr;
  const auto& partition = response->topics[0].partitions[0];
  learn(partition.leader_epoch, partition.leader_id, response->node_endpoints);
  return partition.error_code == ErrorCode::none ? &partition : nullptr;
}

Driver::ErrorCode Driver::check_voting_request(LeaderEpoch epoch, NodeId sender, ReplicaKey addressee) const {
  if (epoch < election_.epoch()) return ErrorCode::fenced_leader_epoch;
  if (!sender.known() || sender == self_.id) return ErrorCode::invalid_request;
  const bool for_another = (addressee.id.known() && addressee.id != self_.id) ||
                           (!addressee.directory.is_zero() && addressee.directory != self_.directory);
  return for_another ? ErrorCode::invalid_voter_key : ErrorCode::none;
}

void Driver::handle(VoteRequest request, int16_t /*version*/, Reply<VoteResponse> reply) {
  if (const ErrorCode error = misdirection(request); error != ErrorCode::none)
    return reply({.error_code = error});
  const VoteRequest::PartitionData& asked = request.topics[0].partitions[0];
  const Ballot ballot{{asked.replica_id, asked.replica_directory_id},
                      asked.replica_epoch,
                      {asked.last_offset_epoch, asked.last_offset},
                      asked.pre_vote};
  ErrorCode error =
      check_voting_request(ballot.epoch, asked.replica_id, {request.voter_id, asked.voter_directory_id});
  const bool possible =
      asked.last_offset.known() && asked.last_offset_epoch.known() &&
      (asked.pre_vote ? asked.last_offset_epoch <= ballot.epoch : asked.last_offset_epoch < ballot.epoch);
  if (error == ErrorCode::none && !possible) error = ErrorCode::invalid_request;
  const bool granted = error == ErrorCode::none && election_.on_ballot(ballot, moment());

  // A voter that could not be reached is evidently back.
  const auto link = voting_links_.find(endpoint_of(asked.replica_id).value_or(Endpoint()));
  if (link != voting_links_.end() && link->second.client.versions() == nullptr) link->second.not_before = {};

  VoteResponse response = voting_response<VoteResponse>(error);
  response.topics[0].partitions[0].vote_granted = granted;
  reply_when_promised(std::move(reply), std::move(response));
}

void Driver::handle(BeginQuorumEpochRequest request, int16_t /*version*/,
                    Reply<BeginQuorumEpochResponse> reply) {
  if (const ErrorCode error = misdirection(request); error != ErrorCode::none)
    return reply({.error_code = error});
  const BeginQuorumEpochRequest::PartitionData& told = request.topics[0].partitions[0];
  const ErrorCode error =
      check_voting_request(told.leader_epoch, told.leader_id, {request.voter_id, told.voter_directory_id});
  if (error == ErrorCode::none) learn(told.leader_epoch, told.leader_id, request.leader_endpoints);
  reply_when_promised(std::move(reply), voting_response<BeginQuorumEpochResponse>(error));
}

void Driver::handle(EndQuorumEpochRequest request, int16_t /*version*/, Reply<EndQuorumEpochResponse> reply) {
  if (const ErrorCode error = misdirection(request); error != ErrorCode::none)
    return reply({.error_code = error});
  EndQuorumEpochRequest::PartitionData& told = request.topics[0].partitions[0];
  const ErrorCode error = check_voting_request(told.leader_epoch, told.leader_id, {});
  if (error == ErrorCode::none) {
    learn(told.leader_epoch, told.leader_id, request.leader_endpoints);
    std::vector<NodeId>& successors = told.preferred_successors;
    for (const auto& candidate : told.preferred_candidates) successors.push_back(candidate.candidate_id);
    election_.on_leader_gone(std::ranges::find(successors, self_.id) - successors.begin(), moment());
  }
  reply_when_promised(std::move(reply), voting_response<EndQuorumEpochResponse>(error));
}

void Driver::canvass() {
  if (Leader* leader = election_.in<Leader>()) return announce_epoch(*leader);
  if (const Resigned* resigned = election_.in<Resigned>()) return announce_resignation(*resigned);
  const Prospective* prospective = election_.in<Prospective>();
  const Candidate* candidate = election_.in<Candidate>();
  if (prospective == nullptr && candidate == nullptr) return;
  for (const Voter& voter : voters().voters) {
    const NodeId id = voter.key.id;
    const bool answered = prospective != nullptr
                              ? prospective->granted.contains(id)
                              : candidate->granted.contains(id) || candidate->refused.contains(id);
    const std::optional<Endpoint> endpoint = endpoint_of(id);
    if (answered || !endpoint) continue;
    if (Link* link = ready(voting_links_, *endpoint)) send_ballot(*link, voter.key, prospective != nullptr);
  }
}

void Driver::send_ballot(Link& link, ReplicaKey voter, bool pre_vote) {
  VoteRequest request;
  request.cluster_id = cluster_id_;
  request.voter_id = voter.id;
  const LogEnd end = log_->end();
  add_partition(request) = {0,         election_.epoch(), self_.id, self_.directory, voter.directory,
                            end.epoch, end.offset,        pre_vote};
  const auto build = [request, pre_vote](int16_t version) {
    VoteRequest sent = request;
    // Such a voter would take it for a real ballot. One of epoch 0 it refuses, naming its leader.
    if (pre_vote && version < first_version_with_pre_vote)
      sent.topics[0].partitions[0].replica_epoch = LeaderEpoch(0);
    return sent;
  };
  send<VoteRequest>(
      link, build, 0s,
      [this, &link, voter, pre_vote, round = election_.round()](const Result<VoteResponse>& response) {
        const VoteResponse::PartitionData* answer = take_in(link, response);
        if (round != election_.round()) return response.has_value();
        if (response && link.client.version_of<VoteRequest>() < first_version_with_pre_vote && pre_vote) {
          election_.on_pre_vote_unsupported();
          return false;
        }
        if (answer == nullptr) return false;
        election_.on_vote(voter.id, answer->vote_granted, moment());
        return answer->vote_granted;
      });
}

// To every voter at first, and again to any that stops fetching.
void Driver::announce_epoch(Leader& leader) {
  for (const Voter& voter : voters().voters) {
    const std::optional<Instant> fetched = leader.progress.voter(voter.key.id).fetched;
    if (voter.key.id == self_.id || fetched > loop_.now() - timeouts_.silence) continue;
    const std::optional<Endpoint> endpoint = endpoint_of(voter.key.id);
    Link* link = endpoint ? ready(voting_links_, *endpoint) : nullptr;
    if (link == nullptr) continue;
    auto request =
        announcement<BeginQuorumEpochRequest>(cluster_id_, self_.id, election_.epoch(), own_endpoints_);
    request.voter_id = voter.key.id;
    request.topics[0].partitions[0].voter_directory_id = voter.key.directory;
    link->not_before = loop_.now() + timeouts_.silence;
    send<BeginQuorumEpochRequest>(
        *link, [request](int16_t) { return request; }, 0s,
        [this, link](const Result<BeginQuorumEpochResponse>& response) {
          return take_in(*link, response) != nullptr;
        });
  }
}

// Once to each: a voter that misses it finds out from its next fetch.
void Driver::announce_resignation(const Resigned& resigned) {
  auto request =
      announcement<EndQuorumEpochRequest>(cluster_id_, self_.id, election_.epoch(), own_endpoints_);
  for (const ReplicaKey successor : resigned.successors) {
    request.topics[0].partitions[0].preferred_successors.push_back(successor.id);
    request.topics[0].partitions[0].preferred_candidates.push_back({successor.id, successor.directory});
  }
  for (const ReplicaKey successor : resigned.successors) {
    const std::optional<Endpoint> endpoint = endpoint_of(successor.id);
    Link* link =
        endpoint && !told_of_resignation_.contains(successor.id) ? ready(voting_links_, *endpoint) : nullptr;
    if (link == nullptr) continue;
    send<EndQuorumEpochRequest>(
        *link, [request](int16_t) { return request; }, 0s,
        [this, link, id = successor.id](const Result<EndQuorumEpochResponse>& response) {
          told_of_resignation_.insert(id);
          return take_in(*link, response) != nullptr;
        });
  }
}

}  // namespace skidway::raft
