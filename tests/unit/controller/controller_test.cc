#include "controller/controller.h"

#include <gtest/gtest.h>

#include <deque>

#include "metadata/records.h"
#include "protocol/messages/add_raft_voter_request.h"
#include "protocol/messages/begin_quorum_epoch_request.h"
#include "protocol/messages/describe_quorum_request.h"
#include "protocol/messages/end_quorum_epoch_request.h"
#include "protocol/messages/fetch_request.h"
#include "protocol/messages/fetch_snapshot_request.h"
#include "protocol/messages/remove_raft_voter_request.h"
#include "protocol/messages/update_raft_voter_request.h"
#include "protocol/messages/vote_request.h"
#include "sim/runtime/world.h"
#include "unit/controller/requests.h"

namespace skidway::controller {
namespace {

using namespace protocol;

// A log whose commits and elections happen when the test says, which a real quorum does not allow.
class ScriptedQuorum final : public raft::Quorum {
 public:
  void commit(size_t batches = SIZE_MAX) {
    for (; batches > 0 && !uncommitted.empty(); --batches, uncommitted.pop_front()) {
      for (raft::Listener* listener : listeners_) listener->on_commit(uncommitted.front());
    }
    for (raft::Listener* listener : listeners_) listener->on_caught_up();
  }
  // Drops what is uncommitted.
  void elect(NodeId leader) {
    if (!uncommitted.empty()) end_ = uncommitted.front().base_offset;
    uncommitted.clear();
    leadership_ = {leader, leadership_.epoch + 1};
    for (raft::Listener* listener : listeners_) listener->on_leadership(leadership_);
  }

  void add_listener(raft::Listener& listener) override { listeners_.push_back(&listener); }
  Result<Offset> append(LeaderEpoch epoch, std::span<const Bytes> values) override {
    EXPECT_EQ(epoch, leadership_.epoch);
    const Offset base = std::exchange(end_, end_ + std::ssize(values));
    uncommitted.push_back({base, end_, epoch, 0, {values.begin(), values.end()}});
    return base;
  }
  Offset end_offset() const override { return end_; }
  raft::Leadership leadership() const override { return leadership_; }
  const raft::VoterSet& voters() const override { return voter_set; }
  int16_t kraft_version() const override { return 1; }

  void watch_leader(runtime::Job) override {}
  void start() override {}
  void stop(runtime::Job) override {}
  void resign(LeaderEpoch) override { ADD_FAILURE() << "the controller resigned"; }
  std::optional<Endpoint> leader_endpoint() const override { return {}; }
  Duration disk_stall() const override { return {}; }
  Offset high_watermark() const override { return {}; }
  void handle(VoteRequest, int16_t, Reply<VoteResponse>) override {}
  void handle(BeginQuorumEpochRequest, int16_t, Reply<BeginQuorumEpochResponse>) override {}
  void handle(EndQuorumEpochRequest, int16_t, Reply<EndQuorumEpochResponse>) override {}
  void handle(FetchRequest, int16_t, Reply<FetchResponse>) override {}
  void handle(FetchSnapshotRequest, int16_t, Reply<FetchSnapshotResponse>) override {}
  void handle(DescribeQuorumRequest, int16_t, Reply<DescribeQuorumResponse>) override {}
  void handle(UpdateRaftVoterRequest, int16_t, Reply<UpdateRaftVoterResponse>) override {}
  void handle(AddRaftVoterRequest, int16_t, Reply<AddRaftVoterResponse>) override {}
  void handle(RemoveRaftVoterRequest, int16_t, Reply<RemoveRaftVoterResponse>) override {}
  Result<> make_dynamic(LeaderEpoch, bool) override { return fail(Failure::refused, "it is dynamic"); }

  raft::VoterSet voter_set;
  std::deque<raft::CommittedBatch> uncommitted;

 private:
  std::vector<raft::Listener*> listeners_;
  raft::Leadership leadership_;
  Offset end_{0};
};

class ActiveController : public testing::Test {
 protected:
  ActiveController() {
    quorum.add_listener(loader);
    quorum.add_listener(controller);
    quorum.elect(settings.node_id);
    quorum.commit();
  }

  template <class Request>
  auto send(Request request) {
    auto answer = std::make_shared<std::optional<typename Request::Response>>();
    controller.handle(std::move(request), Request::max_version,
                      [answer](auto response) { *answer = std::move(response); });
    return answer;
  }
  void start(const BrokerRegistrationRequest& request) {
    send(request);
    quorum.commit();
    send(heartbeat(image(), request.broker_id.value));
    quorum.commit();
  }
  void pass(Duration duration) {
    world.run_for(duration);
    quorum.commit();
  }
  const metadata::Image& image() const { return *loader.image(); }
  static void fail_test(const Error& error) { ADD_FAILURE() << error.message; }

  sim::World world{1};
  runtime::Loop& loop = world.add_machine("controller").add_loop();
  config::Settings settings = config::Settings::from({}).value();
  ScriptedQuorum quorum;
  metadata::Loader loader{&fail_test};
  Controller controller{loop,      settings,
                        quorum,    loader,
                        "cluster", {metadata::encode_record(FeatureLevelRecord{"metadata.version", 33}, 33)},
                        &fail_test};
};

TEST_F(ActiveController, BootstrapsOnceInATransaction) {
  EXPECT_EQ(image().metadata_version(), 33);
  EXPECT_EQ(image().cluster_configs().at("min.insync.replicas"), "2")
      << "though the bootstrap records lack it";
  EXPECT_EQ(quorum.end_offset(), Offset(4));
  quorum.elect(settings.node_id);
  EXPECT_EQ(quorum.end_offset(), Offset(4));
}

TEST_F(ActiveController, RepliesWaitForTheCommitOfWhatTheyDependOn) {
  start(registration(1));
  const auto first = send(creation("t"));
  const auto second = send(creation("t"));
  EXPECT_FALSE(first->has_value());
  EXPECT_FALSE(second->has_value());
  quorum.commit();
  EXPECT_EQ(first->value().topics.at(0).error_code, ErrorCode::none);
  EXPECT_EQ(second->value().topics.at(0).error_code, ErrorCode::topic_already_exists);
}

TEST_F(ActiveController, ABlockOfProducerIdsIsCommittedBeforeItIsGivenOut) {
  start(registration(1));
  const AllocateProducerIdsRequest request{NodeId(1), image().broker(NodeId(1))->epoch};
  const auto lost = send(request);
  quorum.elect(settings.node_id);
  EXPECT_EQ(lost->value().error_code, ErrorCode::not_controller);
  const auto given = send(request);
  EXPECT_FALSE(given->has_value());
  quorum.commit();
  EXPECT_EQ(image().next_producer_id, given->value().producer_id_start + given->value().producer_id_len);
}

// Its successor may have changed the setting meanwhile.
TEST_F(ActiveController, ThatHasBeenReplacedDoesNotConfirmASettingThatSeemsToBeInPlace) {
  start(registration(1));
  send(creation("t"));
  constexpr int8_t topic_resource = 2;
  IncrementalAlterConfigsRequest request;
  request.resources = {{topic_resource, "t", {{"retention.ms", 0, "1000"}}}};
  for (int time = 0; time < 2; ++time) {
    const auto confirmed = send(request);
    quorum.commit();
    EXPECT_EQ(confirmed->value().responses.at(0).error_code, ErrorCode::none);
  }
  const auto in_doubt = send(request);
  quorum.elect(NodeId(99));
  EXPECT_EQ(in_doubt->value().responses.at(0).error_code, ErrorCode::not_controller);
}

TEST_F(ActiveController, LosingLeadershipUndoesEvenAHalfCommittedChange) {
  start(registration(1));
  const auto lost = send(creation("t", 10000));
  ASSERT_EQ(quorum.uncommitted.size(), 2U);
  quorum.commit(1);
  quorum.elect(NodeId(99));
  EXPECT_EQ(lost->value().topics.at(0).error_code, ErrorCode::not_controller);
  EXPECT_EQ(send(registration(2))->value().error_code, ErrorCode::not_controller);

  quorum.elect(settings.node_id);
  const auto again = send(creation("t", 2));
  quorum.commit();
  EXPECT_EQ(again->value().topics.at(0).error_code, ErrorCode::none);
  EXPECT_EQ(image().partition_count, 2U);
}

TEST_F(ActiveController, EachKindOfBrokerHasItsSessionAndANewControllerRenewsIt) {
  start(registration(1));
  BrokerRegistrationRequest kafka = registration(2);
  std::erase_if(kafka.features,
                [](const auto& feature) { return feature.name == metadata::skidway_feature; });
  start(kafka);
  pass(1400ms);
  quorum.elect(settings.node_id);
  pass(1400ms);
  EXPECT_TRUE(image().is_active(NodeId(1)));
  pass(400ms);
  EXPECT_FALSE(image().is_active(NodeId(1)));
  pass(7s);
  EXPECT_TRUE(image().is_active(NodeId(2)));
  pass(500ms);
  EXPECT_FALSE(image().is_active(NodeId(2)));
}

TEST_F(ActiveController, AClusterThatIsStartingIsNotSmaller) {
  for (const NodeId id : nodes({1, 2, 3})) quorum.voter_set.voters.push_back({{id, {}}});
  start(registration(1));
  CreateTopicsRequest hasty = creation("hasty");
  hasty.timeout_ms = 0;
  const auto refused = send(hasty);
  const auto created = send(creation("t"));
  pass(1300ms);
  EXPECT_EQ(refused->value().topics.at(0).error_code, ErrorCode::request_timed_out);

  for (const int id : {1, 2, 3}) start(registration(id));
  pass(1ms);
  EXPECT_EQ(created->value().topics.at(0).replication_factor, 3);
  EXPECT_EQ(image().partition("t", 0)->isr.size(), 3U);
}

TEST_F(ActiveController, AVoterThatIsOnlyAControllerIsNotWaitedFor) {
  quorum.voter_set.voters.push_back({{NodeId(7), {}}});
  send(ControllerRegistrationRequest{.controller_id = NodeId(7)});
  start(registration(1));
  const auto created = send(creation("t"));
  quorum.commit();
  EXPECT_EQ(created->value().topics.at(0).replication_factor, 1);
}

}  // namespace
}  // namespace skidway::controller
