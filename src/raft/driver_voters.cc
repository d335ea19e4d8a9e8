// The leader's side of changing the voters: requests wait for their turn, are appended, and are answered.
#include "protocol/messages/add_raft_voter_request.h"
#include "protocol/messages/api_versions_request.h"
#include "protocol/messages/remove_raft_voter_request.h"
#include "protocol/messages/update_raft_voter_request.h"
#include "protocol/messages/vote_request.h"
#include "raft/driver.h"

namespace skidway::raft {
namespace {

using protocol::AddRaftVoterRequest;
using protocol::AddRaftVoterResponse;
using protocol::ApiVersionsResponse;
using protocol::ErrorCode;
using protocol::RemoveRaftVoterRequest;
using protocol::RemoveRaftVoterResponse;
using protocol::UpdateRaftVoterRequest;
using protocol::UpdateRaftVoterResponse;

constexpr size_t most_waiting_changes = 16;
constexpr size_t most_introductions = 100;

template <class Request>
Voter voter_of(const Request& request) {
  Voter voter{{request.voter_id, request.voter_directory_id}};
  if constexpr (requires { request.listeners; }) {
    for (const auto& listener : request.listeners)
      voter.endpoints.push_back({listener.name, {listener.host, listener.port}});
  }
  return voter;
}

template <class Response>
runtime::Callback<Ruling<>> answering(Quorum::Reply<Response> reply) {
  return [reply = std::move(reply)](const Ruling<>& ruling) mutable {
    Response response;
    response.error_message.reset();
    if (!ruling) {
      response.error_code = ruling.error().code;
      response.error_message = ruling.error().message;
    }
    reply(std::move(response));
  };
}

// Fills in the newcomer's range of kraft.version.
Ruling<> judge_newcomer(Voter& newcomer, const Endpoint& address, const Result<ApiVersionsResponse>& answer) {
  if (!answer) {
    return object(
        ErrorCode::request_timed_out,
        "The leader cannot reach controller {} ({}). Start it, or correct its advertised.listeners.",
        newcomer.key.id, answer.error().message);
  }
  const auto votes = [](const auto& api) {
    return api.api_key == std::to_underlying(protocol::VoteRequest::api_key);
  };
  if (answer->error_code != ErrorCode::none || std::ranges::none_of(answer->api_keys, votes)) {
    return object(ErrorCode::invalid_request, "What answers at {} is not controller {} of this cluster.",
                  address, newcomer.key.id);
  }
  newcomer.max_kraft_version = 0;
  for (const auto& [name, lowest, highest] : answer->supported_features) {
    if (name == "kraft.version")
      std::tie(newcomer.min_kraft_version, newcomer.max_kraft_version) = std::pair(lowest, highest);
  }
  return {};
}

std::unexpected<Objection> not_leading() {
  return object(ErrorCode::not_leader_or_follower, "This node does not lead the quorum.");
}

}  // namespace

template <class Request>
Ruling<> Driver::check_voter_request(const Request& request) {
  if (request.cluster_id && *request.cluster_id != cluster_id_)
    return object(ErrorCode::inconsistent_cluster_id, "This is cluster {}.", cluster_id_);
  if (!request.voter_id.known() || request.voter_directory_id.is_zero())
    return object(ErrorCode::invalid_request, "A voter needs an id and a directory id.");
  return {};
}

void Driver::handle(AddRaftVoterRequest request, int16_t /*version*/, Reply<AddRaftVoterResponse> reply) {
  VoterChange change{voter_of(request), true, request.ack_when_committed,
                     loop_.now() + Millis(request.timeout_ms), answering(std::move(reply))};
  Ruling<> fit = check_voter_request(request);
  if (fit) fit = check_entry(change.voter, settings_.controller_listener_names.front(), kraft_version());
  fit ? queue(std::move(change)) : change.done(fit);
}

void Driver::handle(RemoveRaftVoterRequest request, int16_t /*version*/,
                    Reply<RemoveRaftVoterResponse> reply) {
  VoterChange change{voter_of(request), false, true, Instant::max(), answering(std::move(reply))};
  const Ruling<> fit = check_voter_request(request);
  fit ? queue(std::move(change)) : change.done(fit);
}

void Driver::queue(VoterChange change) {
  if (election_.in<Leader>() == nullptr) return change.done(not_leading());
  if (kraft_version() == 0) {
    return change.done(
        object(ErrorCode::unsupported_version,
               "The voters are fixed while kraft.version is 0: run `skidway cluster make-dynamic`."));
  }
  if (voter_changes_.size() >= most_waiting_changes)
    return change.done(object(ErrorCode::request_timed_out, "Too many changes of the voters are waiting."));
  change.epoch = election_.epoch();
  change.received = loop_.now();
  // Other requests wait behind it on its connection.
  change.deadline = std::min(change.deadline, loop_.now() + 2 * timeouts_.leader_patience());
  VoterChange& queued = voter_changes_.emplace_back(std::move(change));
  if (queued.adds) probe(queued);
  changed();
}

// That a node can fetch does not show that the others could ask for its vote.
void Driver::probe(VoterChange& change) {
  const Endpoint& address = dialled_of(change.voter.endpoints);
  change.reached = object(ErrorCode::request_timed_out, "Controller {} does not answer at {}.",
                          change.voter.key.id, address);
  change.probe = std::make_unique<rpc::Client>(loop_, address, fmt::format("raft-client-{}", self_.id));
  change.probe->send(protocol::ApiVersionsRequest{"skidway", "1", cluster_id_, change.voter.key.id},
                     change.deadline - loop_.now(),
                     [this, &change](const Result<ApiVersionsResponse>& answer) {
                       change.reached = judge_newcomer(change.voter, change.probe->endpoint(), answer);
                       changed();
                     });
}

void Driver::advance_voter_changes() {
  for (auto change = voter_changes_.begin(); change != voter_changes_.end();) {
    std::optional<Ruling<>> outcome = advance(*change);
    if (!outcome) {
      ++change;
      continue;
    }
    held_replies_.emplace_back([done = std::move(change->done), outcome = std::move(*outcome)]() mutable {
      done(std::move(outcome));
    });
    change = voter_changes_.erase(change);
  }
  if (!leads(led_epoch_) || voters().contains(self_) || !check_turn()) return;
  logger_.info("This node is no longer a voter, so it hands the lead over");
  resign(led_epoch_);
}

std::optional<Ruling<>> Driver::advance(VoterChange& change) {
  if (!running_ || !leads(change.epoch)) return not_leading();
  if (!change.end_offset.known()) {
    const Ruling<VoterSet> planned = plan(change);
    if (!planned && planned.error().passing && loop_.now() < change.deadline) {
      wake_at(change.deadline);
      return std::nullopt;
    }
    if (!planned) return std::unexpected(planned.error());
    if (Ruling<> appended = append_voters(voters_batch(*planned, loop_.wall_time_ms())); !appended)
      return appended;
    change.end_offset = end_offset();
    if (settings_.alone && change.adds) {
      logger_.warning(
          "This node has no quorum settings, so if it loses its disk it will form a new cluster: list "
          "the controllers in its controller.quorum.bootstrap.servers");
    }
    logger_.info("{} voter {} with directory {}", change.adds ? "Adding" : "Removing", change.voter.key.id,
                 change.voter.key.directory);
  }
  if (change.awaits_commit && log_->committed() < change.end_offset) return std::nullopt;
  return Ruling<>();
}

// The high watermark is unknown until this epoch has committed a record, which settles the changes of others.
Ruling<> Driver::check_turn() {
  const bool is_announced = told_ == Leadership{self_.id, led_epoch_};
  if (is_announced && leaders_high_watermark() >= log_->membership_offset()) return {};
  return object(ErrorCode::request_timed_out,
                "The last change of the voters is not committed yet. Try again.");
}

Ruling<VoterSet> Driver::plan(const VoterChange& change) {
  SKIDWAY_TRY(check_turn());
  // A leader that has removed itself resigns before anything else changes.
  if (!voters().contains(self_)) return not_leading();
  const Progress& progress = election_.in<Leader>()->progress;
  if (!change.adds) return without_voter(voters(), change.voter.key, progress, change.received);
  if (voters().find(change.voter.key.id) == nullptr) SKIDWAY_TRY(change.reached);
  SKIDWAY_TRY(check_entry(change.voter, settings_.controller_listener_names.front(), kraft_version()));
  return with_voter(voters(), change.voter, progress, change.received);
}

Ruling<> Driver::append_voters(const Bytes& batch) {
  const Result<Offset> appended = log_->append_as_leader(batch, led_epoch_);
  if (!check(appended)) return object(ErrorCode::unknown_server_error, "{}", appended.error().message);
  refresh_voters();
  changed();
  return {};
}

Result<> Driver::make_dynamic(LeaderEpoch epoch, bool validate_only) {
  if (kraft_version() > 0) return {};
  if (!running_ || !leads(epoch) || !check_turn())
    return fail(Failure::refused, "node {} does not lead in epoch {}", self_.id, epoch);
  VoterSet set = SKIDWAY_TRY(with_directories(voters(), self_, election_.in<Leader>()->progress,
                                              loop_.now() - timeouts_.leader_patience()));
  if (validate_only) return {};
  const Ruling<> appended = append_voters(membership_batch({1, std::move(set)}, loop_.wall_time_ms()));
  if (!appended) return fail(Failure::refused, "{}", appended.error().message);
  logger_.info("Raising kraft.version to 1: the voters are in the log from now on");
  return {};
}

void Driver::handle(UpdateRaftVoterRequest request, int16_t /*version*/,
                    Reply<UpdateRaftVoterResponse> reply) {
  UpdateRaftVoterResponse response;
  if (const Ruling<> taken = take_introduction(request); !taken) response.error_code = taken.error().code;
  const Endpoint endpoint = endpoint_of(election_.leader()).value_or(Endpoint());
  response.current_leader = {election_.leader(), election_.epoch(), endpoint.host, endpoint.port};
  reply_when_promised(std::move(reply), std::move(response));
}

// Any controller notes what it is told: a voter that has moved may be needed to elect the leader that could
// record its address.
Ruling<> Driver::take_introduction(const UpdateRaftVoterRequest& request) {
  SKIDWAY_TRY(check_voter_request(request));
  Voter voter = voter_of(request);
  voter.min_kraft_version = request.kraft_version_feature.min_supported_version;
  voter.max_kraft_version = request.kraft_version_feature.max_supported_version;
  SKIDWAY_TRY(check_entry(voter, settings_.controller_listener_names.front(), kraft_version()));
  const bool has_room = introductions_.size() < most_introductions || voters().contains(voter.key);
  if (has_room && voter.key.id != self_.id) introductions_[voter.key.id] = {voter, loop_.now()};
  if (const ErrorCode error = why_not_leading(request.current_leader_epoch); error != ErrorCode::none)
    return object(error, "This node does not lead in that epoch.");
  return update_voter(voter);
}

// A voter's addresses and supported versions may change; who votes does not.
Ruling<> Driver::update_voter(const Voter& updated) {
  if (!voters().contains(updated.key)) return object(ErrorCode::voter_not_found, "It is not a voter.");
  const Voter listed = *voters().find(updated.key.id);
  if (kraft_version() == 0 || updated == listed) return {};
  SKIDWAY_TRY(check_turn());
  VoterSet set = voters();
  std::ranges::replace(set.voters, listed, updated);
  logger_.info("Recording that voter {} is at {}", updated.key.id, dialled_of(updated.endpoints));
  return append_voters(voters_batch(set, loop_.wall_time_ms()));
}

}  // namespace skidway::raft
