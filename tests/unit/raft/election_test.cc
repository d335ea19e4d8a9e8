#include "raft/election.h"

#include <gtest/gtest.h>

namespace skidway::raft {
namespace {

constexpr Timeouts timeouts{300ms, 150ms, 20ms};

ReplicaKey key(int id) { return {NodeId(id), {1, static_cast<uint64_t>(id)}}; }
LogEnd end(int epoch, int offset) { return {LeaderEpoch(epoch), Offset(offset)}; }

VoterSet voters(int count) {
  VoterSet set;
  for (int id = 1; id <= count; ++id) set.voters.push_back({key(id)});
  return set;
}

// Node 2, in epoch 5, with a log that ends at offset 10 of epoch 4.
struct Scenario {
  explicit Scenario(int voter_count = 3, NodeId leader = {}, bool lost_promises = false)
      : election(key(2), {LeaderEpoch(5), leader}, lost_promises, timeouts, random) {
    election.start(voters(voter_count), moment);
  }

  bool asked(int candidate, int epoch, LogEnd log_end, bool pre_vote = false) {
    return election.on_ballot({key(candidate), LeaderEpoch(epoch), log_end, pre_vote}, moment);
  }
  void follow(int leader) {
    election.observe(election.epoch(), NodeId(leader), moment);
    election.on_leader_heard(moment);
  }
  void win() {
    election.on_vote(NodeId(1), true, moment);
    election.on_vote(NodeId(1), true, moment);
  }
  void time_out(Duration late = 0s) {
    moment.now = election.deadline().value() + late;
    election.on_deadline(moment);
  }

  runtime::Random random{1};
  Election::Moment moment{Instant(1h), end(4, 10)};
  Election election;
};

TEST(Election, ALoneVoterLeadsAtOnce) {
  runtime::Random random(1);
  Election election(key(1), {LeaderEpoch(5), NodeId(1)}, false, timeouts, random);
  election.start(voters(1), {Instant(1h), end(5, 3)});
  EXPECT_TRUE(election.in<Leader>());
  EXPECT_EQ(election.promise(), (Promise{LeaderEpoch(6), NodeId(1), key(1)}));
}

TEST(Election, TheEpochRisesOnlyAfterAMajorityOfPreVotes) {
  Scenario node(5);
  node.election.on_vote(NodeId(1), true, node.moment);
  node.election.on_vote(NodeId(1), true, node.moment);
  node.election.on_vote(NodeId(9), true, node.moment);
  node.time_out();
  node.election.on_vote(NodeId(3), true, node.moment);
  EXPECT_EQ(node.election.epoch(), LeaderEpoch(5));
  node.election.on_vote(NodeId(4), true, node.moment);
  EXPECT_TRUE(node.election.in<Candidate>());
  EXPECT_EQ(node.election.promise(), (Promise{LeaderEpoch(6), NodeId(), key(2)}));
}

TEST(Election, AVoterWithoutPreVoteMeansStandingAfterTheTimeout) {
  Scenario node;
  node.election.on_pre_vote_unsupported();
  EXPECT_TRUE(node.election.in<Prospective>());
  node.time_out();
  EXPECT_TRUE(node.election.in<Candidate>());
}

TEST(Election, OneVotePerEpochAndOnlyForALogAtLeastAsComplete) {
  Scenario node;
  EXPECT_FALSE(node.asked(1, 6, end(4, 9)));
  EXPECT_FALSE(node.asked(1, 6, end(3, 99)));
  EXPECT_TRUE(node.asked(3, 6, end(4, 10)));
  EXPECT_TRUE(node.asked(3, 6, end(4, 10)));
  EXPECT_FALSE(node.asked(1, 6, end(5, 20)));
  EXPECT_FALSE(node.asked(1, 5, end(4, 20)));
  EXPECT_TRUE(node.asked(1, 7, end(5, 1)));
}

TEST(Election, AFollowerThatHearsItsLeaderRefusesPreVotes) {
  Scenario node;
  node.follow(1);
  EXPECT_FALSE(node.asked(3, 5, end(4, 10), true));
  EXPECT_FALSE(node.asked(3, 5, end(4, 10)));
  node.moment.now += 250ms;
  EXPECT_TRUE(node.asked(3, 5, end(4, 10), true));
  EXPECT_EQ(node.election.promise(), (Promise{LeaderEpoch(5), NodeId(1)}));
}

TEST(Election, OfTwoEqualRivalsTheLowerIdGoesFirstForAWhile) {
  Scenario node;
  EXPECT_FALSE(node.asked(3, 5, end(4, 10), true));
  EXPECT_TRUE(node.asked(1, 5, end(4, 10), true));
  EXPECT_TRUE(node.election.in<Unattached>());
  node.time_out();
  node.moment.now += 100ms;
  EXPECT_TRUE(node.asked(3, 5, end(4, 10), true));
}

TEST(Election, SilenceStartsAPreVoteButAPauseOfOnesOwnDoesNot) {
  Scenario node;
  node.follow(1);
  EXPECT_GE(*node.election.deadline() - node.moment.now, 300ms);
  EXPECT_LE(*node.election.deadline() - node.moment.now, 500ms);
  node.time_out(10s);
  EXPECT_TRUE(node.election.in<Follower>());
  node.time_out();
  EXPECT_TRUE(node.election.in<Prospective>());
  node.election.on_leader_heard(node.moment);
  EXPECT_TRUE(node.election.in<Follower>());
}

TEST(Election, ARestartedLeaderComesBackResigned) {
  Scenario node(3, NodeId(2));
  EXPECT_TRUE(node.election.in<Resigned>());
  node.election.observe(LeaderEpoch(5), NodeId(2), node.moment);
  EXPECT_EQ(node.election.leader(), NodeId());
}

TEST(Election, ALeaderThatNoMajorityFetchesFromResigns) {
  Scenario node;
  node.win();
  for (int check = 0; check < 20; ++check) {
    node.election.in<Leader>()->progress.on_fetch(voters(3), key(3), Offset(10), Offset(10), node.moment.now);
    node.time_out();
    ASSERT_TRUE(node.election.in<Leader>());
  }
  for (int check = 0; check < 5 && node.election.in<Leader>(); ++check) node.time_out();
  ASSERT_TRUE(node.election.in<Resigned>());
  EXPECT_EQ(node.election.in<Resigned>()->successors, (std::vector{key(3), key(1)}));
}

TEST(Election, AVoterThatLostItsPromisesNeitherVotesNorStands) {
  Scenario node(3, {}, true);
  EXPECT_FALSE(node.election.deadline());
  EXPECT_FALSE(node.asked(1, 6, end(5, 20), true));
  EXPECT_FALSE(node.asked(1, 6, end(5, 20)));
  node.follow(3);
  node.election.restore_promises(node.moment);
  EXPECT_FALSE(node.asked(1, 6, end(5, 20)));
  EXPECT_TRUE(node.asked(1, 7, end(6, 20)));
}

TEST(Progress, OnlyARecordOfTheLeadersEpochOnAMajorityOfDisksCommits) {
  Progress progress(NodeId(1), Offset(10));
  const auto fetch = [&](ReplicaKey replica, int offset) {
    progress.on_fetch(voters(3), replica, Offset(offset), Offset(20), Instant(1h));
  };
  fetch(key(2), 10);
  EXPECT_EQ(progress.majority_offset(voters(3), Offset(20)), Offset());
  fetch({NodeId(3), {7, 7}}, 20);
  fetch(key(4), 20);
  EXPECT_EQ(progress.majority_offset(voters(3), Offset(20)), Offset());
  fetch(key(2), 18);
  EXPECT_EQ(progress.majority_offset(voters(3), Offset(12)), Offset(12));
  EXPECT_EQ(progress.majority_offset(voters(3), Offset(20)), Offset(18));
}

}  // namespace
}  // namespace skidway::raft
