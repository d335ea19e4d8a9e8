#include "raft/voter_changes.h"

#include <set>

namespace skidway::raft {
namespace {

using protocol::ErrorCode;

Ruling<VoterSet> if_alive(VoterSet voters, const Progress& progress, Instant asked) {
  if (progress.majority_fetched_since(voters, asked)) return voters;
  return std::unexpected(Objection{
      ErrorCode::invalid_request,
      fmt::format(
          "The quorum would stop: it would need {} of its {} voters, and fewer are up. Start those that "
          "are down, or remove them first.",
          voters.majority(), voters.size()),
      true});
}

}  // namespace

Ruling<> check_entry(const Voter& voter, const std::string& listener, int16_t kraft_version) {
  constexpr size_t most_listeners = 32;
  constexpr size_t longest_name = 255;
  std::set<std::string_view> names;
  for (const auto& [name, endpoint] : voter.endpoints) {
    if (names.size() == most_listeners || std::max(name.size(), endpoint.host.size()) > longest_name)
      return object(ErrorCode::invalid_request,
                    "A voter may have {} listeners, with names and hosts of up to {} bytes.", most_listeners,
                    longest_name);
    if (name.empty() || endpoint.host.empty() || endpoint.port == 0 || !names.insert(name).second)
      return object(ErrorCode::invalid_request, "Each listener needs a name of its own, a host and a port.");
  }
  if (!names.contains(listener))
    return object(ErrorCode::invalid_request, "The voter has no listener {}, which the others dial.",
                  listener);
  if (kraft_version < voter.min_kraft_version || kraft_version > voter.max_kraft_version ||
      voter.min_kraft_version < 0) {
    return object(ErrorCode::invalid_request, "Controller {} cannot run kraft.version {}: upgrade it.",
                  voter.key.id, kraft_version);
  }
  return {};
}

Ruling<VoterSet> with_voter(VoterSet voters, const Voter& newcomer, const Progress& progress, Instant asked) {
  const ReplicaKey key = newcomer.key;
  if (const Voter* same = voters.find(key.id)) {
    return object(ErrorCode::duplicate_voter, "Controller {} is a voter already, with directory {}.", key.id,
                  same->key.directory);
  }
  if (progress.observer(key).caught_up < asked) {
    return object(
        ErrorCode::request_timed_out,
        "Controller {} with directory {} has not caught up with the leader. Start it, and try again.", key.id,
        key.directory);
  }
  voters.voters.push_back(newcomer);
  return if_alive(std::move(voters), progress, asked);
}

Ruling<VoterSet> without_voter(VoterSet voters, ReplicaKey leaver, const Progress& progress, Instant asked) {
  if (std::erase_if(voters.voters, [leaver](const Voter& voter) { return voter.key == leaver; }) == 0) {
    return object(ErrorCode::voter_not_found, "Controller {} with directory {} is not a voter.", leaver.id,
                  leaver.directory);
  }
  // Kafka's code for it.
  if (voters.size() == 0)
    return object(ErrorCode::voter_not_found, "Controller {} is the last voter: add another first.",
                  leaver.id);
  return if_alive(std::move(voters), progress, asked);
}

Result<VoterSet> with_directories(VoterSet voters, ReplicaKey leader, const Progress& progress,
                                  Instant since) {
  for (Voter& voter : voters.voters) {
    const Progress::Replica replica = progress.voter(voter.key.id);
    voter.key.directory = voter.key.id == leader.id ? leader.directory : replica.directory;
    if (voter.key.id != leader.id && (replica.fetched < since || replica.directory.is_zero())) {
      return fail(
          Failure::invalid,
          "the directory of controller {} is not known, as it does not follow the leader. Start it, and "
          "try again",
          voter.key.id);
    }
  }
  return voters;
}

}  // namespace skidway::raft
