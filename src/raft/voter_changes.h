// The rules by which a leader changes the voters (KIP-853), without I/O.
//
// Two sets that differ by one voter have no two majorities without a common member. So a change is safe once
// the one before it is committed, by the same leader or under a record of the present one. Beyond that, a
// change is refused unless a majority of the new voters has shown life since it was asked for.
#pragma once

#include <string>

#include "base/result.h"
#include "protocol/error_code.h"
#include "raft/progress.h"

namespace skidway::raft {

struct Objection {
  protocol::ErrorCode code = protocol::ErrorCode::none;
  std::string message;
  // It may go away by itself.
  bool passing = false;
};

template <class T = void>
using Ruling = Result<T, Objection>;

template <class... Args>
std::unexpected<Objection> object(protocol::ErrorCode code, fmt::format_string<Args...> message,
                                  Args&&... args) {
  return std::unexpected(Objection{code, fmt::format(message, std::forward<Args>(args)...),
                                   code == protocol::ErrorCode::request_timed_out});
}

// Whether others could dial the voter at `listener`, and it can run `kraft_version`.
Ruling<> check_entry(const Voter& voter, const std::string& listener, int16_t kraft_version);

Ruling<VoterSet> with_voter(VoterSet voters, const Voter& newcomer, const Progress& progress, Instant asked);
Ruling<VoterSet> without_voter(VoterSet voters, ReplicaKey leaver, const Progress& progress, Instant asked);
// A static set, in which each voter has the directory that it has fetched with since `since`.
Result<VoterSet> with_directories(VoterSet voters, ReplicaKey leader, const Progress& progress,
                                  Instant since);

}  // namespace skidway::raft
