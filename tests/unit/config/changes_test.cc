#include "config/changes.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "config/group_settings.h"
#include "config/security.h"
#include "config/table.h"

namespace skidway::config {
namespace {

std::string complaint(Scope scope, const std::string& key, const std::string& value) {
  const Result<> valid = validate_edits(scope, {}, {{key, value}});
  return valid ? "" : valid.error().message;
}

TEST(Changes, AListStartsFromItsDefault) {
  const std::string key = "cleanup.policy";
  EXPECT_EQ(edited_list(Scope::topic, {}, key, Operation::append, "compact, delete,compact").value(),
            "delete,compact");
  EXPECT_EQ(edited_list(Scope::topic, {}, key, Operation::subtract, "delete").value(), "");
  EXPECT_EQ(edited_list(Scope::topic, {{key, ""}}, key, Operation::append, "compact").value(), "compact");
  EXPECT_FALSE(edited_list(Scope::broker, {}, key, Operation::append, "compact"));
  EXPECT_FALSE(edited_list(Scope::topic, {}, "retention.ms", Operation::append, "1"));
}

TEST(Changes, WhatAKafkaNodeCouldNotReadIsRefused) {
  EXPECT_NE(complaint(Scope::topic, "compression.type", "LZ4"), "");
  EXPECT_NE(complaint(Scope::topic, "cleanup.policy", "compact,,delete"), "");
  EXPECT_NE(complaint(Scope::topic, "min.cleanable.dirty.ratio", "0x1"), "");
  EXPECT_NE(complaint(Scope::broker, "log.cleaner.io.max.bytes.per.second", "inf"), "");
  EXPECT_EQ(complaint(Scope::topic, "cleanup.policy", " compact , delete "), "");
  EXPECT_EQ(complaint(Scope::topic, "preallocate", "TRUE"), "");
  EXPECT_TRUE(Settings::from({{"compression.type", "LZ4"}}));
}

TEST(Changes, AnInheritedMistakeDoesNotBlockOthers) {
  EXPECT_TRUE(validate_edits(Scope::topic, {{"message.format.version", "2.8"}}, {{"flush.ms", "1"}}));
  const Properties current{{"max.compaction.lag.ms", "5"}};
  EXPECT_FALSE(validate_edits(Scope::topic, current, {{"min.compaction.lag.ms", "6"}}));
  EXPECT_TRUE(validate_edits(Scope::topic, current,
                             {{"min.compaction.lag.ms", "6"}, {"max.compaction.lag.ms", std::nullopt}}));
}

TEST(Changes, ARefusalNamesTheRemedy) {
  EXPECT_TRUE(complaint(Scope::broker, "log.retention.hours", "1").ends_with("set log.retention.ms"));
  EXPECT_TRUE(complaint(Scope::broker, "log.ack.durability", "disk").ends_with("restart the node"));
  EXPECT_TRUE(complaint(Scope::broker, "listener.name.a.message.max.bytes", "1").contains("one listener"));
  EXPECT_TRUE(complaint(Scope::topic, "log.retention.ms", "1").ends_with("mean retention.ms?"));
}

TEST(Changes, SecretsAreInNoMessage) {
  for (const std::string key : {"ssl.key.password", "listener.name.a.plain.sasl.jaas.config", "my.token"}) {
    for (const Scope scope : {Scope::topic, Scope::broker}) {
      EXPECT_FALSE(complaint(scope, key, "hunter2").contains("hunter2"));
      EXPECT_FALSE(summarize_edits(scope, {{key, "hunter2"}}).contains("hunter2"));
    }
  }
  EXPECT_EQ(
      summarize_edits(Scope::broker, {{"log.roll.ms", "5"}, {"max.connections", "1"}, {"x", std::nullopt}}),
      "log.roll.ms=5, max.connections=1 (no effect in skidway), x removed");
}

TEST(Changes, WhatIsShownAsAlterableHasAMemberThatFollows) {
  for (const Setting& setting : table()) {
    if (!setting.dynamic || setting.effect != Effect::applied) continue;
    EXPECT_TRUE(setting.store || setting.store_for_topic || is_store_key(setting.key) ||
                setting.topic_key == "cleanup.policy" ||
                setting.key == "group.consumer.assignment.interval.ms" || setting.key == "balancer.running")
        << setting.key;
  }
}

TEST(DynamicSettings, TheStrongestValidValueWins) {
  const std::string key = "log.cleaner.backoff.ms";
  const Settings file = Settings::from({{key, "1"}}).value();
  EXPECT_EQ(file.with_dynamic({{key, "3"}}, {{key, "2"}}).log_cleaner_backoff, 3ms);
  EXPECT_EQ(file.with_dynamic({{key, "soon"}}, {{key, "2"}}).log_cleaner_backoff, 2ms);
  EXPECT_EQ(file.with_dynamic({{key, "3"}}, {}).with_dynamic({}, {}).log_cleaner_backoff, 1ms);
  EXPECT_EQ(file.with_dynamic({}, {{"log.cleaner.io.max.bytes.per.second", "1.5e3"}})
                .log_cleaner_io_max_bytes_per_second,
            1500);
}

TEST(DynamicSettings, AValueThatIsNotFollowedIsNotShown) {
  const Settings file = Settings::from({}).value();
  const Properties recorded{{"num.partitions", "7"}};
  EXPECT_EQ(file.with_dynamic(recorded, {}).num_partitions, 1);
  const std::vector<Description> described = describe_broker(file, recorded, {});
  EXPECT_EQ(std::ranges::find(described, "num.partitions", &Description::name)->value, "1");
}

TEST(DynamicSettings, AnEmptyPolicyKeepsEverythingAndTheInternalSegmentSizeWins) {
  const TopicSettings topic =
      TopicSettings::resolve({{"cleanup.policy", ""}, {"internal.segment.bytes", "100"}});
  EXPECT_FALSE(topic.cleanup_delete || topic.cleanup_compact);
  EXPECT_EQ(topic.segment_bytes, 100);
}

TEST(Changes, AGroupFollowsItsOwnSettingsAndThenTheBrokersWithinTheirBounds) {
  const Properties none;
  const Properties cluster{{"group.consumer.assignment.interval.ms", "200"}};
  const Properties file{{"group.consumer.max.session.timeout.ms", "50000"}};
  const BrokerLayers broker{none, cluster, file};
  EXPECT_EQ(GroupSettings::resolve({}, broker).assignment_interval, 200ms);
  const GroupSettings own = GroupSettings::resolve({{"consumer.assignment.interval.ms", "0"},
                                                    {"consumer.session.timeout.ms", "60000"},
                                                    {"consumer.heartbeat.interval.ms", "often"}},
                                                   broker);
  EXPECT_EQ(own.assignment_interval, 0ms);
  EXPECT_EQ(own.session_timeout, 50s);
  EXPECT_EQ(own.heartbeat_interval, 5s);
}

}  // namespace
}  // namespace skidway::config
