// Who leads the quorum: a state machine without I/O. Messages and time go in; its driver reads the state,
// writes the promise to disk before any message shows it, and sends what the state calls for.
//
//                 silence, or the leader is gone              a majority would vote
//   Follower  ----------------------------------> Prospective ---------------------> Candidate (epoch + 1)
//      ^                                           ^   |  ^                            |  |
//      | a leader is named                 timeout |   |  +--------- timeout ----------+  | a majority voted
//      | or heard                                  |   | yields to a better rival         v
//   (any state)                                    |   v                                Leader
//      | a higher epoch with no leader          Unattached           no majority fetches, |
//      +------------------------------------------>    a stop, a restart, its own removal v
//                                                 Prospective <------- timeout ------- Resigned
//
// An observer only moves between Follower and Unattached. A voter that is being removed may still stand and
// lead, without counting itself: it may be the only one that holds the record of its removal.
#pragma once

#include <optional>
#include <set>
#include <variant>

#include "base/time.h"
#include "raft/progress.h"
#include "raft/voters.h"
#include "runtime/random.h"

namespace skidway::raft {

// Where a log or a snapshot ends. The greater is the more complete.
struct LogEnd {
  LeaderEpoch epoch{0};
  Offset offset{0};

  auto operator<=>(const LogEnd&) const = default;
};

// What a node must still know after a crash.
struct Promise {
  LeaderEpoch epoch{0};
  NodeId leader;
  ReplicaKey vote;

  bool operator==(const Promise&) const = default;
};

struct Ballot {
  ReplicaKey candidate;
  LeaderEpoch epoch;  // A pre-vote carries the epoch that its sender is in, not the next.
  LogEnd log_end;
  bool pre_vote = false;
};

struct Timeouts {
  Duration silence;
  Duration election;
  Duration backoff;

  // The longest that a fetch waits for news. Its empty answer is the heartbeat.
  Duration idle_fetch() const { return std::min<Duration>(silence / 3, 500ms); }
  // A lingering leader does little harm, while a follower's slow sync should not depose one.
  Duration leader_patience() const { return silence * 3 / 2 + 750ms; }
};

// It trusts no leader, though the promise may name one.
struct Unattached {};
struct Follower {
  std::optional<Instant> heard;
};
struct Prospective {
  Instant since;
  std::set<NodeId> granted;
  bool a_voter_lacks_pre_vote = false;
};
struct Candidate {
  std::set<NodeId> granted;
  Instant since;
  std::set<NodeId> refused;
};
struct Leader {
  std::set<NodeId> granted;
  Progress progress;
  // From when the voters can be expected to fetch.
  Instant since;
};
struct Resigned {
  std::vector<ReplicaKey> successors;
};

class Election {
 public:
  using State = std::variant<Unattached, Follower, Prospective, Candidate, Leader, Resigned>;

  // What every input needs to know of the world.
  struct Moment {
    Instant now;
    LogEnd log_end;
  };

  // A node that has `lost_promises` neither votes nor stands until `restore_promises`.
  Election(ReplicaKey self, Promise promise, bool lost_promises, Timeouts timeouts, runtime::Random& random)
      : self_(self), promise_(promise), lost_promises_(lost_promises), timeouts_(timeouts), random_(random) {}

  const State& state() const { return state_; }
  template <class S>
  S* in() {
    return std::get_if<S>(&state_);
  }
  const Promise& promise() const { return promise_; }
  LeaderEpoch epoch() const { return promise_.epoch; }
  // The leader of this epoch, as far as it may still lead.
  NodeId leader() const;
  // Rises at every transition, so that an answer to an earlier round can be told.
  uint64_t round() const { return round_; }
  // When to call `on_deadline`.
  std::optional<Instant> deadline() const { return deadline_; }
  const VoterSet& voters() const { return voters_; }
  bool is_voter() const { return !lost_promises_ && voters_.contains(self_); }
  bool lost_promises() const { return lost_promises_; }

  void start(VoterSet voters, Moment moment);
  void set_voters(VoterSet voters, Moment moment);
  // Whether the newest voters are the first without this node, and are not known to be committed.
  void set_departing(bool departing) { departing_ = departing; }
  // For a node that may be new or may have been wiped. It has lost its promises if it hears of a leader, or
  // of a log with records, before it has voted.
  void doubt_promises() { in_doubt_ = true; }
  // Only once it has caught up with a leader.
  void restore_promises(Moment moment);
  void on_deadline(Moment moment);

  // The promise has reached the disk. The others need about as long for theirs before they can answer.
  void on_promise_stored(Duration took, Moment moment);
  // Any message that tells of an epoch, and perhaps of its leader.
  void observe(LeaderEpoch epoch, NodeId leader, Moment moment);
  // Returns whether the vote is granted.
  bool on_ballot(const Ballot& ballot, Moment moment);
  // For a ballot of the current round.
  void on_vote(NodeId voter, bool granted, Moment moment);
  void on_pre_vote_unsupported();
  // The leader of this epoch has answered a fetch.
  void on_leader_heard(Moment moment);
  // It has died or resigned. `rank` is how many voters it would rather see succeed it.
  void on_leader_gone(size_t rank, Moment moment);

  void resign(Moment moment);
  // Resigns, and never stands again.
  void retire(Moment moment);

 private:
  bool may_stand() const { return (is_voter() || (departing_ && !lost_promises_)) && !retired_; }
  std::set<NodeId> own_vote() const { return is_voter() ? std::set{self_.id} : std::set<NodeId>(); }
  void enter(State state, std::optional<Duration> timeout, Moment moment);
  void become_unattached(Moment moment);
  void become_follower(Moment moment);
  void become_prospective(Moment moment);
  void become_candidate(Moment moment);
  void count_votes(Moment moment);
  bool grants_pre_vote(const Ballot& ballot, Moment moment);
  bool excuses_pause(Moment moment);
  Duration election_timeout() { return random_.between(timeouts_.election, 2 * timeouts_.election); }
  Duration silence_timeout() { return random_.between(timeouts_.silence, timeouts_.silence * 5 / 3); }

  ReplicaKey self_;
  Promise promise_;
  bool lost_promises_;
  Timeouts timeouts_;
  runtime::Random& random_;
  VoterSet voters_;
  State state_;
  uint64_t round_ = 0;
  std::optional<Instant> deadline_;
  int vain_candidacies_ = 0;
  bool pause_excused_ = false;
  bool retired_ = false;
  bool departing_ = false;
  bool in_doubt_ = false;
};

}  // namespace skidway::raft
