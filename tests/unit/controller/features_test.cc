#include "controller/features.h"

#include <gtest/gtest.h>

#include "metadata/features.h"

namespace skidway::controller {
namespace {

using protocol::UpdateFeaturesRequest;

constexpr int8_t upgrade = 1;
constexpr int8_t safe_downgrade = 2;
constexpr int8_t unsafe_downgrade = 3;
const std::string eligible(metadata::eligible_replicas_feature);

class Features : public testing::Test {
 protected:
  Features() {
    image.features = {{"metadata.version", 22}, {"transaction.version", 2}};
    image.brokers[NodeId(2)].features = metadata::supported_features();
    image.controllers[NodeId(3)].features = metadata::supported_features();
  }

  Draft draft() { return {{settings, sessions, random, "cluster", kraft_version, Offset(10)}, image}; }
  // The refusal's message, or nothing.
  std::string apply(const UpdateFeaturesRequest& request) {
    Draft deciding = draft();
    if (const Verdict<> checked = check_update(deciding, voters, request); !checked)
      return checked.error().message;
    EXPECT_EQ(decide(deciding, request).results.size(), request.feature_updates.size());
    image = deciding.image();
    return "";
  }
  std::string set(const std::string& feature, int16_t level, int8_t type = upgrade) {
    return apply({.feature_updates = {{feature, level, false, type}}});
  }

  config::Settings settings = config::Settings::from({}).value();
  Sessions sessions;
  runtime::Random random{1};
  metadata::Image image;
  raft::VoterSet voters{{{{NodeId(1)}}, {{NodeId(3)}}}};
  int16_t kraft_version = 0;
};

TEST_F(Features, NeedTheSupportOfEveryRegisteredNodeAndEveryVoter) {
  EXPECT_TRUE(set("group.version", 2).contains("controller 1 has only the levels 0 to 1"));
  EXPECT_TRUE(set("group.version", -1).contains("has only the levels"));
  EXPECT_TRUE(set("share.version", 1).contains("has only the levels 0 to 0"));
  EXPECT_TRUE(set("skidway.version", 1).contains("no such feature"));
  EXPECT_TRUE(set("typo", 0).contains("no such feature"));
  image.controllers[NodeId(3)].features.erase("group.version");
  EXPECT_TRUE(set("group.version", 1).contains("controller 3 has only"));
  image.brokers[NodeId(2)].features.erase("group.version");
  EXPECT_TRUE(set("group.version", 1).contains("broker 2 has only"));
  image.controllers.erase(NodeId(3));
  EXPECT_TRUE(set("kraft.version", 1).contains("controller 3 has not registered"));
}

TEST_F(Features, GoDownOnlyWhenAskedToAndWhereNothingIsLost) {
  EXPECT_TRUE(set("transaction.version", 1).contains("ask for a downgrade"));
  EXPECT_TRUE(set("transaction.version", 1, 9).contains("upgrade type 9"));
  EXPECT_EQ(set("transaction.version", 1, safe_downgrade), "");
  EXPECT_TRUE(set("transaction.version", 2, safe_downgrade).contains("a downgrade was asked for"));
  EXPECT_EQ(apply({.feature_updates = {{"transaction.version", 0, true}}}), "");
  EXPECT_FALSE(image.features.contains("transaction.version"));

  EXPECT_EQ(set("metadata.version", 29), "");
  EXPECT_EQ(set("metadata.version", 23, safe_downgrade), "");
  EXPECT_TRUE(set("metadata.version", 22, safe_downgrade).contains("only level 23 and later"));
  EXPECT_TRUE(set("metadata.version", 22, unsafe_downgrade).contains("only level 23 and later"));
  kraft_version = 1;
  EXPECT_TRUE(set("kraft.version", 0, unsafe_downgrade).contains("never becomes static"));
}

TEST_F(Features, ChangeAllTogetherOrNotAtAll) {
  const metadata::Image before = image;
  EXPECT_TRUE(apply({.feature_updates = {{"group.version", 1}, {eligible, 1}}})
                  .contains("needs metadata.version 23"));
  EXPECT_TRUE(apply({.feature_updates = {{"group.version", 1}, {"group.version", 1}}}).contains("twice"));
  EXPECT_EQ(apply({.feature_updates = {{"group.version", 1}}, .validate_only = true}), "");
  EXPECT_EQ(set("kraft.version", 1), "");
  EXPECT_TRUE(image == before);
  EXPECT_EQ(apply({.feature_updates = {{eligible, 1}, {"metadata.version", 23}}}), "");
  EXPECT_EQ(image.feature_level(eligible), 1);
}

TEST_F(Features, TrackingEligibleReplicasMakesTheMinimumIsrClusterWide) {
  image.configs[{metadata::ConfigResource::broker, "2"}]["min.insync.replicas"] = "3";
  ASSERT_EQ(set("metadata.version", 23), "");
  ASSERT_EQ(set(eligible, 1), "");
  EXPECT_TRUE(image.broker_configs(NodeId(2)).empty());
  EXPECT_EQ(image.cluster_configs().at("min.insync.replicas"), "2");
}

TEST_F(Features, AControllerIsUnregisteredOnceAndNotByItself) {
  const auto unregister = [&](int id) {
    Draft deciding = draft();
    const ErrorCode code = decide(deciding, protocol::UnregisterControllerRequest{NodeId(id)}).error_code;
    image = deciding.image();
    return code;
  };
  EXPECT_EQ(unregister(3), ErrorCode::unsupported_version);
  ASSERT_EQ(set("metadata.version", metadata::newest_metadata_version), "");
  EXPECT_EQ(unregister(1), ErrorCode::invalid_request);
  EXPECT_EQ(unregister(3), ErrorCode::none);
  EXPECT_EQ(unregister(3), ErrorCode::controller_id_not_registered);
}

}  // namespace
}  // namespace skidway::controller
