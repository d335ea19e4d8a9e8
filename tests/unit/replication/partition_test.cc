#include "replication/partition.h"

#include <gtest/gtest.h>

#include <set>

#include "log/directory.h"
#include "protocol/record_batch.h"
#include "sim/runtime/world.h"

namespace skidway::replication {
namespace {

constexpr NodeId one{1}, two{2}, three{3};
constexpr BrokerEpoch current_incarnation{10};

// Broker 1 leads; the test plays the controller and the followers.
class Leader : public testing::Test, PartitionHost {
 protected:
  Leader() {
    EXPECT_TRUE(loop.disk().make_directories("/data"));
    partition->configure(std::make_shared<config::TopicSettings>(
        config::TopicSettings::resolve({{"min.insync.replicas", "2"}})));
    assign(0, {one, two, three});
  }

  BrokerEpoch eligible_epoch(NodeId broker) const override {
    return fenced.contains(broker) ? BrokerEpoch() : current_incarnation;
  }
  BrokerEpoch registered_epoch(NodeId /*broker*/) const override { return current_incarnation; }
  void propose(IsrProposal proposal, runtime::Callback<IsrVerdict> done) override {
    proposals.emplace_back();
    for (const auto& [member, epoch] : proposal.isr) proposals.back().push_back(member);
    verdict = std::move(done);
  }
  void watch_lag(std::shared_ptr<Partition> /*partition*/) override {}
  void watch_disk(std::shared_ptr<Partition> /*partition*/) override {}
  std::optional<Instant> followers_needed_since() const override {
    return in_contact ? std::nullopt : std::optional(world.now() - 2s);
  }

  void assign(int epoch, std::vector<NodeId> isr, NodeId leader = one) {
    partition->assign({.leader = leader,
                       .leader_epoch = LeaderEpoch(epoch),
                       .partition_epoch = partition->assignment().partition_epoch + 1,
                       .replicas = {one, two, three},
                       .isr = std::move(isr)});
  }

  void append(Acks acks = Acks::all, protocol::BatchOptions options = {}) {
    protocol::BatchBuilder batch(options);
    batch.add(0, std::nullopt, as_bytes("value"));
    partition->append(batch.finish(), acks, 30s,
                      [this](AppendOutcome outcome) { answers.push_back(outcome.error); });
  }

  FetchPosition at(int64_t offset, int last_epoch = -1) const {
    return {Offset(offset), partition->leader_epoch(), LeaderEpoch(last_epoch), 1 << 20};
  }
  void fetch(NodeId follower, int64_t offset, int last_epoch = -1) {
    partition->note_fetch({follower, current_incarnation}, at(offset, last_epoch));
  }
  void settle() { world.run_for(100ms); }
  int64_t high_watermark() const { return partition->high_watermark().value; }

  sim::World world{1};
  runtime::Loop& loop = world.add_machine("one").add_loop();
  log::Directory directory{loop, "/data", 0};
  std::shared_ptr<Partition> partition = std::make_shared<Partition>(
      loop, static_cast<PartitionHost&>(*this), one, directory.create({"t", 0}, Uuid{1, 1}, {}), Offset(0));
  bool in_contact = true;
  std::set<NodeId> fenced;
  std::vector<std::vector<NodeId>> proposals;
  runtime::Callback<IsrVerdict> verdict;
  std::vector<ErrorCode> answers;
};

TEST_F(Leader, AcknowledgesOnlyWhatItHasSyncedAndTheWholeIsrHasFetched) {
  append();
  EXPECT_FALSE(partition->read({two}, at(0), 1000, true).records.batches.empty());
  EXPECT_TRUE(partition->read({}, at(0), 1000, true).records.batches.empty());
  fetch(two, 1);
  fetch(three, 1);
  EXPECT_TRUE(answers.empty());
  settle();
  EXPECT_EQ(answers, std::vector{ErrorCode::none});

  append();
  settle();
  fetch(two, 2);
  EXPECT_EQ(high_watermark(), 1);
  fetch(three, 2);
  EXPECT_EQ(answers.size(), 2U);
}

TEST_F(Leader, AsAFollowerKeepsHowFarAllAreCompactedUntilTheEpochChanges) {
  assign(1, {two, three}, two);
  partition->start_anew_at(Offset(5));
  settle();
  partition->follow_marks(Offset(5), Offset(5));
  assign(1, {one, two, three}, two);
  EXPECT_EQ(partition->compacted_by_all(), Offset(5));
  assign(2, {one, two, three}, three);
  EXPECT_EQ(partition->compacted_by_all(), Offset(0));
}

TEST_F(Leader, AnswersADuplicateOnlyOnceTheOriginalIsCommitted) {
  const protocol::BatchOptions first{.producer_id = ProducerId(1), .producer_epoch = 0, .base_sequence = 0};
  append(Acks::all, first);
  append(Acks::all, first);
  settle();
  EXPECT_TRUE(answers.empty());
  fetch(two, 1);
  fetch(three, 1);
  EXPECT_EQ(answers, std::vector(2, ErrorCode::none));
  EXPECT_EQ(partition->log().end_offset().value, 1);
}

TEST_F(Leader, BelowTheLeastIsrRefusesAcksAllAndHoldsTheHighWatermark) {
  append();
  assign(0, {one});
  append();
  append(Acks::leader);
  settle();
  EXPECT_EQ(answers, (std::vector{ErrorCode::not_enough_replicas_after_append, ErrorCode::not_enough_replicas,
                                  ErrorCode::none}));
  EXPECT_EQ(high_watermark(), 0);
}

TEST_F(Leader, ABatchBehindARefusedOneIsNotToldOfAGap) {
  const auto batch = [](int32_t sequence) {
    return protocol::BatchOptions{
        .producer_id = ProducerId(1), .producer_epoch = 0, .base_sequence = sequence};
  };
  assign(0, {one});
  append(Acks::all, batch(0));
  assign(0, {one, two});
  append(Acks::all, batch(1));
  world.run_for(10s);
  append(Acks::all, batch(1));
  EXPECT_EQ(answers, (std::vector{ErrorCode::not_enough_replicas, ErrorCode::not_enough_replicas,
                                  ErrorCode::out_of_order_sequence_number}));
}

TEST_F(Leader, ANewProducersSecondBatchDoesNotOvertakeItsRefusedFirst) {
  assign(0, {one, two});
  append(Acks::none);
  answers.clear();
  assign(0, {one});
  append(Acks::all, {.producer_id = ProducerId(1), .producer_epoch = 0, .base_sequence = 0});
  assign(0, {one, two});
  append(Acks::all, {.producer_id = ProducerId(1), .producer_epoch = 0, .base_sequence = 1});
  EXPECT_EQ(answers, std::vector(2, ErrorCode::not_enough_replicas));
}

TEST_F(Leader, ADeletionWaitsForAnEligibleReplicaThatIsFenced) {
  append(Acks::none);
  settle();
  fetch(two, 1, 0);
  fetch(three, 1, 0);
  fenced = {two, three};
  Assignment alone = partition->assignment();
  ++alone.partition_epoch;
  alone.isr = {one};
  alone.elr = {two};
  partition->assign(alone);
  answers.clear();
  partition->delete_records(Offset(1), 1s,
                            [this](AppendOutcome outcome) { answers.push_back(outcome.error); });
  world.run_for(2s);
  EXPECT_EQ(answers, std::vector{ErrorCode::request_timed_out});
}

TEST_F(Leader, OneProducersRefusalDoesNotHoldUpAnotherThatHasExpired) {
  append(Acks::none);
  answers.clear();
  partition->refuse_for_now(ProducerId(1));
  for (const int64_t id : {1, 2})
    append(Acks::none, {.producer_id = ProducerId(id), .producer_epoch = 0, .base_sequence = 5});
  EXPECT_EQ(answers, (std::vector{ErrorCode::not_enough_replicas, ErrorCode::none}));
}

TEST_F(Leader, ATransactionWhoseMarkerIsTruncatedIsUnstableAtOnce) {
  append(Acks::none,
         {.producer_id = ProducerId(1), .producer_epoch = 0, .base_sequence = 0, .transactional = true});
  partition->append(log::marker_batch(ProducerId(1), 0, {false, LeaderEpoch(0)}, 0), Acks::none, 1s,
                    [](AppendOutcome) {});
  settle();
  // As after a restart, when nothing says that the marker is not committed.
  partition->log().producers()->first_unstable_offset(Offset(2));
  fetch(two, 1, 0);
  fetch(three, 1, 0);
  ASSERT_EQ(partition->last_stable_offset(), Offset(1));
  assign(1, {one, two}, two);
  partition->truncate_to(Offset(1));
  EXPECT_EQ(partition->last_stable_offset(), Offset(0));
  settle();
  EXPECT_EQ(partition->last_stable_offset(), Offset(0));
}

TEST_F(Leader, FailsWaitingAppendsAtTheirDeadlineOrOnLosingLeadership) {
  append();
  world.run_for(31s);
  append();
  assign(1, {two, three}, two);
  EXPECT_EQ(answers, (std::vector{ErrorCode::request_timed_out, ErrorCode::not_leader_or_follower}));
}

TEST_F(Leader, ADivergingFetchOrAnEarlierIncarnationsAdvancesNothing) {
  append();
  assign(2, {one, two});
  append();
  settle();
  EXPECT_EQ(partition->read({two}, at(2, 1), 1000, true).diverging,
            (log::EpochEnd{LeaderEpoch(0), Offset(1)}));
  fetch(two, 2, 1);
  partition->note_fetch({two, current_incarnation - 1}, at(2, 2));
  EXPECT_EQ(high_watermark(), 0);
  fetch(two, 2, 2);
  EXPECT_EQ(high_watermark(), 2);
}

TEST_F(Leader, ALaggingFollowerCountsUntilTheControllerHasRemovedIt) {
  fetch(two, 0);
  fetch(three, 0);
  world.run_for(60s);
  append();
  settle();
  fetch(two, 1);
  EXPECT_TRUE(partition->check_lag(10s));
  EXPECT_TRUE(proposals.empty()) << "an idle partition's followers were not behind";
  world.run_for(11s);
  partition->check_lag(10s);
  ASSERT_EQ(proposals, (std::vector<std::vector<NodeId>>{{one, two}}));
  EXPECT_EQ(high_watermark(), 0);
  verdict({ErrorCode::none, 1, {one, two}});
  EXPECT_EQ(high_watermark(), 1);
}

TEST_F(Leader, AFollowerJoinsOnlyWhenUnfencedAndAtTheStartOfTheEpoch) {
  append(Acks::leader);
  assign(1, {one, two});
  settle();
  fetch(three, 0);
  fenced.insert(three);
  fetch(three, 1);
  EXPECT_TRUE(proposals.empty());
  fenced.clear();
  fetch(three, 1);
  EXPECT_EQ(proposals, (std::vector<std::vector<NodeId>>{{one, two, three}}));
}

TEST_F(Leader, WithoutTheQuorumGoesOnOnlyWhileTheWholeIsrFetches) {
  in_contact = false;
  fetch(two, 0);
  fetch(three, 0);
  append(Acks::leader);
  world.run_for(3s);
  fetch(two, 1);
  append(Acks::leader);
  EXPECT_EQ(answers, (std::vector{ErrorCode::none, ErrorCode::not_leader_or_follower}));
}

TEST_F(Leader, MetadataCompletesWhatTheControllersAnswerBegan) {
  assign(0, {one, two});
  fetch(three, 0);
  Assignment reassigned = partition->assignment();
  verdict({ErrorCode::none, ++reassigned.partition_epoch, {one, three}});
  reassigned.leader_epoch = LeaderEpoch(1);
  reassigned.replicas = reassigned.isr = {one, three};
  partition->assign(reassigned);
  EXPECT_EQ(partition->check_leader(LeaderEpoch(1)), ErrorCode::none);
}

TEST_F(Leader, AProposalWithAnUnknownOutcomeHoldsTheHighWatermark) {
  assign(0, {one, two});
  fetch(three, 0);
  verdict({ErrorCode::invalid_update_version});
  append();
  world.run_for(5s);
  fetch(two, 1);
  EXPECT_EQ(high_watermark(), 0);
  assign(0, {one, two});
  EXPECT_EQ(high_watermark(), 1);
}

}  // namespace
}  // namespace skidway::replication
