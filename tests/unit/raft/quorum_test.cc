#include "cluster.h"
#include "raft/leader_channel.h"

namespace skidway::raft {
namespace {

using protocol::DescribeQuorumRequest;
using protocol::DescribeQuorumResponse;
using protocol::ErrorCode;

const DescribeQuorumRequest describe_request{{{std::string(metadata_topic), {{0}}}}};

// Every test runs under both ways of knowing the voters.
struct Quorums : testing::TestWithParam<int16_t> {};
INSTANTIATE_TEST_SUITE_P(KraftVersion, Quorums, testing::Values(0, 1));

TEST_P(Quorums, AFreshClusterCommitsAndADeadLeaderIsReplacedWithoutWaitingForATimeout) {
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    SCOPED_TRACE(seed);
    Cluster cluster(seed, 3, GetParam());
    cluster.start_all();
    ASSERT_TRUE(cluster.commits(140ms));
    EXPECT_EQ(cluster.observer().quorum->voters().size(), 3);
    EXPECT_EQ(cluster.observer().quorum->kraft_version(), GetParam());
    cluster.leader()->kill();
    ASSERT_TRUE(cluster.commits(140ms));
  }
}

TEST_P(Quorums, AnIdleClusterKeepsItsLeaderAndLeavesTheDiskAlone) {
  Cluster cluster(1, 3, GetParam());
  cluster.start_all();
  ASSERT_TRUE(cluster.commits());
  const Leadership leadership = cluster.leader()->quorum->leadership();
  Node& follower = cluster.other_voter_than(*cluster.leader());
  follower.kill();
  follower.start();
  cluster.world.run_for(1s);
  const uint64_t syncs = follower.machine.disk().syncs;
  cluster.world.run_for(10s);
  EXPECT_EQ(follower.machine.disk().syncs, syncs);
  cluster.isolate(follower);
  cluster.world.run_for(5s);
  cluster.world.heal();
  ASSERT_TRUE(cluster.commits());
  EXPECT_EQ(follower.quorum->leadership(), leadership);
}

TEST_P(Quorums, ASilentLeaderIsReplacedResignsAndLosesWhatItAloneHeld) {
  Cluster cluster(2, 3, GetParam());
  cluster.start_all();
  ASSERT_TRUE(cluster.commits());
  Node& old = *cluster.leader();
  cluster.isolate(old);
  ASSERT_TRUE(cluster.append(old));
  ASSERT_TRUE(cluster.world.run_until(
      [&] {
        return cluster.leader() != &old && cluster.leader() != nullptr &&
               cluster.observer().quorum->leadership().leader == cluster.leader()->id;
      },
      700ms));
  EXPECT_TRUE(cluster.world.run_until([&] { return !old.leads(); }, 2s));
  EXPECT_EQ(cluster.append(old).error().kind, Failure::refused);
  cluster.world.heal();
  ASSERT_TRUE(cluster.commits());
  EXPECT_EQ(cluster.history.records, 4);
}

TEST_P(Quorums, AStoppingLeaderHandsOver) {
  Cluster cluster(3, 3, GetParam());
  cluster.start_all();
  ASSERT_TRUE(cluster.commits());
  Node& old = *cluster.leader();
  bool stopped = false;
  old.quorum->stop([&] { stopped = true; });
  EXPECT_TRUE(cluster.world.run_until([&] { return stopped && cluster.leader() != nullptr; }, 100ms));
  EXPECT_NE(cluster.leader(), &old);
}

TEST_P(Quorums, VotersWithoutPreVoteStillElect) {
  Cluster cluster(4, 3, GetParam());
  for (Node& node : cluster.nodes) node.newest_vote_version = 1;
  cluster.start_all();
  EXPECT_TRUE(cluster.commits());
}

TEST_P(Quorums, AVoterThatLostItsDiskCannotHelpAStaleOneToWin) {
  Cluster cluster(5, 3, GetParam());
  cluster.start_all();
  ASSERT_TRUE(cluster.commits());
  Node& leader = *cluster.leader();
  Node& stale = cluster.other_voter_than(leader);
  Node& wiped = cluster.third_voter(leader, stale);
  stale.kill();
  ASSERT_TRUE(cluster.commits());
  leader.kill();
  wiped.kill();
  wiped.wipe();
  ASSERT_TRUE(wiped.files().set_lost_promises(true));
  wiped.identity.directory_id = {9, 9};
  stale.start();
  wiped.start();
  EXPECT_FALSE(cluster.commits(5s));

  leader.start();
  ASSERT_TRUE(cluster.commits());
  ASSERT_TRUE(cluster.world.run_until([&] { return !wiped.files().has_lost_promises(); }));
  // With another directory it is another voter, wherever directories count.
  cluster.leader()->kill();
  EXPECT_EQ(cluster.commits(5s), GetParam() == 0);
}

TEST_P(Quorums, AVoterWhoseLogAloneWasDeletedHasLostItsPromisesToo) {
  Cluster cluster(5, 3, GetParam());
  cluster.start_all();
  ASSERT_TRUE(cluster.commits());
  Node& leader = *cluster.leader();
  Node& stale = cluster.other_voter_than(leader);
  Node& emptied = cluster.third_voter(leader, stale);
  stale.kill();
  ASSERT_TRUE(cluster.commits());
  leader.kill();
  emptied.kill();
  ASSERT_TRUE(emptied.machine.disk().remove(emptied.files().folder()));
  stale.start();
  emptied.start();
  EXPECT_FALSE(cluster.commits(5s));

  leader.start();
  ASSERT_TRUE(cluster.commits());
  ASSERT_TRUE(cluster.world.run_until([&] { return !emptied.files().has_lost_promises(); }));
  cluster.leader()->kill();
  EXPECT_TRUE(cluster.commits(5s));
}

TEST_P(Quorums, ANodeBehindTheLeadersSnapshotFetchesItAndStartsFromItLater) {
  Cluster cluster(6, 1, GetParam());
  Node& leader = cluster.nodes[0];
  leader.start();
  ASSERT_TRUE(cluster.commits());
  const LogEnd id{leader.quorum->leadership().epoch, leader.delivered};
  SnapshotContents contents{{Bytes::copy_of("all"), Bytes::copy_of("of it")}};
  if (GetParam() == 1) contents.membership = {1, leader.quorum->voters()};
  leader.kill();
  ASSERT_TRUE(leader.files().write_snapshot(id, encode_snapshot(contents, 0)));

  cluster.observer().properties["controller.quorum.fetch.snapshot.max.bytes"] = "50";
  for (int start = 0; start < 2; ++start) {
    cluster.start_all();
    ASSERT_TRUE(cluster.commits());
    EXPECT_EQ(cluster.observer().snapshot.value().records, contents.records);
    EXPECT_EQ(cluster.observer().snapshot->end_offset, id.offset);
    EXPECT_EQ(cluster.observer().quorum->kraft_version(), GetParam());
    cluster.observer().cut_power();
  }
}

TEST_P(Quorums, AnObserverOfAnotherClusterStops) {
  Cluster cluster(7, 3, GetParam());
  cluster.observer().identity.cluster_id = "stranger";
  cluster.start_all();
  ASSERT_TRUE(cluster.world.run_until([&] { return !cluster.observer().failure.empty(); }));
  EXPECT_TRUE(std::exchange(cluster.observer().failure, "").contains("/data belongs to cluster stranger"));
}

TEST(Quorum, AnObserverWhoseLogContradictsTheQuorumsStopsAndKeepsIt) {
  for (const int epochs_before : {1, 3}) {
    Cluster cluster(8, 1, 0);
    Node& voter = cluster.nodes[0];
    for (int epoch = 0; epoch < epochs_before; ++epoch) {
      cluster.start_all();
      ASSERT_TRUE(cluster.commits());
      voter.kill();
    }
    const Offset end = cluster.observer().quorum->end_offset();
    cluster.world.run_for(1s);
    cluster.observer().kill();
    voter.wipe();
    cluster.history = {};
    cluster.start_all();
    ASSERT_TRUE(cluster.world.run_until([&] { return !cluster.observer().failure.empty(); }));
    EXPECT_TRUE(std::exchange(cluster.observer().failure, "").contains("contradicts the quorum's"));
    EXPECT_EQ(cluster.observer().quorum->end_offset(), end);
  }
}

TEST(Quorum, AFailedSyncStopsItBeforeAnythingCommits) {
  Cluster cluster(9, 1, 1);
  Node& voter = cluster.nodes[0];
  voter.start();
  ASSERT_TRUE(cluster.commits());
  voter.machine.disk().failing_syncs = true;
  EXPECT_FALSE(cluster.commits(3s));
  EXPECT_NE(std::exchange(voter.failure, ""), "");
}

TEST_P(Quorums, SlowDisksCauseNoElectionAndStopNone) {
  for (const size_t slow_voters : {2, 3}) {
    Cluster cluster(slow_voters, 3, GetParam());
    cluster.start_all();
    ASSERT_TRUE(cluster.commits());
    Node& first = *cluster.leader();
    for (size_t i = 0; i < slow_voters; ++i)
      cluster.nodes[(first.id.value + 2 + i) % 3].machine.pool_delay = 2s;
    const auto commits_in_time = [&](Node& leader) {
      const Offset offset = cluster.append(leader).value();
      return cluster.world.run_until([&] { return leader.delivered > offset; }, 15s);
    };
    for (int i = 0; i < 5; ++i) ASSERT_TRUE(commits_in_time(first));
    EXPECT_EQ(cluster.history.leaders.size(), 1);
    first.kill();
    ASSERT_TRUE(cluster.world.run_until([&] { return cluster.leader() != nullptr; }, 60s));
    EXPECT_TRUE(commits_in_time(*cluster.leader()));
  }
}

// Figure 8 of the Raft paper.
TEST_P(Quorums, ARecordOfAnOldEpochIsNotCommittedByAMajorityAlone) {
  Cluster cluster(1, 3, GetParam());
  sim::World& world = cluster.world;
  for (Node& node : cluster.nodes) node.properties["controller.quorum.fetch.max.bytes"] = "1";
  cluster.start_all();
  ASSERT_TRUE(cluster.commits());
  Node& author = *cluster.leader();
  cluster.isolate(author);
  const Offset record = cluster.append(author).value();

  // A rival begins an epoch at the same offset, and tells nobody.
  const auto wins_of = [&](const Node& node) {
    return world.times_logged(fmt::format("{} quorum: Leading", node.machine.host()));
  };
  Node* rival = &cluster.nodes[author.id.value % 3];
  Node* witness = &cluster.nodes[(author.id.value + 1) % 3];
  ASSERT_TRUE(world.run_until([&] { return wins_of(*rival) + wins_of(*witness) > 0; }));
  if (wins_of(*witness) > 0) std::swap(rival, witness);
  world.heal();
  cluster.isolate(*rival);

  // The author leads again, and the witness acknowledges the record but nothing of the new epoch.
  ASSERT_TRUE(world.run_until([&] { return witness->quorum->end_offset() > record; }));
  world.cut_one_way(author.machine.host(), witness->machine.host());
  world.run_for(50ms);
  author.kill();
  world.reset_connections(author.machine.host());
  world.heal();
  ASSERT_TRUE(cluster.commits());
  EXPECT_EQ(cluster.leader(), rival);
  EXPECT_EQ(cluster.history.batches.at(record).second.size(), 0) << "the rival's first record is there";
}

TEST(Quorum, AFollowerAcknowledgesOnlyWhatItHasSynced) {
  Cluster cluster(13, 3, 1);
  cluster.nodes[0].start();
  cluster.nodes[1].start();
  ASSERT_TRUE(cluster.commits());
  Node& leader = *cluster.leader();
  Node& follower = cluster.other_voter_than(leader);
  follower.machine.pool_delay = 200ms;
  follower.machine.disk().failing_syncs = true;
  const Offset offset = cluster.append(leader).value();
  cluster.world.run_for(1s);
  EXPECT_EQ(leader.delivered, offset);
  EXPECT_NE(std::exchange(follower.failure, ""), "");
}

// Two voters hold the record, and one of them only in its page cache, while it goes on showing life.
TEST_P(Quorums, ARecordThatAPowerCutTakesDuringASlowSyncWasNotCommitted) {
  for (const bool leader_is_slow : {false, true}) {
    Cluster cluster(14, 3, GetParam());
    cluster.start_all();
    ASSERT_TRUE(cluster.commits());
    Node& leader = *cluster.leader();
    Node& follower = cluster.other_voter_than(leader);
    Node& absent = cluster.third_voter(leader, follower);
    Node& slow = leader_is_slow ? leader : follower;
    cluster.world.run_for(1s);
    absent.kill();
    slow.machine.pool_delay = 10min;
    const Offset record = cluster.append(leader).value();
    cluster.world.run_for(3s);
    ASSERT_GT(follower.quorum->end_offset(), record);
    ASSERT_TRUE(leader.leads());
    EXPECT_EQ(leader.delivered, record);

    slow.machine.disk().loses_all_unsynced = true;
    for (Node* node : {&leader, &follower, &cluster.observer()}) node->cut_power();
    slow.machine.pool_delay = sim::Machine::usual_pool_delay;
    slow.start();
    absent.start();
    ASSERT_TRUE(cluster.commits());
    EXPECT_EQ(cluster.history.batches.at(record).second.size(), 0) << "a new epoch begins there";
  }
}

TEST(Quorum, AVoteIsOnDiskBeforeItIsAnswered) {
  Cluster cluster(15, 3, 0);
  Node& voter = cluster.nodes[0];
  const auto votes_for = [&](int candidate) {
    const protocol::VoteRequest ballot{
        "cluster",
        voter.id,
        {{std::string(metadata_topic),
          {{0, LeaderEpoch(1), NodeId(candidate), {}, {}, LeaderEpoch(0), Offset(0)}}}}};
    return cluster.ask(voter, ballot).topics.at(0).partitions.at(0).vote_granted;
  };
  voter.machine.pool_delay = 1s;
  voter.machine.disk().loses_all_unsynced = true;
  voter.start();
  ASSERT_TRUE(votes_for(2));
  voter.cut_power();
  voter.start();
  EXPECT_FALSE(votes_for(3));
  EXPECT_TRUE(votes_for(2));
}

// With a new log, its brokers would take every partition for a deleted one.
TEST(Quorum, ASoleVoterWhoseLogWasDeletedDoesNotBeginAnother) {
  Cluster cluster(1, 1, 0);
  Node& voter = cluster.nodes[0];
  voter.start();
  ASSERT_TRUE(cluster.commits());
  voter.kill();
  ASSERT_TRUE(voter.machine.disk().remove(voter.files().folder()));
  const config::Settings settings = config::Settings::from(voter.properties).value();
  const auto opened = Quorum::open(voter.machine.add_loop(), settings, voter.identity, [](const Error&) {});
  ASSERT_FALSE(opened);
  EXPECT_TRUE(opened.error().message.contains("/data/__cluster_metadata-0 is gone"));
  EXPECT_FALSE(voter.machine.disk().exists(voter.files().folder()));
}

TEST(Quorum, ImpossibleRequestsAreRefusedAndChangeNothing) {
  Cluster cluster(10, 3, 1);
  cluster.start_all();
  ASSERT_TRUE(cluster.commits());
  Node& leader = *cluster.leader();
  const Leadership before = leader.quorum->leadership();
  EXPECT_EQ(cluster.ask(leader, protocol::VoteRequest()).error_code, ErrorCode::invalid_request);
  const protocol::VoteRequest last_epoch{
      "cluster", leader.id, {{std::string(metadata_topic), {{0, LeaderEpoch(INT32_MAX), NodeId(9)}}}}};
  EXPECT_FALSE(cluster.ask(leader, last_epoch).topics.at(0).partitions.at(0).vote_granted);
  protocol::FetchRequest fetch;
  fetch.topics = {{"", metadata_topic_id, {{0, before.epoch, Offset(-7), before.epoch}}}};
  EXPECT_EQ(cluster.ask(leader, fetch).responses.at(0).partitions.at(0).error_code,
            ErrorCode::invalid_request);
  fetch.topics[0].partitions[0].fetch_offset = Offset(INT64_MAX);
  EXPECT_EQ(cluster.ask(leader, fetch).responses.at(0).partitions.at(0).diverging_epoch.end_offset,
            leader.quorum->end_offset());
  EXPECT_EQ(leader.quorum->leadership(), before);
}

TEST(Quorum, AVotersAddressChangesWhenAppendedOneChangeAtATimeAndReachesEveryNode) {
  Cluster cluster(11, 3, 1);
  cluster.start_all();
  ASSERT_TRUE(cluster.commits());
  Node& leader = *cluster.leader();
  Node& moved = cluster.other_voter_than(leader);
  protocol::UpdateRaftVoterRequest request{"cluster", leader.quorum->leadership().epoch, moved.id,
                                           {9, 9},    {{"CONTROLLER", "elsewhere", 1}},  {0, 1}};
  EXPECT_EQ(cluster.ask(leader, request).error_code, ErrorCode::voter_not_found);
  request.voter_directory_id = moved.identity.directory_id;
  EXPECT_EQ(cluster.ask(leader, request).error_code, ErrorCode::none);
  EXPECT_LT(leader.quorum->high_watermark(), leader.quorum->end_offset());
  EXPECT_EQ(leader.quorum->voters().find(moved.id)->endpoints.at(0).endpoint.host, "elsewhere");
  request.listeners[0].host = "too-soon";
  EXPECT_EQ(cluster.ask(leader, request).error_code, ErrorCode::request_timed_out);
  ASSERT_TRUE(cluster.commits());
  EXPECT_EQ(cluster.observer().quorum->voters().find(moved.id)->endpoints.at(0).endpoint.host, "elsewhere");
}

TEST(LeaderChannel, WaitsForALeaderFollowsItAndEndsAtItsDeadline) {
  Cluster cluster(12, 3, 1);
  cluster.observer().start();
  LeaderChannel channel(*cluster.observer().loop, *cluster.observer().quorum, "test");
  std::optional<Result<DescribeQuorumResponse>> answer;
  const auto describe = [&](Duration timeout) {
    answer.reset();
    channel.send(
        describe_request, timeout,
        [](const DescribeQuorumResponse& response) {
          return response.topics[0].partitions[0].error_code != ErrorCode::none;
        },
        [&](Result<DescribeQuorumResponse> response) { answer = std::move(response); });
  };
  const auto answered = [&] { return cluster.world.run_until([&] { return answer.has_value(); }); };

  describe(1s);
  ASSERT_TRUE(answered());
  EXPECT_EQ(answer->error().kind, Failure::timed_out);
  describe(10s);
  cluster.start_all();
  ASSERT_TRUE(answered());
  EXPECT_EQ(answer->value().topics[0].partitions[0].current_voters.size(), 3);

  ASSERT_TRUE(cluster.commits());
  Node& old = *cluster.leader();
  cluster.isolate(old);
  describe(10s);
  ASSERT_TRUE(answered());
  EXPECT_NE(answer->value().topics[0].partitions[0].leader_id, old.id);
}

void disturb(Cluster& cluster, bool may_wipe) {
  runtime::Random& random = cluster.world.random();
  Node& node = random.one_in(2) && cluster.leader() ? *cluster.leader()
                                                    : cluster.nodes[random.below(cluster.nodes.size())];
  const uint64_t choice = random.below(12);
  if (choice < 4) {
    cluster.start_all();
  } else if (choice < 6) {
    cluster.world.heal();
  } else if (choice == 6) {
    cluster.isolate(node);
  } else if (choice == 7) {
    cluster.world.cut(node.machine.host(), cluster.other_voter_than(node).machine.host());
  } else if (choice == 8 && random.one_in(3)) {
    for (Node& each : cluster.nodes) {
      if (each.running()) each.cut_power();
    }
  } else if (node.running()) {
    random.one_in(2) ? node.kill() : node.cut_power();
    const bool one_is_wiped =
        std::ranges::any_of(cluster.nodes, [](Node& each) { return each.files().has_lost_promises(); });
    if (!may_wipe || one_is_wiped || !random.one_in(4)) return;
    node.wipe();
    ASSERT_TRUE(node.files().set_lost_promises(true));
  }
}

// Often several at once, and to a leader that has been deposed.
void change_voters(Cluster& cluster) {
  runtime::Random& random = cluster.world.random();
  for (Node& leader : cluster.nodes) {
    Node& node = cluster.nodes[random.below(cluster.nodes.size())];
    if (!leader.leads() || &node == &cluster.observer()) continue;
    leader.quorum->voters().contains(node.key()) ? leader.tell(node.removal()) : leader.tell(node.addition());
  }
}

// Returns how often voters were added or removed.
std::ptrdiff_t run_under_faults(int16_t kraft_version, bool changes_voters) {
  const char* seeds = std::getenv("SKIDWAY_QUORUM_SEEDS");
  size_t epochs = 0;
  std::ptrdiff_t changes = 0;
  for (int seed = 1; seed <= (seeds != nullptr ? std::atoi(seeds) : 100) && !testing::Test::HasFailure();
       ++seed) {
    SCOPED_TRACE(seed);
    Cluster cluster(seed, seed % 2 == 0 ? 3 : 5, kraft_version);
    runtime::Random& random = cluster.world.random();
    for (Node& node : cluster.nodes) node.machine.pool_delay = random.between(1ms, 30ms);
    cluster.start_all();
    for (int step = 0; step < 150; ++step) {
      for (Node& node : cluster.nodes) {
        // A leader that has just been deposed refuses.
        if (node.leads()) std::ignore = cluster.append(node);
      }
      cluster.world.run_for(random.between(0ms, random.one_in(4) ? 600ms : 8ms));
      if (changes_voters && random.one_in(2)) change_voters(cluster);
      if (random.one_in(changes_voters ? 4 : 2)) disturb(cluster, kraft_version == 0);
    }
    cluster.world.heal();
    cluster.start_all();
    const Offset last_committed =
        cluster.history.batches.empty() ? Offset() : cluster.history.batches.rbegin()->first;
    EXPECT_TRUE(cluster.commits());
    for (const Node& node : cluster.nodes) EXPECT_GT(node.delivered, last_committed);
    epochs += cluster.history.leaders.size();
    changes += cluster.world.times_logged("ing voter ");
  }
  EXPECT_GT(epochs, 40);
  return changes;
}

TEST_P(Quorums, NothingCommittedChangesOrVanishesUnderKillsPowerCutsAndCutLinks) {
  run_under_faults(GetParam(), false);
}

TEST(Quorum, NothingCommittedChangesOrVanishesWhileTheVotersChangeUnderFaults) {
  EXPECT_GT(run_under_faults(1, true), 100);
}

}  // namespace
}  // namespace skidway::raft
