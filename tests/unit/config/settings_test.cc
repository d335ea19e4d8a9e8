#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>

#include "config/table.h"

namespace skidway::config {
namespace {

Properties properties(std::string_view text) { return parse_properties(text, "f").value(); }

const std::string combined =
    "process.roles=broker,controller\nnode.id=1\ncontroller.quorum.voters=1@a:9093,2@b:9093\n"
    "listeners=PLAINTEXT://:9092,CONTROLLER://:9093\ncontroller.listener.names=CONTROLLER\n";

Description named(const std::vector<Description>& descriptions, std::string_view name) {
  const auto found = std::ranges::find(descriptions, name, &Description::name);
  return found == descriptions.end() ? Description{} : *found;
}

TEST(Properties, AreReadAsJavaReadsThem) {
  EXPECT_EQ(
      properties("\xEF\xBB\xBF"
                 "a=1\r\n  b : 2  \rc 3\n# not\\\nd=x\\\n   #y\n! not=this\ne\nf\\ g\\==\\u00e9\\t\\\\\n"
                 "h=\\ud83d\\ude00\ni==:\na=4\\"),
      (Properties{{"a", "4"},
                  {"b", "2"},
                  {"c", "3"},
                  {"d", "x#y"},
                  {"e", ""},
                  {"f g=", "é\t\\"},
                  {"h", "😀"},
                  {"i", "=:"}}));
}

TEST(Properties, ErrorsNameTheFileAndTheLine) {
  EXPECT_TRUE(parse_properties("a=1\\\n2\nb=C:\\users", "x.properties")
                  .error()
                  .message.contains("x.properties, line 3"));
  EXPECT_TRUE(
      parse_properties(std::string("\xFF\xFEx\0=\0", 6), "x").error().message.contains("x is in UTF-16"));
}

TEST(Properties, AnyEscapedEntryComesBack) {
  EXPECT_TRUE(rc::check([](const std::vector<uint8_t>& letters) {
    std::string plain = "k";
    std::string escaped = "k";
    for (const uint8_t letter : letters) {
      plain += static_cast<char>(letter % 128);
      escaped += fmt::format("\\u{:04x}\\\r\n  ", letter % 128);
    }
    RC_ASSERT(properties(escaped + " = " + escaped + "!") == (Properties{{plain, plain + "!"}}));
  }));
}

TEST(Table, EveryKeyIsThereOnceAndItsDefaultIsValid) {
  for (const Setting& setting : table()) {
    EXPECT_TRUE(setting.key.empty() || find_setting(setting.key) == &setting) << setting.key;
    EXPECT_TRUE(!setting.default_value || setting.parse(setting.key, *setting.default_value)) << setting.key;
  }
}

TEST(Settings, NothingGivesOneCombinedNodeOnLoopback) {
  Settings settings = Settings::from({}).value();
  EXPECT_TRUE(settings.alone && settings.is_broker && settings.is_controller);
  EXPECT_EQ(settings.node_id, NodeId(1));
  EXPECT_EQ(settings.advertised_listener("PLAINTEXT")->endpoint, (Endpoint{"localhost", 9092}));
  EXPECT_EQ(settings.listener("CONTROLLER")->endpoint, (Endpoint{"127.0.0.1", 0}));
  EXPECT_EQ(settings.metadata_log_dir, "./skidway-data");
  EXPECT_EQ(settings.log_ack_durability, Durability::disk);
  EXPECT_EQ(settings.founding_min_insync_replicas, 2);
  EXPECT_FALSE(settings.default_replication_factor);
  EXPECT_EQ(settings.broker_session_timeout, 1500ms);
  EXPECT_EQ(settings.kafka_broker_session_timeout, 9s);
  settings.set_bound_port("CONTROLLER", 4000);
  EXPECT_EQ(settings.advertised_listener("CONTROLLER")->endpoint.port, 4000);
}

TEST(Settings, GivenValuesAreTyped) {
  const Settings settings =
      Settings::from(properties(combined + "log.dirs= /a/ , /b\nlog.ack.durability=PAGE-CACHE\n"
                                           "auto.create.topics.enable=False\ndefault.replication.factor=2\n"
                                           "replica.lag.time.max.ms=9223372036854775807\nbroker.rack=r\n"
                                           "broker.heartbeat.interval.ms=2000\nssl.client.auth=none"))
          .value();
  EXPECT_EQ(settings.log_dirs, (std::vector<std::string>{"/a", "/b"}));
  EXPECT_EQ(settings.log_ack_durability, Durability::page_cache);
  EXPECT_FALSE(settings.auto_create_topics_enable);
  EXPECT_EQ(settings.default_replication_factor, 2);
  EXPECT_GT(Duration(settings.replica_lag_time_max), 10'000h);
  EXPECT_EQ(settings.broker_rack, "r");
  EXPECT_EQ(settings.broker_heartbeat_interval, 300ms);
  EXPECT_EQ(settings.controller_quorum_voters.at(NodeId(2)), (Endpoint{"b", 9093}));
  EXPECT_EQ(settings.advertised_listener("CONTROLLER")->endpoint, (Endpoint{"a", 9093}));
}

TEST(Settings, AMistakeNamesItsKeyAndTheRemedy) {
  const std::pair<std::string, std::string> cases[] = {
      {"num.partitions=0", "num.partitions=0 is not valid: use a whole number from 1"},
      {"num.io.threads=many", "num.io.threads=many is not valid"},
      {"log.ack.durability=ram", "use one of disk, page-cache"},
      {"process.roles=", "process.roles is missing"},
      {"node.id=3", "node.id=3, is not among them"},
      {"broker.id=2", "broker.id=2: it differs from node.id=1"},
      {"process.roles=broker", "is a voter but not a controller"},
      {"process.roles=controller", "this node is only a controller"},
      {"controller.quorum.voters=a:1", "write id@host:port"},
      {"listeners=PLAINTEXT://:9092", "a controller needs CONTROLLER://host:port"},
      {"listeners=PLAINTEXT://:1,CONTROLLER://:1", "share a port"},
      {"listeners=PLAINTEXT://0.0.0.0:1,CONTROLLER://:2", "set advertised.listeners"},
      {"listeners=IN://:1,CONTROLLER://:2", "add IN:PLAINTEXT to listener.security.protocol.map"},
      {"listeners=SASL_SSL://:1,CONTROLLER://:2", "listener CONTROLLER has no protocol"},
      {"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:TLS", "'CONTROLLER:TLS' in"},
      {"security.inter.broker.protocol=SSL\ninter.broker.listener.name=A", "is set as well"},
      {"inter.broker.listener.name=CONTROLLER", "name one of the broker's advertised listeners"},
      {"log.dirs=/a,/a/", "is there twice"},
      {"replica.lag.time.max.ms=100", "above replica.lag.time.max.ms=100"},
      {"authorizer.class.name=x.Y", "StandardAuthorizer"},
      {"remote.log.storage.system.enable=TRUE", "asks for tiered storage"},
      {"delegation.token.secret.key=secret", "secret.key=[hidden] asks for delegation tokens"},
      {"listener.name.in.plain.sasl.server.callback.handler.class=x.Y", "there are no Java plug-ins"},
      {"sasl.kerberos.service.name=kafka", "asks for Kerberos"},
  };
  for (const auto& [line, expected] : cases) {
    const Result<Settings> settings = Settings::from(properties(combined + line));
    ASSERT_FALSE(settings) << line;
    EXPECT_TRUE(settings.error().message.contains(expected)) << settings.error().message;
  }
}

TEST(Settings, KeysThatDoNothingAreNamed) {
  struct Lines : LogSink {
    bool wants(Severity) const override { return true; }
    void write(Severity, std::string_view, std::string_view line) override { all.emplace_back(line); }
    std::vector<std::string> all;
  } lines;
  Settings::from(properties("num.partitons=3\nnum.io.threads=4\nmax.connections=1\nnode.id=7"))
      ->report_unused_keys(Logger(lines, "config"));
  EXPECT_EQ(lines.all, (std::vector<std::string>{
                           "Unknown setting num.partitons is ignored: did you mean num.partitions?",
                           "These settings have no effect yet: max.connections",
                           "These settings have no meaning in skidway: num.io.threads"}));
}

TEST(TopicSettings, TheStrongestPlaceWins) {
  const Properties topic{{"cleanup.policy", "Compact, delete"}, {"segment.bytes", "nonsense"}};
  const Properties broker{{"message.max.bytes", "5"}};
  const Properties cluster{{"message.max.bytes", "6"}, {"min.insync.replicas", "2"}};
  const Properties file{
      {"min.insync.replicas", "3"}, {"log.retention.minutes", "2"}, {"compression.type", "lz4"}};
  const TopicSettings settings = TopicSettings::resolve(topic, {broker, cluster, file});
  EXPECT_TRUE(settings.cleanup_compact && settings.cleanup_delete);
  EXPECT_EQ(settings.segment_bytes, 1 << 30);
  EXPECT_EQ(settings.segment_ms, 604'800'000);
  EXPECT_EQ(settings.max_message_bytes, 5);
  EXPECT_EQ(settings.min_insync_replicas, 2);
  EXPECT_EQ(settings.retention_ms, 120'000);
  EXPECT_EQ(settings.compression_type, CompressionType::lz4);

  const std::vector<Description> described = describe_topic(topic, {broker, cluster, file});
  EXPECT_EQ(named(described, "retention.ms").value, "120000");
  EXPECT_EQ(named(described, "retention.ms").source, Source::file);
  EXPECT_EQ(named(described, "cleanup.policy").source, Source::topic);
  EXPECT_EQ(named(described, "remote.storage.enable").value, "false");
  EXPECT_EQ(named(described, "min.insync.replicas").synonyms,
            (std::vector<Synonym>{{"min.insync.replicas", "2", Source::cluster_default},
                                  {"min.insync.replicas", "3", Source::file},
                                  {"min.insync.replicas", "1", Source::default_value}}));
}

TEST(TopicSettings, BadOnesAreRefused) {
  EXPECT_TRUE(validate_topic_settings({{"retention.ms", "-1"}, {"cleanup.policy", "compact"}}));
  EXPECT_TRUE(
      validate_topic_settings({{"retension.ms", "1"}}).error().message.contains("mean retention.ms?"));
  EXPECT_FALSE(validate_topic_settings({{"segment.bytes", "14"}}));
  EXPECT_FALSE(validate_topic_settings({{"min.cleanable.dirty.ratio", "nan"}}));
  EXPECT_FALSE(validate_topic_settings({{"remote.storage.enable", "true"}}));
  EXPECT_FALSE(validate_topic_settings({{"min.compaction.lag.ms", "2"}, {"max.compaction.lag.ms", "1"}}));
}

TEST(DescribeBroker, ShowsSourcesAndHidesSecrets) {
  const Settings settings = Settings::from(properties("num.partitions=+3\nmy.token=secret")).value();
  const std::vector<Description> described = describe_broker(settings, {{"ssl.key.password", "secret"}}, {});
  EXPECT_EQ(named(described, "num.partitions").value, "3");
  EXPECT_EQ(named(described, "num.partitions").source, Source::file);
  EXPECT_TRUE(named(described, "num.partitions").read_only);
  EXPECT_EQ(named(described, "log.dir").value, "./skidway-data");
  EXPECT_EQ(named(described, "log.dir").synonyms.size(), 1);
  for (const char* key : {"my.token", "ssl.key.password"}) {
    EXPECT_TRUE(named(described, key).sensitive);
    EXPECT_FALSE(named(described, key).value);
    EXPECT_FALSE(named(described, key).synonyms.at(0).value);
  }
}

}  // namespace
}  // namespace skidway::config
