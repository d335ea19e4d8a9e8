#include "raft/progress.h"

#include <functional>

namespace skidway::raft {

void Progress::on_fetch(const VoterSet& voters, ReplicaKey replica, Offset end_offset, Offset leader_end,
                        Instant now) {
  const bool votes = voters.contains(replica);
  if (!replica.id.known() || (votes && replica.id == leader_)) return;
  if (!votes && observers_.size() >= max_observers && !observers_.contains(replica)) return;
  Replica& known = votes ? voters_[replica.id] : observers_[replica];
  if (end_offset.known()) {
    if (end_offset >= leader_end) {
      known.caught_up = now;
    } else if (known.leader_end_when_fetched.known() && end_offset >= known.leader_end_when_fetched) {
      known.caught_up = known.fetched;
    }
    known.end_offset = end_offset;
  }
  known.fetched = now;
  known.directory = replica.directory;
  known.leader_end_when_fetched = leader_end;
}

void Progress::forget_silent_observers(Instant now) {
  std::erase_if(observers_, [now](const auto& entry) { return entry.second.fetched < now - 5min; });
}

void Progress::regroup(const VoterSet& voters) {
  std::erase_if(voters_,
                [&](const auto& entry) { return !voters.contains({entry.first, entry.second.directory}); });
  for (const Voter& one : voters.voters) {
    if (const auto promoted = observers_.extract(one.key)) voters_[one.key.id] = promoted.mapped();
  }
}

Offset Progress::majority_offset(const VoterSet& voters, Offset leader_synced) const {
  std::vector<Offset> ends;
  for (const Voter& one : voters.voters) {
    ends.push_back(one.key.id == leader_ ? leader_synced : voter(one.key.id).end_offset);
  }
  std::ranges::sort(ends, std::greater());
  const Offset held = ends.at(voters.majority() - 1);
  return held > epoch_start_ ? held : Offset();
}

bool Progress::majority_fetched_since(const VoterSet& voters, Instant since) const {
  const size_t count = std::ranges::count_if(voters.voters, [&](const Voter& one) {
    return one.key.id == leader_ || voter(one.key.id).fetched >= since || observer(one.key).fetched >= since;
  });
  return count >= voters.majority();
}

std::vector<ReplicaKey> Progress::successors(const VoterSet& voters) const {
  std::vector<ReplicaKey> others;
  for (const Voter& one : voters.voters) {
    if (one.key.id != leader_) others.push_back(one.key);
  }
  std::ranges::sort(others, {},
                    [this](ReplicaKey key) { return std::pair(-voter(key.id).end_offset.value, key.id); });
  return others;
}

Progress::Replica Progress::voter(NodeId id) const {
  const auto found = voters_.find(id);
  return found == voters_.end() ? Replica() : found->second;
}

Progress::Replica Progress::observer(ReplicaKey key) const {
  const auto found = observers_.find(key);
  return found == observers_.end() ? Replica() : found->second;
}

}  // namespace skidway::raft
