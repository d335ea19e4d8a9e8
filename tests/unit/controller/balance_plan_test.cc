#include "controller/balance_plan.h"

#include <set>

#include "controller/duties.h"
#include "controller/reassignment.h"
#include "metadata/replay.h"
#include "unit/controller/decisions.h"

namespace skidway::controller {
namespace {

using metadata::Duty;

constexpr int64_t mebibyte = 1 << 20;
constexpr Tolerance usual{0.05, mebibyte};

class Balancing : public Decisions {
 protected:
  void join(int id, std::optional<std::string> rack = std::nullopt) {
    protocol::BrokerRegistrationRequest request = registration(id);
    request.rack = std::move(rack);
    start(request);
  }
  void fill(const std::string& topic, int32_t partitions, int16_t replicas, int64_t most_bytes = 0) {
    ASSERT_EQ(create(creation(topic, partitions, replicas)), ErrorCode::none);
    for (int32_t index = 0; index < partitions; ++index)
      sizes[{image.topic(topic)->id, index}] =
          (most_bytes / 2) + static_cast<int64_t>(random.below((most_bytes / 2) + 1));
  }
  BalancePlan plan(std::optional<Tolerance> tolerance = usual) const {
    Survey survey;
    for (const auto& [id, broker] : image.brokers)
      survey[id] = std::make_shared<DiskUse>(DiskUse{1LL << 50, full.contains(id) ? 0 : 1LL << 49, sizes});
    return plan_balance(image, survey, tolerance);
  }
  // Returns how many replicas were copied.
  size_t carry_out(std::span<const Move> moves) {
    size_t copied = 0;
    metadata::Delta unused;
    for (const Move& move : moves) {
      copied += move.bytes_to_copy.size();
      protocol::PartitionChangeRecord done{.partition_id = move.index,
                                           .topic_id = move.topic_id,
                                           .isr = move.target,
                                           .leader = move.target.front(),
                                           .replicas = move.target};
      done.directories.emplace(move.target.size(), metadata::unassigned_directory);
      EXPECT_TRUE(metadata::replay(done, image, unused));
    }
    return copied;
  }
  // A few moves at a time, with a new plan after each few, as the balancer does.
  size_t run(std::optional<Tolerance> tolerance = usual) {
    size_t copied = 0;
    for (int round = 0; round < 200; ++round) {
      const BalancePlan next = plan(tolerance);
      if (next.moves.empty()) return copied;
      copied += carry_out(std::span(next.moves).first(std::min<size_t>(next.moves.size(), 25)));
    }
    ADD_FAILURE() << "the moves never end";
    return copied;
  }
  // The furthest that a broker is from the mean, as a share of it.
  double unevenness(int64_t Load::* figure) const {
    const std::map<NodeId, Load> loads = plan(std::nullopt).planned;
    double mean = 0;
    for (const auto& [id, load] : loads)
      mean += static_cast<double>(load.*figure) / static_cast<double>(loads.size());
    double furthest = 0;
    for (const auto& [id, load] : loads)
      furthest = std::max(furthest, std::abs(static_cast<double>(load.*figure) - mean));
    return furthest / mean;
  }
  size_t fewest_racks() const {
    size_t fewest = SIZE_MAX;
    for (const auto& [name, topic] : image.topics) {
      for (const auto& [index, each] : topic.partitions) {
        std::set<std::optional<std::string>> racks;
        for (const NodeId id : each.replicas) racks.insert(image.broker(id)->rack);
        fewest = std::min(fewest, racks.size());
      }
    }
    return fewest;
  }

  std::map<std::pair<Uuid, int32_t>, int64_t> sizes;
  std::set<NodeId> full;
};

TEST_F(Balancing, LeavesAnEvenClusterAlone) {
  start_brokers(4);
  fill("t", 40, 3);
  EXPECT_TRUE(plan().moves.empty());
  EXPECT_FALSE(has_necessary_moves(image));
}

TEST_F(Balancing, GivesNewBrokersTheirShareWithLittleMovement) {
  for (uint64_t seed = 1; seed <= 12; ++seed) {
    SCOPED_TRACE(seed);
    random = runtime::Random(seed);
    image.brokers = {};
    image.topics = {};
    const auto old_count = static_cast<int>(3 + random.below(4));
    const auto count = static_cast<int>(old_count + 1 + random.below(3));
    start_brokers(old_count);
    fill("large", 40, 3, 1000 * mebibyte);
    fill("small", 60, 2, 10 * mebibyte);
    fill("empty", 50, 3);
    for (int id = old_count + 1; id <= count; ++id) join(id);

    const auto least = static_cast<size_t>(390 * (count - old_count) / count);
    EXPECT_LE(run(), least + (least / 5));
    for (const auto figure : {&Load::leaders, &Load::replicas, &Load::bytes})
      EXPECT_LE(unevenness(figure), 0.1);
  }
}

TEST_F(Balancing, TradesLargeReplicasForSmallOnesWhereTheCountsAreEven) {
  start_brokers(4);
  fill("t", 40, 1);
  for (const auto& [index, each] : image.topic("t")->partitions)
    sizes[{image.topic("t")->id, index}] = (each.leader == NodeId(1) ? 100 : 10) * mebibyte;
  EXPECT_LE(run(), 16);
  EXPECT_EQ(unevenness(&Load::replicas), 0);
  EXPECT_LE(unevenness(&Load::bytes), 0.15) << "ten large ones do not divide by four";
}

TEST_F(Balancing, DoesNotShuffleAPartitionThatOutweighsAllOthers) {
  start_brokers(3);
  fill("huge", 1, 1, 1000 * mebibyte);
  fill("t", 8, 1);
  EXPECT_EQ(run(), 0);
}

TEST_F(Balancing, SpreadsOverRacksAndKeepsToThem) {
  for (const int id : {1, 2, 3}) join(id, "a");
  fill("t", 60, 3, 100 * mebibyte);
  for (const int id : {4, 5, 6}) join(id, "b");
  join(7, "c");
  run();
  EXPECT_EQ(fewest_racks(), 3);
  EXPECT_LE(unevenness(&Load::leaders), 0.1);
  const BalancePlan even = plan();
  for (int id = 1; id <= 6; ++id) EXPECT_EQ(even.planned.at(NodeId(id)).replicas, 20);

  ASSERT_EQ(ask(protocol::SetBrokerDutyRequest{NodeId(1), std::to_underlying(Duty::leaving)}).error_code,
            ErrorCode::none);
  EXPECT_TRUE(has_necessary_moves(image));
  EXPECT_EQ(run(std::nullopt), 20);
  EXPECT_EQ(plan().planned.at(NodeId(1)).replicas, 0);
  EXPECT_EQ(fewest_racks(), 3);
}

TEST_F(Balancing, GrowsOnlyTheTopicsThatWereGivenNoCountAndSpreadsTheirLeaders) {
  start_brokers(1);
  fill("usual", 30, -1);
  fill("lone", 3, 1);
  EXPECT_FALSE(has_necessary_moves(image));
  for (const int id : {2, 3}) join(id);
  EXPECT_TRUE(has_necessary_moves(image));
  EXPECT_EQ(run(std::nullopt), 60);
  EXPECT_EQ(image.partition("lone", 0)->replicas, nodes({1}));
  EXPECT_EQ(unevenness(&Load::leaders), 0);
}

TEST_F(Balancing, ALoneBrokerShedsTheReplicasOfAnUnregisteredOne) {
  start_brokers(2);
  fill("t", 2, 2);
  ASSERT_EQ(ask(protocol::UnregisterBrokerRequest{NodeId(2)}).error_code, ErrorCode::none);
  ASSERT_EQ(ask(protocol::SetReplicaCountRequest{"t", 1}).error_code, ErrorCode::none);
  EXPECT_TRUE(has_necessary_moves(image));
  run(std::nullopt);
  EXPECT_EQ(partition().replicas, nodes({1}));
}

TEST_F(Balancing, GivesACordonedBrokerNothing) {
  start_brokers(2);
  fill("t", 12, 1);
  join(3);
  image.brokers.edit(NodeId(3))->cordoned_directories = registration(3).log_dirs;
  EXPECT_EQ(run(), 0);
}

TEST_F(Balancing, SaysWhyItWaits) {
  start_brokers(3);
  fill("t", 12, 3, mebibyte);
  join(4);
  stop(2);
  EXPECT_TRUE(plan().moves.empty());
  EXPECT_TRUE(plan().obstacle.value_or("").starts_with("broker 2 is down"));

  full.insert(NodeId(4));
  ASSERT_EQ(ask(protocol::SetBrokerDutyRequest{NodeId(2), std::to_underlying(Duty::leaving)}).error_code,
            ErrorCode::none);
  EXPECT_TRUE(plan(std::nullopt).moves.empty());
  EXPECT_TRUE(plan(std::nullopt).obstacle.value_or("").starts_with("broker 4 lacks the disk space"));
}

}  // namespace
}  // namespace skidway::controller
