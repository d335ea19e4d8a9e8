#include "raft/election.h"

#include <utility>

namespace skidway::raft {

NodeId Election::leader() const {
  return promise_.leader == self_.id && !std::holds_alternative<Leader>(state_) ? NodeId() : promise_.leader;
}

void Election::start(VoterSet voters, Moment moment) {
  voters_ = std::move(voters);
  // The vote of an epoch that only the log tells of is unknown, so it counts as given.
  if (moment.log_end.epoch > promise_.epoch) promise_ = {moment.log_end.epoch, NodeId(), self_};
  if (promise_.leader == self_.id && is_voter() && voters_.size() > 1) {
    const Progress nothing_known(self_.id, moment.log_end.offset);
    return enter(Resigned{nothing_known.successors(voters_)}, election_timeout(), moment);
  }
  // A pre-vote disturbs no leader, so there is no reason to wait for a silence first.
  become_prospective(moment);
}

void Election::set_voters(VoterSet voters, Moment moment) {
  voters_ = std::move(voters);
  if (Leader* leader = in<Leader>()) {
    leader->progress.regroup(voters_);
    deadline_ = std::min(*deadline_, moment.now + timeouts_.silence);
  } else if (!in<Follower>()) {
    // The votes that it has gathered were those of other voters.
    become_unattached(moment);
  }
}

void Election::restore_promises(Moment moment) {
  lost_promises_ = false;
  if (in<Unattached>()) become_unattached(moment);
}

void Election::on_deadline(Moment moment) {
  if (excuses_pause(moment)) return;
  if (Leader* leader = in<Leader>()) {
    leader->progress.forget_silent_observers(moment.now);
    const Instant since = moment.now - timeouts_.leader_patience();
    if (leader->since < since && !leader->progress.majority_fetched_since(voters_, since))
      return resign(moment);
    deadline_ = moment.now + timeouts_.silence;
  } else if (in<Prospective>() && in<Prospective>()->a_voter_lacks_pre_vote) {
    become_candidate(moment);
  } else {
    become_prospective(moment);
  }
}

// A deadline that is met late means that this node was paused, which says nothing about the others.
bool Election::excuses_pause(Moment moment) {
  const bool late = deadline_ && moment.now - *deadline_ > timeouts_.idle_fetch();
  pause_excused_ = late && !pause_excused_ && (in<Leader>() || in<Follower>());
  if (pause_excused_) deadline_ = moment.now + timeouts_.silence;
  return pause_excused_;
}

void Election::on_promise_stored(Duration took, Moment moment) {
  if (!deadline_ || in<Leader>() || in<Prospective>()) return;
  *deadline_ = std::max(*deadline_ + took, moment.now) + 2 * took;
}

void Election::observe(LeaderEpoch epoch, NodeId leader, Moment moment) {
  // The last epoch would leave no room for another election.
  if (epoch < promise_.epoch || epoch.value == INT32_MAX) return;
  if (epoch > promise_.epoch) {
    promise_ = {epoch};
    become_unattached(moment);
  }
  if (leader.known() && leader != self_.id && !promise_.leader.known()) {
    lost_promises_ |= std::exchange(in_doubt_, false);
    promise_.leader = leader;
    become_follower(moment);
  }
}

bool Election::on_ballot(const Ballot& ballot, Moment moment) {
  observe(ballot.epoch, NodeId(), moment);
  if (ballot.log_end > LogEnd() && std::exchange(in_doubt_, false)) {
    lost_promises_ = true;
    become_unattached(moment);
  }
  if (ballot.epoch != promise_.epoch || lost_promises_ || ballot.log_end < moment.log_end) return false;
  if (ballot.pre_vote) return grants_pre_vote(ballot, moment);
  if (promise_.vote.id.known()) {
    const Uuid directory = promise_.vote.directory;
    return promise_.vote.id == ballot.candidate.id &&
           (directory.is_zero() || directory == ballot.candidate.directory);
  }
  if (promise_.leader.known()) return false;
  promise_.vote = ballot.candidate;
  in_doubt_ = false;
  become_unattached(moment);
  return true;
}

bool Election::grants_pre_vote(const Ballot& ballot, Moment moment) {
  if (in<Leader>()) return false;
  if (const Follower* follower = in<Follower>()) {
    return !follower->heard || moment.now - *follower->heard > timeouts_.silence * 2 / 3;
  }
  if (const Prospective* own = in<Prospective>()) {
    // Voters that notice a dead leader at the same moment would split the vote. So the lower id goes first,
    // but only briefly, since it may be unable to win.
    const bool goes_first = ballot.log_end == moment.log_end && self_.id < ballot.candidate.id &&
                            moment.now - own->since < timeouts_.election / 3;
    if (goes_first) return false;
    become_unattached(moment);
  }
  return true;
}

void Election::on_vote(NodeId voter, bool granted, Moment moment) {
  if (voters_.find(voter) == nullptr) return;
  if (Prospective* prospective = in<Prospective>()) {
    // A refusal is not kept: the voter is asked again, as it may soon miss the leader too.
    if (granted) prospective->granted.insert(voter);
  } else if (Candidate* candidate = in<Candidate>()) {
    (granted ? candidate->granted : candidate->refused).insert(voter);
  }
  count_votes(moment);
}

void Election::on_pre_vote_unsupported() {
  if (Prospective* prospective = in<Prospective>()) prospective->a_voter_lacks_pre_vote = true;
}

void Election::count_votes(Moment moment) {
  if (in<Prospective>() && in<Prospective>()->granted.size() >= voters_.majority()) {
    become_candidate(moment);
  } else if (in<Candidate>() && in<Candidate>()->granted.size() >= voters_.majority()) {
    promise_.leader = self_.id;
    Leader leader{in<Candidate>()->granted, Progress(self_.id, moment.log_end.offset),
                  moment.now + 2 * (moment.now - in<Candidate>()->since)};
    vain_candidacies_ = 0;
    enter(std::move(leader), voters_.size() > 1 ? timeouts_.silence : 1min, moment);
  }
}

void Election::on_leader_heard(Moment moment) {
  if (!leader().known() || in<Leader>()) return;
  if (!in<Follower>()) become_follower(moment);
  in<Follower>()->heard = moment.now;
  vain_candidacies_ = 0;
  deadline_ = moment.now + silence_timeout();
  pause_excused_ = false;
}

void Election::on_leader_gone(size_t rank, Moment moment) {
  if (!in<Follower>()) return;
  if (rank == 0) return become_prospective(moment);
  enter(Unattached{}, std::min<Duration>(timeouts_.backoff * rank, timeouts_.election), moment);
}

void Election::resign(Moment moment) {
  if (const Leader* leader = in<Leader>()) {
    enter(Resigned{leader->progress.successors(voters_)}, election_timeout(), moment);
  }
}

void Election::retire(Moment moment) {
  retired_ = true;
  resign(moment);
  if (in<Prospective>() || in<Candidate>()) become_unattached(moment);
}

void Election::enter(State state, std::optional<Duration> timeout, Moment moment) {
  state_ = std::move(state);
  deadline_ = timeout ? std::optional(moment.now + *timeout) : std::nullopt;
  ++round_;
}

void Election::become_unattached(Moment moment) {
  enter(Unattached{}, may_stand() ? std::optional(election_timeout()) : std::nullopt, moment);
}

void Election::become_follower(Moment moment) { enter(Follower{}, silence_timeout(), moment); }

void Election::become_prospective(Moment moment) {
  if (!may_stand() || promise_.epoch.value >= INT32_MAX - 1) return become_unattached(moment);
  enter(Prospective{moment.now, own_vote()}, election_timeout(), moment);
  count_votes(moment);
}

void Election::become_candidate(Moment moment) {
  promise_ = {promise_.epoch + 1, NodeId(), self_};
  in_doubt_ = false;
  // One split vote is chance. More mean that the voters need longer than they are given.
  vain_candidacies_ = std::min(vain_candidacies_ + 1, 7);
  enter(Candidate{own_vote(), moment.now}, election_timeout() * (1 << std::max(vain_candidacies_ - 2, 0)),
        moment);
  count_votes(moment);
}

}  // namespace skidway::raft
