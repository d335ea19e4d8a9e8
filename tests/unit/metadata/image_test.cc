#include <gtest/gtest.h>

#include "metadata/features.h"
#include "metadata/loader.h"
#include "metadata/records.h"

namespace skidway::metadata {
namespace {

using namespace protocol;
using namespace std::string_view_literals;

constexpr Uuid orders{1, 1};
constexpr Uuid other{2, 2};

TEST(SharedMap, BehavesAsAMapAndLeavesItsCopiesAlone) {
  runtime::Random random(3);
  SharedMap<int, int> map;
  std::map<int, int> model;
  std::vector<std::pair<SharedMap<int, int>, std::map<int, int>>> versions;
  for (int step = 0; step < 6000; ++step) {
    const auto key = static_cast<int>(random.below(600));
    ASSERT_EQ(map.find(key) != nullptr, model.contains(key));
    if (random.below(6000) < static_cast<uint64_t>(step)) {
      map.erase(key);
      model.erase(key);
    } else {
      map[key] = model[key] = step;
    }
    if (random.one_in(100)) versions.emplace_back(map, model);
  }
  for (const auto& [copy, expected] : versions) {
    using Entries = std::vector<std::pair<int, int>>;
    Entries entries;
    for (const auto& entry : copy) entries.push_back(entry);
    EXPECT_EQ(entries, Entries(expected.begin(), expected.end()));
    EXPECT_EQ(copy.size(), expected.size());
  }
}

TEST(Records, AreFramedInTheVersionThatTheClusterHas) {
  EXPECT_EQ(encode_record(FeatureLevelRecord{"f", 33}, 33).text(), "\1\x0c\0\2f\0\x21\0"sv);
  EXPECT_EQ(encode_record(PartitionRecord{}, 22).data()[2], 1);
  EXPECT_EQ(encode_record(PartitionRecord{}, 23).data()[2], 2);
  EXPECT_EQ(encode_record(RegisterBrokerRecord{}, 29).data()[2], 3);
  EXPECT_EQ(encode_record(RegisterBrokerRecord{}, 30).data()[2], 4);
}

TEST(Features, ThoseThatANodeLacksAreNamed) {
  EXPECT_TRUE(check_features({{"metadata.version", 21}, {"share.version", 0}}, supported_features()));
  EXPECT_EQ(
      check_features({{"metadata.version", 20}, {"share.version", 1}}, supported_features()).error().message,
      "the cluster has finalized metadata.version=20 (the node has 21 to 33), share.version=1 (the node has "
      "only 0)");
}

class Loading : public testing::Test {
 protected:
  Loading() {
    loader.subscribe(
        [this](const std::shared_ptr<const Image>&, const Delta& delta) { deltas.push_back(delta); });
  }

  static std::vector<Bytes> encoded(const Records& records) {
    std::vector<Bytes> values;
    for (const Record& record : records) values.push_back(encode_record(record, newest_metadata_version));
    return values;
  }
  void commit_values(std::vector<Bytes> values) {
    const Offset base = std::exchange(end, end + std::ssize(values));
    loader.on_commit({.base_offset = base, .end_offset = end, .records = std::move(values)});
    loader.on_caught_up();
  }
  void commit(const Records& records) { commit_values(encoded(records)); }
  void create_orders() { commit({version, TopicRecord{"orders", orders}, partition(0), partition(1)}); }
  static PartitionRecord partition(int32_t index) {
    const std::vector replicas = {NodeId(1), NodeId(2)};
    return {.partition_id = index,
            .topic_id = orders,
            .replicas = replicas,
            .isr = replicas,
            .leader = NodeId(1),
            .leader_epoch = LeaderEpoch(0),
            .partition_epoch = 0};
  }

  const FeatureLevelRecord version{"metadata.version", newest_metadata_version};
  std::vector<Error> failures;
  std::vector<Delta> deltas;
  Loader loader{[this](Error error) { failures.push_back(std::move(error)); }};
  Offset end{0};
};

TEST_F(Loading, AChangeIsNamedAndLeavesEarlierImagesAlone) {
  commit({NoOpRecord{}});
  EXPECT_FALSE(loader.caught_up());
  create_orders();
  EXPECT_TRUE(deltas.at(0).everything);
  const std::shared_ptr<const Image> before = loader.image();

  commit({PartitionChangeRecord{
      .partition_id = 1, .topic_id = orders, .isr = std::vector{NodeId(2)}, .leader = NodeId(2)}});
  EXPECT_EQ(deltas.at(1), (Delta{.partitions = {{orders, {1}}}}));
  commit({PartitionChangeRecord{
      .partition_id = 1, .topic_id = orders, .isr = std::vector{NodeId(2), NodeId(1)}}});
  const Partition& changed = *loader.image()->partition("orders", 1);
  EXPECT_EQ(changed.leader, NodeId(2));
  EXPECT_EQ(changed.leader_epoch, LeaderEpoch(1));
  EXPECT_EQ(changed.partition_epoch, 2);
  EXPECT_EQ(loader.image()->offset, end - 1);
  EXPECT_EQ(before->topic(orders)->partition(1)->leader, NodeId(1));
}

TEST_F(Loading, ATopicOfTheSameNameIsAnotherTopic) {
  create_orders();
  commit({ConfigRecord{ConfigResource::topic, "orders", "retention.ms", "1"}});
  EXPECT_EQ(loader.image()->topic_configs("orders").at("retention.ms"), "1");
  commit({partition(2), RemoveTopicRecord{orders}, TopicRecord{"orders", other}});
  EXPECT_EQ(deltas.back(), (Delta{.removed_topics = {{"orders", orders}}}));
  EXPECT_EQ(loader.image()->topic(orders), nullptr);
  EXPECT_TRUE(loader.image()->topic_configs("orders").empty());
  EXPECT_EQ(loader.image()->partition_count, 0U);
}

TEST_F(Loading, TransactionsShowWholeOrNotAtAll) {
  commit({version});
  commit({BeginTransactionRecord{}, TopicRecord{"other", other}});
  EXPECT_EQ(loader.committed().topic("other"), nullptr);
  commit({AbortTransactionRecord{}, BeginTransactionRecord{}, TopicRecord{"orders", orders}});
  EXPECT_EQ(deltas.size(), 1U);
  commit({partition(0), EndTransactionRecord{}});
  EXPECT_EQ(loader.image()->topic("other"), nullptr);
  EXPECT_EQ(loader.image()->topic("orders")->partition_count(), 1);
}

TEST_F(Loading, ASnapshotRebuildsTheImageWithRecordsOfOtherKinds) {
  create_orders();
  const std::vector<NodeId> second{NodeId(2)};
  commit({FeatureLevelRecord{"eligible.leader.replicas.version", 1},
          RegisterBrokerRecord{.broker_id = NodeId(1),
                               .incarnation_id = other,
                               .broker_epoch = BrokerEpoch(4),
                               .end_points = {{"A", "host", 1, 0}},
                               .features = {{"f", 0, 2}},
                               .rack = "north",
                               .fenced = false,
                               .in_controlled_shutdown = true,
                               .log_dirs = {orders}},
          RegisterControllerRecord{
              .controller_id = NodeId(9), .incarnation_id = orders, .end_points = {{"C", "host", 2, 0}}},
          PartitionChangeRecord{.partition_id = 1,
                                .topic_id = orders,
                                .isr = std::vector<NodeId>(),
                                .leader = NodeId(),
                                .adding_replicas = second,
                                .leader_recovery_state = leader_recovering,
                                .eligible_leader_replicas = second,
                                .last_known_elr = second},
          ConfigRecord{ConfigResource::topic, "orders", "retention.ms", "1"},
          ProducerIdsRecord{NodeId(1), BrokerEpoch(4), ProducerId(2000)}});
  const Bytes quota = Bytes::copy_of("\1\x0e\0whatever it says"sv);
  commit_values({quota});

  const std::vector<Bytes> records = loader.capture()();
  EXPECT_TRUE(records.back() == quota);
  Loader restarted([](const Error& error) { ADD_FAILURE() << error.message; });
  restarted.on_snapshot({.end_offset = end, .records = records});
  EXPECT_TRUE(restarted.committed() == *loader.image());

  commit({BeginTransactionRecord{}});
  EXPECT_FALSE(loader.capture());
}

TEST_F(Loading, ASnapshotNamesTheTopicsThatItLacks) {
  create_orders();
  loader.on_snapshot({.end_offset = Offset(50), .records = encoded({version, TopicRecord{"other", other}})});
  loader.on_caught_up();
  EXPECT_EQ(deltas.back(), (Delta{.everything = true, .removed_topics = {{"orders", orders}}}));
  EXPECT_EQ(loader.image()->offset, Offset(49));
}

TEST_F(Loading, OtherKindsOfRecordPassButAclsAreNoticed) {
  commit({version});
  commit_values({Bytes::copy_of("\1\x0e\0a quota"sv)});
  EXPECT_TRUE(deltas.at(1).empty());
  commit({AccessControlEntryRecord{.id = other}});
  EXPECT_FALSE(loader.image()->acls.empty());
  commit({RemoveAccessControlEntryRecord{other}});
  EXPECT_TRUE(loader.image()->acls.empty());
  EXPECT_TRUE(failures.empty());
}

TEST_F(Loading, AContradictionStopsItForGood) {
  commit({version});
  commit({NoOpRecord{}, partition(0)});
  commit({TopicRecord{"orders", orders}});
  ASSERT_EQ(failures.size(), 1U);
  EXPECT_NE(failures[0].message.find("at offset 2: there is no topic"), std::string::npos);
  EXPECT_EQ(deltas.size(), 1U);
}

}  // namespace
}  // namespace skidway::metadata
