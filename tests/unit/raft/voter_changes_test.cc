// Changing the voters, where a story cannot say it: answers, settings and addresses.
#include "cluster.h"

namespace skidway::raft {
namespace {

using protocol::ErrorCode;

struct QuorumChanges : testing::Test {
  void begin(int voters, int16_t kraft_version = 1) {
    cluster.emplace(1, voters, kraft_version);
    cluster->start_all();
    ASSERT_TRUE(cluster->commits());
  }
  Node& leader() { return *cluster->leader(); }
  // The voter that comes `steps` after the leader, of the first `count`.
  Node& follower(int steps, int count = 3) { return cluster->nodes[(leader().id.value - 1 + steps) % count]; }
  template <class Request>
  ErrorCode ask(Request request) {
    return cluster->ask(leader(), std::move(request)).error_code;
  }

  std::optional<Cluster> cluster;
};

TEST_F(QuorumChanges, WhatCannotBeDoneIsRefusedWithKafkasCode) {
  begin(3);
  Node& newcomer = cluster->add_controller();
  EXPECT_EQ(ask(newcomer.addition()), ErrorCode::request_timed_out);
  EXPECT_EQ(ask(newcomer.removal()), ErrorCode::voter_not_found);
  EXPECT_EQ(ask(follower(1).addition()), ErrorCode::duplicate_voter);
  newcomer.start();
  EXPECT_EQ(cluster->ask(follower(1), newcomer.addition()).error_code, ErrorCode::not_leader_or_follower);
  using Request = protocol::AddRaftVoterRequest;
  const std::pair<void (*)(Request&), ErrorCode> faults[] = {
      {[](Request& request) { request.cluster_id = "other"; }, ErrorCode::inconsistent_cluster_id},
      {[](Request& request) { request.voter_id = NodeId(); }, ErrorCode::invalid_request},
      {[](Request& request) { request.voter_directory_id = {}; }, ErrorCode::invalid_request},
      {[](Request& request) { request.listeners.clear(); }, ErrorCode::invalid_request},
      {[](Request& request) { request.listeners[0].name = "OTHER"; }, ErrorCode::invalid_request},
      {[](Request& request) { request.listeners[0].port = 1; }, ErrorCode::request_timed_out},
      {[](Request& request) { request.voter_directory_id = {7, 7}; }, ErrorCode::request_timed_out},
  };
  for (const auto& [spoil, expected] : faults) {
    Request request = newcomer.addition();
    spoil(request);
    EXPECT_EQ(ask(request), expected);
  }
  EXPECT_EQ(leader().quorum->voters().size(), 3);
  EXPECT_EQ(ask(newcomer.addition()), ErrorCode::none);
  EXPECT_EQ(leader().delivered, leader().quorum->end_offset());
}

TEST_F(QuorumChanges, NoRemovalLosesTheMajorityOrTheLastVoter) {
  begin(3);
  Node& dead = follower(1);
  Node& alive = follower(2);
  dead.kill();
  cluster->world.run_for(10ms);
  EXPECT_EQ(ask(alive.removal()), ErrorCode::invalid_request);
  EXPECT_EQ(ask(leader().removal()), ErrorCode::invalid_request);
  EXPECT_EQ(ask(dead.removal()), ErrorCode::none);
  EXPECT_EQ(ask(alive.removal()), ErrorCode::none);
  EXPECT_EQ(ask(leader().removal()), ErrorCode::voter_not_found);
  EXPECT_TRUE(cluster->commits());
}

// With both at once, two of five would commit, and the other three could elect a leader that lacks it.
TEST_F(QuorumChanges, AChangeWaitsUntilTheOneBeforeItIsCommitted) {
  begin(5);
  Node& first = leader();
  for (const int slow : {2, 3, 4}) follower(slow, 5).machine.pool_delay = 10min;
  first.tell(follower(3, 5).removal());
  first.tell(follower(4, 5).removal());
  const Offset committed = first.delivered;
  cluster->world.run_for(2s);
  EXPECT_EQ(first.quorum->voters().size(), 4);
  EXPECT_EQ(first.delivered, committed);
}

TEST_F(QuorumChanges, ATruncationUndoesAChange) {
  begin(5);
  Node& old = leader();
  old.tell(follower(1, 5).removal());
  ASSERT_TRUE(cluster->world.run_until([&] { return old.quorum->voters().size() == 4; }));
  cluster->isolate(old);
  ASSERT_TRUE(cluster->world.run_until([&] { return !old.leads() && cluster->leader() != nullptr; }));
  cluster->world.heal();
  ASSERT_TRUE(cluster->commits());
  EXPECT_EQ(old.quorum->voters().size(), 5);
}

TEST_F(QuorumChanges, OneVoterGrowsIntoThreeByThemselvesAndARemovalLasts) {
  begin(1);
  std::vector<Node*> voters{&leader(), &cluster->add_controller(), &cluster->add_controller()};
  for (Node* node : voters) node->properties["controller.quorum.auto.join.enable"] = "true";
  cluster->start_all();
  ASSERT_TRUE(cluster->comes_to_have_voters(voters));
  EXPECT_EQ(cluster->history.leaders.size(), 1);

  Node& removed = *voters.back();
  voters.pop_back();
  ASSERT_EQ(ask(removed.removal()), ErrorCode::none);
  for (int start = 0; start < 2; ++start) {
    cluster->world.run_for(5s);
    EXPECT_TRUE(cluster->comes_to_have_voters(voters));
    removed.cut_power();
    removed.start();
  }
  EXPECT_EQ(cluster->world.times_logged("Adding voter"), 2);
}

TEST(QuorumGrowth, SurvivesASecondVoterThatLosesPowerAsItIsAdded) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Cluster cluster(seed, 1, 1);
    Node& first = cluster.nodes[0];
    Node& second = cluster.add_controller();
    second.properties["controller.quorum.auto.join.enable"] = "true";
    second.machine.pool_delay = 1s;
    second.machine.disk().loses_all_unsynced = true;
    cluster.start_all();
    ASSERT_TRUE(cluster.world.run_until([&] { return first.quorum->voters().size() == 2; }));
    second.cut_power();
    ASSERT_TRUE(cluster.world.run_until([&] { return !first.leads(); }));
    second.machine.pool_delay = sim::Machine::usual_pool_delay;
    second.start();
    ASSERT_TRUE(cluster.commits()) << seed;
  }
}

TEST_F(QuorumChanges, AReplacementThatIsInterruptedHalfWayGoesOn) {
  begin(3);
  Node& wiped = follower(1);
  wiped.replace_disk();
  wiped.start();
  ASSERT_TRUE(cluster->world.run_until([&] { return leader().quorum->voters().size() == 2; }));
  wiped.cut_power();
  cluster->world.run_for(1s);
  wiped.start();
  EXPECT_TRUE(cluster->comes_to_have_voters({&leader(), &follower(1), &follower(2)}));
}

TEST_F(QuorumChanges, VotersThatAllComeBackOnOtherPortsFindEachOtherAndRecordThem) {
  begin(3);
  for (Node& node : cluster->nodes) {
    node.kill();
    node.properties["controller.quorum.bootstrap.servers"] = "n1:7000,n2:7000,n3:7000";
    if (&node != &cluster->observer())
      node.properties["listeners"] = fmt::format("CONTROLLER://{}:7000", node.machine.host());
  }
  cluster->start_all();
  ASSERT_TRUE(cluster->commits());
  EXPECT_TRUE(cluster->world.run_until([&] {
    return std::ranges::all_of(cluster->observer().quorum->voters().voters, [](const Voter& voter) {
      return voter.endpoints.at(0).endpoint.port == 7000;
    });
  }));
}

TEST_F(QuorumChanges, TheMachinesNameDoesNotReplaceAnAddressFromTheSettings) {
  begin(3);
  Node& mapped = follower(1);
  const VoterSet before = leader().quorum->voters();
  mapped.kill();
  mapped.properties["listeners"] = "CONTROLLER://:7000";
  mapped.start();
  cluster->world.run_for(2s);
  EXPECT_EQ(leader().quorum->voters(), before);
}

TEST_F(QuorumChanges, AStaticQuorumBecomesDynamicOnlyWhileEveryVoterFollows) {
  begin(3, 0);
  const auto upgrade = [&](bool validate_only) {
    return leader().quorum->make_dynamic(leader().quorum->leadership().epoch, validate_only);
  };
  EXPECT_EQ(ask(follower(1).removal()), ErrorCode::unsupported_version);
  follower(1).kill();
  cluster->world.run_for(2s);
  EXPECT_EQ(upgrade(false).error().kind, Failure::invalid);
  cluster->start_all();
  ASSERT_TRUE(cluster->commits());
  EXPECT_TRUE(upgrade(true));
  EXPECT_EQ(leader().quorum->kraft_version(), 0);
  EXPECT_TRUE(upgrade(false));
  ASSERT_TRUE(cluster->commits());
  const std::vector<Node*> voters{&leader(), &follower(1), &follower(2)};
  for (Node& node : cluster->nodes) node.cut_power();
  cluster->start_all();
  ASSERT_TRUE(cluster->commits());
  EXPECT_TRUE(cluster->comes_to_have_voters(voters));
}

TEST_F(QuorumChanges, AWipedVoterThatWasFormattedByHandCannotHelpAStaleOneToWin) {
  begin(3, 0);
  Node& old = leader();
  Node& stale = follower(1);
  Node& wiped = follower(2);
  stale.kill();
  ASSERT_TRUE(cluster->commits());
  old.kill();
  wiped.kill();
  wiped.wipe();
  wiped.identity.formatted_by_hand = true;
  stale.start();
  for (int start = 0; start < 2; ++start) {
    wiped.start();
    EXPECT_FALSE(cluster->commits(3s));
    wiped.cut_power();
  }
  cluster->start_all();
  ASSERT_TRUE(cluster->commits());
  ASSERT_TRUE(cluster->world.run_until([&] { return !wiped.files().has_lost_promises(); }));
  leader().kill();
  EXPECT_TRUE(cluster->commits());
}

TEST(QuorumFormattedByHand, BeginsWithAnyMajority) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Cluster cluster(seed, 3, static_cast<int16_t>(seed % 2));
    for (Node& node : cluster.nodes) node.identity.formatted_by_hand = true;
    cluster.nodes[0].start();
    cluster.nodes[2].start();
    ASSERT_TRUE(cluster.commits());
    cluster.start_all();
    ASSERT_TRUE(cluster.commits());
    cluster.world.run_for(1s);
    cluster.leader()->kill();
    ASSERT_TRUE(cluster.commits());
  }
}

}  // namespace
}  // namespace skidway::raft
