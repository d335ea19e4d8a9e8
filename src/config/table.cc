#include "config/table.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <type_traits>

namespace skidway::config {
namespace {

template <class Member>
void assign(Member& member, const Value& value) {
  if constexpr (std::is_same_v<Member, std::optional<std::string>>) {
    member = value.text;
  } else if constexpr (std::is_same_v<Member, std::optional<int16_t>>) {
    member = static_cast<int16_t>(value.number);
  } else if constexpr (std::is_same_v<Member, ReplicaList>) {
    member = ReplicaList::parse(value.text);
  } else if constexpr (std::is_same_v<Member, double>) {
    member = value.real;
  } else if constexpr (std::is_same_v<Member, NodeId>) {
    member = NodeId(static_cast<int32_t>(value.number));
  } else if constexpr (requires { typename Member::period; }) {
    // The largest long is a common way to say "never", and would overflow a deadline.
    constexpr Member longest = std::chrono::days(20'000);
    member = std::clamp(Member(value.number), -longest, longest);
  } else {
    member = static_cast<Member>(value.number);
  }
}

// Spells a row.
struct Row {
  Setting setting;

  constexpr Row& range(int64_t minimum, std::optional<int64_t> maximum = std::nullopt) {
    setting.minimum = minimum;
    setting.maximum = maximum;
    return *this;
  }
  constexpr Row& one_of(std::string_view choices) {
    setting.choices = choices;
    return *this;
  }
  constexpr Row& only(bool (*accepts)(const Value&), std::string_view in_words) {
    setting.accepts = accepts;
    setting.accepted = in_words;
    return *this;
  }
  constexpr Row& topic(std::string_view key, int64_t units = 1) {
    setting.topic_key = key;
    setting.topic_units = units;
    return *this;
  }
  constexpr Row& changeable() {
    setting.dynamic = true;
    return *this;
  }
  constexpr Row& unlisted() {
    setting.hidden = true;
    return *this;
  }
  template <auto member>
  constexpr Row& into() {
    if constexpr (std::is_invocable_v<decltype(member), Settings&>) {
      setting.store = [](Settings& settings, const Value& value) { assign(settings.*member, value); };
    } else {
      setting.store_for_topic = [](TopicSettings& topic, const Value& value) {
        assign(topic.*member, value);
      };
    }
    return *this;
  }
  constexpr Setting says(std::string_view sentence) {
    setting.sentence = sentence;
    return setting;
  }
};

template <Effect effect>
constexpr Row row(std::string_view key, Type type, std::optional<std::string_view> default_value) {
  return {{effect, key, type, default_value}};
}
constexpr auto applied = row<Effect::applied>;
constexpr auto pending = row<Effect::pending>;
constexpr auto meaningless = row<Effect::meaningless>;
constexpr auto refused = row<Effect::refused>;
constexpr std::nullopt_t unset = std::nullopt;
using enum Type;

bool is_not_zero(const Value& value) { return value.number != 0; }
bool is_positive(const Value& value) { return value.real > 0; }

bool is_https_or_empty(const Value& value) {
  return value.text.empty() || absl::EqualsIgnoreCase(value.text, "https");
}

bool names_oauth_class(const Value& value, const std::string& name) {
  const std::string package = "org.apache.kafka.common.security.oauthbearer.";
  return value.text.empty() || value.text == package + name || value.text == package + "secured." + name;
}
bool is_token_validator(const Value& value) {
  return names_oauth_class(value, "OAuthBearerValidatorCallbackHandler");
}
bool is_token_login(const Value& value) {
  return names_oauth_class(value, "OAuthBearerLoginCallbackHandler");
}

bool names_replicas(const Value& value) {
  const auto is_number = [](std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
  };
  return value.text == "*" || std::ranges::all_of(split_list(value.text), [&](std::string_view item) {
           const size_t colon = item.find(':');
           return colon != std::string_view::npos && is_number(item.substr(0, colon)) &&
                  is_number(item.substr(colon + 1));
         });
}
constexpr std::string_view replica_list = "*, or a list of partition:broker";

bool names_standard_authorizer(const Value& value) {
  return value.text.empty() || value.text == "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
}

bool names_assignors(const Value& value) {
  constexpr std::string_view known[] = {"uniform", "range",
                                        "org.apache.kafka.coordinator.group.assignor.UniformAssignor",
                                        "org.apache.kafka.coordinator.group.assignor.RangeAssignor"};
  return !value.text.empty() && std::ranges::all_of(split_list(value.text), [&](std::string_view item) {
    return std::ranges::count(known, item) > 0;
  });
}

// Why a family of settings does nothing.
constexpr std::string_view removal = "Readers keep a removed file open, so its space is freed at once.";
constexpr std::string_view share_groups = "Share groups and streams groups are not served.";
constexpr std::string_view two_phases = "Two-phase commit is not served.";
constexpr std::string_view quotas = "There are no quotas or limits on connections.";
constexpr std::string_view snapshots = "The metadata log is trimmed at each snapshot.";
constexpr std::string_view operations = "There is no cordon, and no timed unclean election.";
constexpr std::string_view plain_offsets = "Offsets are stored uncompressed.";
constexpr std::string_view windows = "Throttles need no windows.";
constexpr std::string_view threads = "Event loops and one pool do all the work.";
constexpr std::string_view tiering = "They tune tiered storage, which cannot be turned on.";
constexpr std::string_view checkpoints = "Checkpoints are written on a schedule of skidway's own.";
constexpr std::string_view metrics = "They tune metrics of the JVM broker.";
constexpr std::string_view tokens = "They tune delegation tokens, which cannot be turned on.";
constexpr std::string_view providers =
    "A token is renewed halfway through its life, requests to its provider are a second apart, and scopes "
    "grant nothing.";
constexpr std::string_view java_tls = "They choose among the implementations of TLS in Java.";
constexpr std::string_view internals = "They tune buffers, queues and timers of Kafka's own.";

// What a refused setting asks for.
constexpr std::string_view plug_ins = "Java plug-ins";
constexpr std::string_view kerberos = "Kerberos";
constexpr std::string_view assertions = "signed assertions in OAuth";
constexpr std::string_view delegation = "delegation tokens";
constexpr std::string_view tiered_storage = "tiered storage";

// clang-format off
constexpr Setting rows[] = {
  // The node
  applied("process.roles", list, unset).one_of("broker,controller")
      .says("What the node does. Without a quorum: both."),
  applied("node.id", int32, unset).range(0).into<&Settings::node_id>()
      .says("The node's number, unique in its cluster. Without a quorum: 1."),
  applied("broker.id", int32, "-1").says("Stands in for node.id."),
  applied("broker.rack", string, unset).into<&Settings::broker_rack>()
      .says("The rack or zone that the broker is in."),
  applied("num.event.loops", int32, "0").range(0, 1024).into<&Settings::num_event_loops>()
      .says("Threads that serve partitions; 0 is one less than the cores."),
  applied("memory.budget.bytes", int64, "0").range(0).into<&Settings::memory_budget_bytes>()
      .says("Memory for requests in flight; 0 takes a share of the limit."),

  // Listeners
  applied("listeners", list, "PLAINTEXT://:9092")
      .says("Where to listen, as NAME://host:port. Without a quorum: PLAINTEXT://localhost:9092."),
  applied("advertised.listeners", list, unset).says("The addresses that clients and nodes are told to use."),
  applied("listener.security.protocol.map", string, "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT")
      .says("The protocol of each listener name."),
  applied("controller.listener.names", list, unset)
      .says("The listeners of controllers; nodes dial the first."),
  applied("inter.broker.listener.name", string, unset).says("The listener that followers fetch from."),
  applied("socket.request.max.bytes", int32, "104857600").range(1).into<&Settings::socket_request_max_bytes>()
      .says("A larger request closes its connection."),
  applied("connections.max.idle.ms", int64, "600000").into<&Settings::connections_max_idle>()
      .says("A connection that is idle for this long is closed."),
  applied("request.timeout.ms", int32, "30000").range(1).into<&Settings::request_timeout>()
      .says("How long a broker waits for the controller's answer."),

  // TLS
  applied("security.inter.broker.protocol", string, "PLAINTEXT").one_of("PLAINTEXT,SSL,SASL_PLAINTEXT,SASL_SSL")
      .says("Stands in for inter.broker.listener.name."),
  applied("socket.connection.setup.timeout.max.ms", int64, "30000").range(1)
      .says("A connection that has not finished TLS and SASL by then is closed."),
  applied("ssl.keystore.location", string, unset).changeable().says("The file with the key and its certificates."),
  applied("ssl.keystore.type", string, "JKS").one_of("JKS,PKCS12,PEM").changeable()
      .says("Any of them is read, whichever is named."),
  applied("ssl.keystore.password", password, unset).changeable().says("Of that file."),
  applied("ssl.key.password", password, unset).changeable().says("Of the key, if it has its own."),
  applied("ssl.keystore.key", password, unset).changeable().says("The key as PEM text, instead of a file."),
  applied("ssl.keystore.certificate.chain", password, unset).changeable().says("Its certificates as PEM text."),
  applied("ssl.truststore.location", string, unset).changeable()
      .says("The file with the certificates to trust. Without a trust store: the system's."),
  applied("ssl.truststore.type", string, "JKS").one_of("JKS,PKCS12,PEM").changeable()
      .says("Any of them is read, whichever is named."),
  applied("ssl.truststore.password", password, unset).changeable().says("Of that file."),
  applied("ssl.truststore.certificates", password, unset).changeable()
      .says("The certificates to trust as PEM text, instead of a file."),
  applied("ssl.client.auth", string, "none").one_of("required,requested,none")
      .says("Whether clients show a certificate. SASL_SSL heeds it only with the listener's prefix."),
  applied("ssl.endpoint.identification.algorithm", string, "https").only(is_https_or_empty, "https, or nothing")
      .says("Empty lets a node dial one whose certificate is for another host."),
  applied("ssl.principal.mapping.rules", string, "DEFAULT").says("From a certificate's subject to a user's name."),
  applied("ssl.enabled.protocols", list, "TLSv1.2,TLSv1.3").says("Older ones are never spoken."),
  applied("ssl.cipher.suites", list, "").says("By Java's names, the preferred first. Empty: OpenSSL's."),
  applied("ssl.allow.dn.changes", boolean, "false").says("A key store that is set live may be of another subject."),
  applied("ssl.allow.san.changes", boolean, "false").says("It may lack host names that the old one has."),

  // SASL
  applied("sasl.enabled.mechanisms", list, "GSSAPI")
      .says("Any of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER."),
  applied("sasl.jaas.config", password, unset)
      .says("A mechanism's login module, with the node's own user and those of PLAIN."),
  applied("sasl.mechanism.inter.broker.protocol", string, "GSSAPI")
      .says("By which a broker logs in to brokers."),
  applied("sasl.mechanism.controller.protocol", string, "GSSAPI")
      .says("By which a node logs in to controllers."),
  applied("connections.max.reauth.ms", int64, "0")
      .says("How long a login lasts; 0 is for ever, or as long as its token."),
  applied("sasl.server.max.receive.size", int32, "524288").range(1).says("The largest frame before a login."),
  applied("sasl.server.callback.handler.class", class_name, unset)
      .only(is_token_validator, "Kafka's OAuthBearerValidatorCallbackHandler, since there are no Java plug-ins")
      .says("Accepted for checking tokens, which needs no class here."),
  applied("sasl.login.callback.handler.class", class_name, unset)
      .only(is_token_login, "Kafka's OAuthBearerLoginCallbackHandler, since there are no Java plug-ins")
      .says("Accepted for getting tokens, which needs no class here."),
  applied("sasl.oauthbearer.jwks.endpoint.url", string, unset)
      .says("The keys that sign tokens, at an https:, http: or file: URL."),
  applied("sasl.oauthbearer.jwks.endpoint.refresh.ms", int64, "3600000")
      .says("How old they may be. An unknown key has them fetched sooner."),
  applied("sasl.oauthbearer.expected.issuer", string, unset).says("Whom a token must be from."),
  applied("sasl.oauthbearer.expected.audience", list, "").says("A token must be for one of these."),
  applied("sasl.oauthbearer.allow.unverified.issuer", boolean, "false").says("The issuer may be left out."),
  applied("sasl.oauthbearer.allow.unverified.audience", boolean, "false")
      .says("The audience may be left out."),
  applied("sasl.oauthbearer.sub.claim.name", string, "sub").says("The claim with the user's name."),
  applied("sasl.oauthbearer.clock.skew.seconds", int32, "30").says("By how much a token's times may be off."),
  applied("sasl.oauthbearer.token.endpoint.url", string, unset)
      .says("Where a node gets its own tokens: an endpoint, or a file that holds one."),
  applied("sasl.oauthbearer.client.credentials.client.id", string, unset).says("For that endpoint."),
  applied("sasl.oauthbearer.client.credentials.client.secret", password, unset).says("For that endpoint."),
  applied("sasl.oauthbearer.scope", string, unset).says("For that endpoint."),
  applied("sasl.login.connect.timeout.ms", int32, unset).says("For both URLs. Unless given: 10 s."),
  applied("sasl.login.read.timeout.ms", int32, unset).says("For both URLs. Unless given: 10 s."),
  applied("connection.failed.authentication.delay.ms", int32, "100").range(0)
      .says("How long a failed login waits for its answer."),

  // Authorization
  applied("authorizer.class.name", string, "")
      .only(names_standard_authorizer, "org.apache.kafka.metadata.authorizer.StandardAuthorizer, since skidway runs no Java plug-ins")
      .says("Turns ACLs on."),
  applied("super.users", string, "").unlisted()
      .says("Principals that may do everything, as User:a;User:b. The cluster's nodes belong here."),
  applied("allow.everyone.if.no.acl.found", boolean, "false").unlisted()
      .says("A resource that has no ACL at all is open to everyone."),

  // The quorum
  applied("controller.quorum.voters", list, "").says("A fixed set of controllers, as id@host:port."),
  applied("controller.quorum.bootstrap.servers", list, "")
      .says("Controllers to ask for the leader, as host:port; in a new cluster, its founders."),
  applied("controller.quorum.auto.join.enable", boolean, "false").into<&Settings::quorum_auto_join>()
      .says("A controller that is not a voter asks to become one."),
  applied("controller.quorum.fetch.timeout.ms", int32, "300").range(1)
      .into<&Settings::controller_quorum_fetch_timeout>()
      .says("A voter looks for a new leader after a silence of one to 5/3 times this."),
  applied("controller.quorum.election.timeout.ms", int32, "150").range(1)
      .into<&Settings::controller_quorum_election_timeout>()
      .says("An undecided election is tried again after one to two times this."),
  applied("controller.quorum.request.timeout.ms", int32, "2000").range(1)
      .into<&Settings::controller_quorum_request_timeout>()
      .says("How long a node waits for a voter's answer."),
  applied("controller.quorum.retry.backoff.ms", int32, "20").range(0)
      .into<&Settings::controller_quorum_retry_backoff>()
      .says("The pause before a failed request to a voter is sent again."),
  applied("controller.quorum.fetch.max.bytes", int32, "1048576").range(1)
      .into<&Settings::controller_quorum_fetch_max_bytes>()
      .says("How much of the metadata log one fetch asks for."),
  applied("controller.quorum.fetch.snapshot.max.bytes", int32, "1048576").range(1)
      .into<&Settings::controller_quorum_fetch_snapshot_max_bytes>()
      .says("How much of a snapshot one fetch asks for."),
  applied("broker.heartbeat.interval.ms", int32, "300").range(1).into<&Settings::broker_heartbeat_interval>()
      .says("How often a broker reports to the controller; at least every 300 ms."),
  applied("broker.session.timeout.ms", int32, "1500").range(1).into<&Settings::broker_session_timeout>()
      .says("A broker that is silent for this long is fenced. Unless given, 9 s for a Kafka broker."),
  applied("initial.broker.registration.timeout.ms", int32, "60000").range(1)
      .into<&Settings::initial_broker_registration_timeout>()
      .says("How long a starting broker tries to register."),
  applied("controlled.shutdown.enable", boolean, "true").into<&Settings::controlled_shutdown_enable>()
      .says("A stopping broker first hands over the partitions that it leads."),

  // Storage
  applied("log.dirs", list, unset).says("The data directories."),
  applied("log.dir", list, "/tmp/kafka-logs")
      .says("Stands in for log.dirs. Without a quorum: ./skidway-data."),
  applied("metadata.log.dir", string, unset)
      .says("Where the metadata log is kept, if not in the first data directory."),
  applied("metadata.log.segment.bytes", int32, "1073741824").range(8388608)
      .into<&Settings::metadata_log_segment_bytes>()
      .says("The size at which the metadata log starts a new segment."),
  applied("metadata.log.max.record.bytes.between.snapshots", int64, "20971520").range(1)
      .into<&Settings::metadata_log_max_record_bytes_between_snapshots>()
      .says("A snapshot of the metadata is taken after this much of its log."),
  applied("metadata.log.max.snapshot.interval.ms", int64, "3600000").range(0)
      .into<&Settings::metadata_log_max_snapshot_interval>()
      .says("The same once a record has gone this long without one; 0 turns that off."),
  applied("log.ack.durability", string, "disk").one_of("disk,page-cache")
      .into<&Settings::log_ack_durability>()
      .says("Where a record is on every in-sync replica when acks=all is answered."),
  applied("log.segment.bytes", int32, "1073741824").range(1048576).topic("segment.bytes").changeable()
      .into<&TopicSettings::segment_bytes>().says("The size at which a log starts a new segment."),
  applied("", int32, unset).range(1).topic("internal.segment.bytes").unlisted()
      .says("Overrides segment.bytes, and may be smaller. It is meant for tests."),
  applied("log.index.interval.bytes", int32, "4096").range(0).topic("index.interval.bytes").changeable()
      .into<&TopicSettings::index_interval_bytes>().says("Bytes of records between two index entries."),
  applied("producer.id.expiration.ms", int32, "86400000").range(1)
      .into<&Settings::producer_id_expiration>().says("How long a partition remembers a silent producer."),
  applied("producer.id.expiration.check.interval.ms", int32, "600000").range(1).unlisted()
      .into<&Settings::producer_id_expiration_check_interval>().says("How often it looks for those."),

  // What a log keeps
  applied("log.roll.ms", int64, unset).range(1).topic("segment.ms").changeable()
      .into<&TopicSettings::segment_ms>().says("The age at which a log starts a new segment."),
  applied("log.roll.hours", int32, "168").range(1).topic("segment.ms", 3'600'000).says("The same in hours."),
  applied("log.roll.jitter.ms", int64, unset).range(0).topic("segment.jitter.ms").changeable()
      .into<&TopicSettings::segment_jitter_ms>()
      .says("Up to this much is taken off that age, so that logs do not roll together."),
  applied("log.roll.jitter.hours", int32, "0").range(0).topic("segment.jitter.ms", 3'600'000)
      .says("The same in hours."),
  applied("log.index.size.max.bytes", int32, "10485760").range(4).topic("segment.index.bytes").changeable()
      .into<&TopicSettings::segment_index_bytes>().says("A log starts a new segment when an index is this large."),
  applied("log.preallocate", boolean, "false").topic("preallocate").changeable()
      .into<&TopicSettings::preallocate>().says("A new segment reserves its space on the disk."),
  applied("log.flush.interval.messages", int64, "9223372036854775807").range(1).topic("flush.messages").changeable()
      .into<&TopicSettings::flush_messages>().says("A log is synced after this many records at the latest."),
  applied("log.flush.interval.ms", int64, unset).range(0).topic("flush.ms").changeable()
      .into<&TopicSettings::flush_ms>().says("A record is synced after this long at the latest."),
  applied("log.flush.scheduler.interval.ms", int64, "9223372036854775807").topic("flush.ms")
      .says("Stands in for log.flush.interval.ms."),
  applied("log.cleanup.policy", list, "delete").one_of("compact,delete").topic("cleanup.policy").changeable()
      .says("Whether old segments are deleted, keys are compacted, both or, if empty, neither."),
  applied("log.retention.ms", int64, unset).range(-1).topic("retention.ms").changeable()
      .into<&TopicSettings::retention_ms>()
      .says("A segment is deleted when its newest record is this old; -1 is never."),
  applied("log.retention.minutes", int32, unset).range(-1).topic("retention.ms", 60'000)
      .says("The same in minutes."),
  applied("log.retention.hours", int32, "168").range(-1).topic("retention.ms", 3'600'000)
      .says("The same in hours."),
  applied("log.retention.bytes", int64, "-1").topic("retention.bytes").changeable()
      .into<&TopicSettings::retention_bytes>()
      .says("The oldest segment is deleted when the rest of its log is this large; -1 is never."),
  applied("log.retention.check.interval.ms", int64, "300000").range(1)
      .into<&Settings::log_retention_check_interval>().says("How often logs are checked for segments to delete."),
  applied("log.initial.task.delay.ms", int64, "30000").range(0).unlisted()
      .into<&Settings::log_initial_task_delay>().says("How long after the start the first such check comes."),
  applied("log.cleaner.enable", boolean, "true").into<&Settings::log_cleaner_enable>()
      .says("Topics with cleanup.policy=compact are compacted."),
  applied("log.cleaner.backoff.ms", int64, "15000").range(0).changeable().into<&Settings::log_cleaner_backoff>()
      .says("The pause when no log needs compaction."),
  applied("log.cleaner.dedupe.buffer.size", int64, "134217728").range(1).changeable()
      .into<&Settings::log_cleaner_dedupe_buffer_size>().says("Memory for the keys of one pass of compaction."),
  applied("log.cleaner.io.buffer.load.factor", real, "0.9").range(0, 1).only(is_positive, "a number above 0, up to 1").changeable()
      .into<&Settings::log_cleaner_io_buffer_load_factor>().says("How full that memory may get."),
  applied("log.cleaner.io.max.bytes.per.second", real, "1.7976931348623157E308").only(is_positive, "a number above 0").changeable()
      .into<&Settings::log_cleaner_io_max_bytes_per_second>().says("How fast compaction may read and write."),
  applied("log.cleaner.min.cleanable.ratio", real, "0.5").range(0, 1).topic("min.cleanable.dirty.ratio").changeable()
      .into<&TopicSettings::min_cleanable_dirty_ratio>()
      .says("A log is compacted when more than this share of it is new."),
  applied("log.cleaner.min.compaction.lag.ms", int64, "0").range(0).topic("min.compaction.lag.ms").changeable()
      .into<&TopicSettings::min_compaction_lag_ms>().says("Compaction leaves records alone for this long."),
  applied("log.cleaner.max.compaction.lag.ms", int64, "9223372036854775807").range(1).topic("max.compaction.lag.ms").changeable()
      .into<&TopicSettings::max_compaction_lag_ms>()
      .says("A log is compacted, whatever its share, once a new record is this old."),
  applied("log.cleaner.delete.retention.ms", int64, "86400000").range(0).topic("delete.retention.ms").changeable()
      .into<&TopicSettings::delete_retention_ms>()
      .says("How long a tombstone stays after compaction has reached it."),
  applied("log.scrub.bytes.per.second", int64, "2097152").range(0).changeable()
      .into<&Settings::log_scrub_bytes_per_second>()
      .says("How fast stored records are read back in the background to find damage; 0 turns that off."),
  applied("log.scrub.interval.ms", int64, "3600000").range(0).changeable().into<&Settings::log_scrub_interval>()
      .says("The pause before each such pass."),
  applied("log.dir.reserve.bytes", int64, "-1").range(-1).changeable().into<&Settings::log_dir_reserve_bytes>()
      .says("Producers are refused when a log directory has less room than this; -1 chooses from the size of "
            "the disk."),

  // Topics and records
  applied("num.partitions", int32, "1").range(1).into<&Settings::num_partitions>()
      .says("Partitions of a topic that is created without a count."),
  applied("default.replication.factor", int32, "3").range(1, 32767)
      .into<&Settings::default_replication_factor>()
      .says("Replicas of a topic that is created without a count. Unless given, no more than there are "
            "brokers."),
  applied("min.insync.replicas", int32, "1").range(1).topic("min.insync.replicas").changeable()
      .into<&TopicSettings::min_insync_replicas>()
      .says("The fewest in-sync replicas with which acks=all succeeds. A new cluster records the given "
            "value, or 2, for all its brokers."),
  applied("auto.create.topics.enable", boolean, "true").into<&Settings::auto_create_topics_enable>()
      .says("Asking for an unknown topic creates it."),
  applied("delete.topic.enable", boolean, "true").into<&Settings::delete_topic_enable>()
      .says("Topics may be deleted."),
  applied("message.max.bytes", int32, "1048588").range(0).topic("max.message.bytes").changeable()
      .into<&TopicSettings::max_message_bytes>().says("The largest batch that is accepted, as it is sent."),
  applied("max.decompressed.message.bytes", int32, "2147483639").range(1, 2147483639).topic("max.decompressed.message.bytes").changeable()
      .into<&TopicSettings::max_decompressed_message_bytes>()
      .says("The largest record that a compressed batch may hold."),
  applied("compression.type", string, "producer").one_of("uncompressed,gzip,snappy,lz4,zstd,producer").topic("compression.type").changeable()
      .into<&TopicSettings::compression_type>()
      .says("The codec that batches are stored in; producer keeps theirs."),
  applied("compression.gzip.level", int32, "-1").range(-1, 9).only(is_not_zero, "a whole number from 1 to 9, or -1")
      .topic("compression.gzip.level").changeable()
      .into<&TopicSettings::compression_gzip_level>()
      .says("How hard the broker compresses with gzip; -1 is the usual 6."),
  applied("compression.lz4.level", int32, "9").range(1, 17).topic("compression.lz4.level").changeable()
      .into<&TopicSettings::compression_lz4_level>()
      .says("The same for lz4. As in Kafka, 9 is the fast mode and all others are high compression."),
  applied("compression.zstd.level", int32, "3").range(-131072, 22).topic("compression.zstd.level").changeable()
      .into<&TopicSettings::compression_zstd_level>().says("The same for zstd."),
  applied("log.message.timestamp.type", string, "CreateTime").one_of("CreateTime,LogAppendTime").topic("message.timestamp.type").changeable()
      .into<&TopicSettings::message_timestamp_type>()
      .says("Whether the producer or the broker sets a record's time."),
  applied("log.message.timestamp.before.max.ms", int64, "9223372036854775807").range(0).topic("message.timestamp.before.max.ms").changeable()
      .into<&TopicSettings::message_timestamp_before_max_ms>()
      .says("How far in the past a record's time may be."),
  applied("log.message.timestamp.after.max.ms", int64, "3600000").range(0).topic("message.timestamp.after.max.ms").changeable()
      .into<&TopicSettings::message_timestamp_after_max_ms>()
      .says("How far in the future a record's time may be."),
  applied("max.request.partition.size.limit", int32, "2000").range(1)
      .into<&Settings::max_request_partition_size_limit>()
      .says("The most partitions in one DescribeTopicPartitions answer."),

  // Fetching and replication
  applied("fetch.max.bytes", int32, "57671680").range(1024).into<&Settings::fetch_max_bytes>()
      .says("The most that one fetch returns, apart from its first batch."),
  applied("max.incremental.fetch.session.cache.slots", int32, "1000").range(0)
      .into<&Settings::max_incremental_fetch_session_cache_slots>()
      .says("How many fetch sessions a broker keeps."),
  applied("replica.selector.class", string, unset).one_of("org.apache.kafka.common.replica.RackAwareReplicaSelector")
      .says("Not needed: a consumer that sets client.rack always reads from a replica with that broker.rack."),
  applied("replica.lag.time.max.ms", int64, "30000").range(1).into<&Settings::replica_lag_time_max>()
      .says("A follower that is behind for this long leaves the ISR."),
  applied("replica.fetch.wait.max.ms", int32, "500").range(0).into<&Settings::replica_fetch_wait_max>()
      .says("How long a follower's fetch waits for records."),
  applied("replica.fetch.backoff.ms", int32, "1000").range(0).into<&Settings::replica_fetch_backoff>()
      .says("The pause after a follower's fetch fails."),
  applied("replica.fetch.min.bytes", int32, "1").range(0).into<&Settings::replica_fetch_min_bytes>()
      .says("How much a follower's fetch waits for."),
  applied("replica.fetch.max.bytes", int32, "1048576").range(0).into<&Settings::replica_fetch_max_bytes>()
      .says("How much a follower asks for from one partition."),
  applied("replica.fetch.response.max.bytes", int32, "10485760").range(0)
      .into<&Settings::replica_fetch_response_max_bytes>().says("How much a follower asks for in all."),
  applied("replica.socket.timeout.ms", int32, "30000").range(1).into<&Settings::replica_socket_timeout>()
      .says("How long a follower waits for its leader's answer."),
  applied("replica.high.watermark.checkpoint.interval.ms", int64, "5000").range(1)
      .into<&Settings::replica_high_watermark_checkpoint_interval>()
      .says("How often high watermarks are written down."),
  applied("auto.leader.rebalance.enable", boolean, "true").into<&Settings::auto_leader_rebalance_enable>()
      .says("A partition goes back to its first replica once that broker has been up for 30 s."),
  applied("leader.imbalance.check.interval.seconds", int64, "300").range(1)
      .into<&Settings::leader_imbalance_check_interval>()
      .says("Those 30 s double with each failure of the broker, up to this."),
  applied("balancer.running", boolean, "false").changeable().unlisted()
      .says("As the cluster's default, it starts a run of the balancer, which removes it at the end."),
  applied("balancer.continuous.enable", boolean, "false").changeable()
      .into<&Settings::balancer_continuous_enable>()
      .says("The controller balances the cluster whenever it is uneven."),
  applied("balancer.check.interval.ms", int64, "300000").range(100).changeable()
      .into<&Settings::balancer_check_interval>().says("How often it looks."),
  applied("balancer.bytes.per.second", int64, "52428800").range(1).changeable().into<&Settings::balancer_rate>()
      .says("How fast a broker copies old records for the moves that the controller makes."),
  applied("leader.replication.throttled.rate", int64, "9223372036854775807").range(0).changeable().unlisted()
      .into<&Settings::leader_replication_throttled_rate>()
      .says("Bytes a second that a broker's throttled leaders send to followers outside the ISR."),
  applied("follower.replication.throttled.rate", int64, "9223372036854775807").range(0).changeable().unlisted()
      .into<&Settings::follower_replication_throttled_rate>()
      .says("Bytes a second that a broker's throttled followers fetch while outside the ISR."),
  applied("", list, "").only(names_replicas, replica_list).topic("leader.replication.throttled.replicas")
      .into<&TopicSettings::leader_throttled_replicas>().says("The replicas that are throttled as leaders."),
  applied("", list, "").only(names_replicas, replica_list).topic("follower.replication.throttled.replicas")
      .into<&TopicSettings::follower_throttled_replicas>().says("The replicas that are throttled as followers."),
  applied("replica.alter.log.dirs.io.max.bytes.per.second", int64, "9223372036854775807").range(0).changeable()
      .unlisted().into<&Settings::directory_move_rate>()
      .says("How fast a broker moves replicas between its directories."),
  applied("log.dir.failure.timeout.ms", int64, "10000").range(1).into<&Settings::log_dir_failure_timeout>()
      .says("A broker whose disk has finished no write for this long gives up its leaderships."),
  applied("unclean.leader.election.enable", boolean, "false").topic("unclean.leader.election.enable").changeable()
      .into<&TopicSettings::unclean_leader_election_enable>()
      .says("A replica that may lack acknowledged records can become leader."),

  // Transactions
  applied("transaction.max.timeout.ms", int32, "900000").range(1).into<&Settings::transaction_max_timeout>()
      .says("The longest transaction.timeout.ms that a producer may ask for."),
  applied("transactional.id.expiration.ms", int32, "604800000").range(1)
      .into<&Settings::transactional_id_expiration>().says("How long an unused transactional id is remembered."),
  applied("transaction.remove.expired.transaction.cleanup.interval.ms", int32, "3600000").range(1)
      .into<&Settings::transactional_id_expiration_check_interval>().says("How often those are looked for."),
  applied("transaction.partition.verification.enable", boolean, "true").changeable()
      .into<&Settings::transaction_partition_verification_enable>()
      .says("A leader takes a transaction's first records only if its coordinator knows of the partition."),
  applied("add.partitions.to.txn.retry.backoff.max.ms", int32, "100").range(0)
      .into<&Settings::transaction_completion_wait>()
      .says("How long a request waits for the markers of its producer's last transaction."),
  applied("transaction.state.log.num.partitions", int32, "50").range(1)
      .into<&Settings::transaction_topic_num_partitions>()
      .says("Partitions of __transaction_state when it is created."),
  applied("transaction.state.log.replication.factor", int16, "3").range(1)
      .into<&Settings::transaction_topic_replication_factor>()
      .says("Its replicas. Unless given, no more than there are brokers."),
  applied("transaction.state.log.min.isr", int32, "2").range(1).into<&Settings::transaction_topic_min_isr>()
      .says("Its min.insync.replicas."),
  applied("transaction.state.log.segment.bytes", int32, "104857600").range(1)
      .into<&Settings::transaction_topic_segment_bytes>().says("Its segment size."),

  // Groups
  applied("offsets.topic.num.partitions", int32, "50").range(1)
      .into<&Settings::offsets_topic_num_partitions>()
      .says("Partitions of __consumer_offsets when it is created."),
  applied("offsets.topic.replication.factor", int16, "3").range(1)
      .into<&Settings::offsets_topic_replication_factor>()
      .says("Its replicas. Unless given, no more than there are brokers."),
  applied("offsets.topic.segment.bytes", int32, "104857600").range(1)
      .into<&Settings::offsets_topic_segment_bytes>().says("Its segment size."),
  applied("offsets.commit.timeout.ms", int32, "5000").range(1).into<&Settings::offsets_commit_timeout>()
      .says("How long a commit waits for the replicas."),
  applied("offset.metadata.max.bytes", int32, "4096").range(0).into<&Settings::offset_metadata_max_bytes>()
      .says("The longest text that a commit may carry."),
  applied("group.initial.rebalance.delay.ms", int32, "3000").range(0)
      .into<&Settings::group_initial_rebalance_delay>().says("How long a new group waits for more members."),
  applied("group.min.session.timeout.ms", int32, "6000").range(0).into<&Settings::group_min_session_timeout>()
      .says("The shortest session that a member may ask for."),
  applied("group.max.session.timeout.ms", int32, "1800000").range(0)
      .into<&Settings::group_max_session_timeout>().says("The longest session that a member may ask for."),
  applied("group.max.size", int32, "2147483647").range(1).into<&Settings::group_max_size>()
      .says("The most members of a classic group."),
  applied("offsets.retention.minutes", int32, "10080").range(1).into<&Settings::offsets_retention>()
      .says("How long offsets are kept that no member reads from."),
  applied("offsets.retention.check.interval.ms", int64, "600000").range(1)
      .into<&Settings::offsets_retention_check_interval>().says("How often offsets and empty groups are expired."),
  applied("group.coordinator.rebalance.protocols", list, "classic,consumer,streams").one_of("consumer,classic,share,streams")
      .says("The consumer protocol is served if it is listed. The classic one always is, and the others never."),
  applied("group.consumer.assignors", list, "uniform,range").only(names_assignors, "uniform, range or both")
      .says("The assignors that members may ask for. The first is the default."),
  applied("group.consumer.migration.policy", string, "bidirectional").one_of("DISABLED,DOWNGRADE,UPGRADE,BIDIRECTIONAL")
      .into<&Settings::group_consumer_migration_policy>()
      .says("In which directions a group with members may change its protocol."),
  applied("group.consumer.max.size", int32, "2147483647").range(1).into<&Settings::group_consumer_max_size>()
      .says("The most members of a group under the consumer protocol."),
  applied("group.consumer.session.timeout.ms", int32, "45000").range(1)
      .says("How long a member may be silent before it is removed."),
  applied("group.consumer.min.session.timeout.ms", int32, "45000").range(1).says("The shortest session that a group may have."),
  applied("group.consumer.max.session.timeout.ms", int32, "60000").range(1).says("The longest session that a group may have."),
  applied("group.consumer.heartbeat.interval.ms", int32, "5000").range(1).says("How often members send heartbeats."),
  applied("group.consumer.min.heartbeat.interval.ms", int32, "5000").range(1).says("The shortest such interval that a group may have."),
  applied("group.consumer.max.heartbeat.interval.ms", int32, "15000").range(1).says("The longest such interval that a group may have."),
  applied("group.consumer.assignment.interval.ms", int32, "1000").range(0).changeable()
      .says("The least time between two assignments of a group."),
  applied("group.consumer.min.assignment.interval.ms", int32, "0").range(0).says("The shortest such time that a group may have."),
  applied("group.consumer.max.assignment.interval.ms", int32, "15000").range(0).says("The longest such time that a group may have."),

  pending("errors.deadletterqueue.auto.create.topics.enable", boolean, "false").changeable()
      .says(share_groups),
  pending("errors.deadletterqueue.topic.name.prefix", string, "dlq.").changeable().says(share_groups),
  pending("group.share.assignment.interval.ms", int32, "1000").range(0).changeable().says(share_groups),
  pending("group.share.assignors", list, "simple").says(share_groups),
  pending("group.share.delivery.count.limit", int32, "5").range(2, 10).says(share_groups),
  pending("group.share.dlq.manager.class.name", string, "org.apache.kafka.server.share.dlq.DefaultShareGroupDLQManager").unlisted()
      .says(share_groups),
  pending("group.share.heartbeat.interval.ms", int32, "5000").range(1).says(share_groups),
  pending("group.share.initialize.retry.interval.ms", int32, "30000").range(1).unlisted().says(share_groups),
  pending("group.share.max.assignment.interval.ms", int32, "15000").range(0).says(share_groups),
  pending("group.share.max.delivery.count.limit", int32, "10").range(5, 25).says(share_groups),
  pending("group.share.max.heartbeat.interval.ms", int32, "15000").range(1).says(share_groups),
  pending("group.share.max.partition.max.record.locks", int32, "4000").range(2000, 10000).says(share_groups),
  pending("group.share.max.record.lock.duration.ms", int32, "60000").range(30000, 3600000).says(share_groups),
  pending("group.share.max.session.timeout.ms", int32, "60000").range(1).says(share_groups),
  pending("group.share.max.share.sessions", int32, "2000").range(1).says(share_groups),
  pending("group.share.max.size", int32, "200").range(1, 1000).says(share_groups),
  pending("group.share.min.assignment.interval.ms", int32, "0").range(0).says(share_groups),
  pending("group.share.min.delivery.count.limit", int32, "2").range(2, 5).says(share_groups),
  pending("group.share.min.heartbeat.interval.ms", int32, "5000").range(1).says(share_groups),
  pending("group.share.min.partition.max.record.locks", int32, "100").range(100, 2000).says(share_groups),
  pending("group.share.min.record.lock.duration.ms", int32, "15000").range(1000, 30000).says(share_groups),
  pending("group.share.min.session.timeout.ms", int32, "45000").range(1).says(share_groups),
  pending("group.share.partition.max.record.locks", int32, "2000").range(100, 10000).says(share_groups),
  pending("group.share.persister.class.name", string, "org.apache.kafka.server.share.persister.DefaultStatePersister").unlisted()
      .says(share_groups),
  pending("group.share.record.lock.duration.ms", int32, "30000").range(1000, 3600000).says(share_groups),
  pending("group.share.session.timeout.ms", int32, "45000").range(1).says(share_groups),
  pending("group.streams.acceptable.recovery.lag", int64, "10000").range(0).unlisted().says(share_groups),
  pending("group.streams.assignment.interval.ms", int32, "1000").range(0).changeable().says(share_groups),
  pending("group.streams.assignors", list, "sticky").says(share_groups),
  pending("group.streams.heartbeat.interval.ms", int32, "5000").range(1).says(share_groups),
  pending("group.streams.initial.rebalance.delay.ms", int32, "3000").range(0).says(share_groups),
  pending("group.streams.max.assignment.interval.ms", int32, "15000").range(0).says(share_groups),
  pending("group.streams.max.heartbeat.interval.ms", int32, "15000").range(1).says(share_groups),
  pending("group.streams.max.session.timeout.ms", int32, "60000").range(1).says(share_groups),
  pending("group.streams.max.size", int32, "2147483647").range(1).says(share_groups),
  pending("group.streams.max.standby.replicas", int32, "2").range(0).says(share_groups),
  pending("group.streams.max.warmup.replicas", int32, "20").range(0).unlisted().says(share_groups),
  pending("group.streams.min.assignment.interval.ms", int32, "0").range(0).says(share_groups),
  pending("group.streams.min.heartbeat.interval.ms", int32, "5000").range(1).says(share_groups),
  pending("group.streams.min.session.timeout.ms", int32, "45000").range(1).says(share_groups),
  pending("group.streams.min.task.offset.interval.ms", int32, "15000").range(1).unlisted().says(share_groups),
  pending("group.streams.num.standby.replicas", int32, "0").range(0).says(share_groups),
  pending("group.streams.num.warmup.replicas", int32, "2").range(0).unlisted().says(share_groups),
  pending("group.streams.rack.aware.assignment.tags", list, "").says(share_groups),
  pending("group.streams.session.timeout.ms", int32, "45000").range(1).says(share_groups),
  pending("group.streams.task.offset.interval.ms", int32, "60000").range(1).unlisted().says(share_groups),
  pending("group.streams.topology.description.plugin.class", class_name, unset).says(share_groups),
  pending("share.coordinator.append.linger.ms", int32, "-1").range(-1).says(share_groups),
  pending("share.coordinator.cached.buffer.max.bytes", int32, "1048588").range(524288).changeable()
      .says(share_groups),
  pending("share.coordinator.cold.partition.snapshot.interval.ms", int32, "300000").range(1).unlisted()
      .says(share_groups),
  pending("share.coordinator.load.buffer.size", int32, "5242880").range(1).says(share_groups),
  pending("share.coordinator.snapshot.update.records.per.snapshot", int32, "500").range(0, 500)
      .says(share_groups),
  pending("share.coordinator.state.topic.compression.codec", int32, "0").says(share_groups),
  pending("share.coordinator.state.topic.min.isr", int16, "2").range(1).says(share_groups),
  pending("share.coordinator.state.topic.num.partitions", int32, "50").range(1).says(share_groups),
  pending("share.coordinator.state.topic.prune.interval.ms", int32, "300000").range(1).unlisted()
      .says(share_groups),
  pending("share.coordinator.state.topic.replication.factor", int16, "3").range(1).says(share_groups),
  pending("share.coordinator.state.topic.segment.bytes", int32, "104857600").range(1).says(share_groups),
  pending("share.coordinator.write.timeout.ms", int32, "5000").range(1).says(share_groups),
  pending("share.fetch.purgatory.purge.interval.requests", int32, "1000").says(share_groups),
  pending("", boolean, "false").topic("errors.deadletterqueue.group.enable").says(share_groups),

  pending("transaction.two.phase.commit.enable", boolean, "false").says(two_phases),
  pending("controller.quota.window.num", int32, "11").range(1).says(quotas),
  pending("controller.quota.window.size.seconds", int32, "1").range(1).says(quotas),
  pending("max.connection.creation.rate", int32, "2147483647").range(0).changeable().says(quotas),
  pending("max.connections", int32, "2147483647").range(0).changeable().says(quotas),
  pending("max.connections.per.ip", int32, "2147483647").range(0).changeable().says(quotas),
  pending("max.connections.per.ip.overrides", string, "").changeable().says(quotas),
  pending("quota.window.num", int32, "11").range(1).says(quotas),
  pending("quota.window.size.seconds", int32, "1").range(1).says(quotas),

  pending("internal.metadata.delete.delay.millis", int64, "60000").unlisted().says(snapshots),
  pending("internal.metadata.log.segment.bytes", int32, unset).unlisted().says(snapshots),
  pending("internal.metadata.max.batch.size.in.bytes", int32, "8388608").unlisted().says(snapshots),
  pending("metadata.log.segment.ms", int64, "604800000").says(snapshots),
  pending("metadata.max.retention.bytes", int64, "104857600").says(snapshots),
  pending("metadata.max.retention.ms", int64, "604800000").says(snapshots),

  pending("cordoned.log.dirs", list, "").says(operations),
  pending("unclean.leader.election.interval.ms", int64, "300000").range(1).unlisted().says(operations),

  pending("offsets.topic.compression.codec", int32, "0").says(plain_offsets),

  meaningless("alter.log.dirs.replication.quota.window.num", int32, "11").range(1).says(windows),
  meaningless("alter.log.dirs.replication.quota.window.size.seconds", int32, "1").range(1).says(windows),
  meaningless("replication.quota.window.num", int32, "11").range(1).says(windows),
  meaningless("replication.quota.window.size.seconds", int32, "1").range(1).says(windows),
  meaningless("background.threads", int32, "10").range(1).changeable().says(threads),
  meaningless("group.consumer.assignor.offload.enable", boolean, "true").changeable().unlisted()
      .says(threads),
  meaningless("group.coordinator.background.threads", int32, "2").range(1).says(threads),
  meaningless("group.coordinator.threads", int32, "4").range(1).says(threads),
  meaningless("group.share.assignor.offload.enable", boolean, "true").changeable().unlisted().says(threads),
  meaningless("group.streams.assignor.offload.enable", boolean, "true").changeable().unlisted().says(threads),
  meaningless("log.cleaner.io.buffer.size", int32, "524288").range(0).changeable().says(threads),
  meaningless("log.cleaner.threads", int32, "1").range(0).changeable().says(threads),
  meaningless("num.io.threads", int32, "8").range(1).changeable().says(threads),
  meaningless("num.network.threads", int32, "3").range(1).changeable().says(threads),
  meaningless("num.recovery.threads.per.data.dir", int32, "2").range(1).changeable().says(threads),
  meaningless("num.replica.alter.log.dirs.threads", int32, unset).says(threads),
  meaningless("num.replica.fetchers", int32, "1").range(1).changeable().says(threads),
  meaningless("remote.log.reader.threads", int32, "10").range(1).changeable().says(threads),
  meaningless("share.coordinator.threads", int32, "1").range(1).says(threads),

  meaningless("follower.fetch.last.tiered.offset.enable", boolean, "false").changeable().says(tiering),
  meaningless("log.local.retention.bytes", int64, "-2").range(-2).topic("local.retention.bytes").changeable()
      .says(tiering),
  meaningless("log.local.retention.ms", int64, "-2").range(-2).topic("local.retention.ms").changeable()
      .says(tiering),
  meaningless("log.remote.copy.lag.bytes", int64, "-1").range(-1).topic("remote.copy.lag.bytes").changeable()
      .says(tiering),
  meaningless("log.remote.copy.lag.ms", int64, "0").range(-1).topic("remote.copy.lag.ms").changeable()
      .says(tiering),
  meaningless("remote.fetch.max.wait.ms", int32, "500").range(1).changeable().says(tiering),
  meaningless("remote.list.offsets.request.timeout.ms", int64, "30000").range(1).changeable().says(tiering),
  meaningless("remote.log.index.file.cache.total.size.bytes", int64, "1073741824").range(1).changeable()
      .says(tiering),
  meaningless("remote.log.index.file.cache.ttl.ms", int64, "900000").range(-1).unlisted().says(tiering),
  meaningless("remote.log.manager.copier.thread.pool.size", int32, "10").range(1).changeable().says(tiering),
  meaningless("remote.log.manager.copy.max.bytes.per.second", int64, "9223372036854775807").range(1).changeable()
      .says(tiering),
  meaningless("remote.log.manager.copy.quota.window.num", int32, "11").range(1).says(tiering),
  meaningless("remote.log.manager.copy.quota.window.size.seconds", int32, "1").range(1).says(tiering),
  meaningless("remote.log.manager.expiration.thread.pool.size", int32, "10").range(1).changeable()
      .says(tiering),
  meaningless("remote.log.manager.fetch.max.bytes.per.second", int64, "9223372036854775807").range(1).changeable()
      .says(tiering),
  meaningless("remote.log.manager.fetch.quota.window.num", int32, "11").range(1).says(tiering),
  meaningless("remote.log.manager.fetch.quota.window.size.seconds", int32, "1").range(1).says(tiering),
  meaningless("remote.log.manager.follower.thread.pool.size", int32, "2").range(1).changeable().says(tiering),
  meaningless("remote.log.manager.task.interval.ms", int64, "30000").range(1).says(tiering),
  meaningless("remote.log.manager.task.retry.backoff.max.ms", int64, "30000").range(1).unlisted()
      .says(tiering),
  meaningless("remote.log.manager.task.retry.backoff.ms", int64, "500").range(1).unlisted().says(tiering),
  meaningless("remote.log.manager.task.retry.jitter", real, "0.2").unlisted().says(tiering),
  meaningless("remote.log.manager.thread.pool.size", int32, "2").range(1).says(tiering),
  meaningless("remote.log.metadata.custom.metadata.max.bytes", int32, "128").range(0).says(tiering),
  meaningless("remote.log.metadata.manager.class.name", string, "org.apache.kafka.server.log.remote.metadata.storage.TopicBasedRemoteLogMetadataManager")
      .says(tiering),
  meaningless("remote.log.metadata.manager.class.path", string, unset).says(tiering),
  meaningless("remote.log.metadata.manager.impl.prefix", string, "rlmm.config.").says(tiering),
  meaningless("remote.log.metadata.manager.listener.name", string, unset).says(tiering),
  meaningless("remote.log.reader.max.pending.tasks", int32, "100").range(1).says(tiering),
  meaningless("remote.log.storage.manager.class.name", string, unset).says(tiering),
  meaningless("remote.log.storage.manager.class.path", string, unset).says(tiering),
  meaningless("remote.log.storage.manager.impl.prefix", string, "rsm.config.").says(tiering),
  meaningless("", boolean, "false").topic("remote.log.copy.disable").says(tiering),
  meaningless("", boolean, "false").topic("remote.log.delete.on.disable").says(tiering),

  meaningless("log.segment.delete.delay.ms", int64, "60000").range(0).topic("file.delete.delay.ms").changeable()
      .says(removal),

  meaningless("log.flush.offset.checkpoint.interval.ms", int32, "60000").range(0).says(checkpoints),
  meaningless("log.flush.start.offset.checkpoint.interval.ms", int32, "60000").range(0).says(checkpoints),

  meaningless("controller.performance.always.log.threshold.ms", int64, "2000").range(0).unlisted()
      .says(metrics),
  meaningless("controller.performance.sample.period.ms", int64, "60000").range(100).unlisted().says(metrics),
  meaningless("kafka.metrics.polling.interval.secs", int32, "10").range(1).says(metrics),
  meaningless("kafka.metrics.reporters", list, "").says(metrics),
  meaningless("metric.reporters", list, "").changeable().says(metrics),
  meaningless("metrics.num.samples", int32, "2").range(1).says(metrics),
  meaningless("metrics.recording.level", string, "INFO").says(metrics),
  meaningless("metrics.sample.window.ms", int64, "30000").range(1).says(metrics),
  meaningless("telemetry.max.bytes", int32, "1048576").range(1).says(metrics),

  meaningless("ssl.keymanager.algorithm", string, "SunX509").says(java_tls),
  meaningless("ssl.protocol", string, "TLSv1.3").says(java_tls),
  meaningless("ssl.provider", string, unset).says(java_tls),
  meaningless("ssl.secure.random.implementation", string, unset).says(java_tls),
  meaningless("ssl.trustmanager.algorithm", string, "PKIX").says(java_tls),

  meaningless("sasl.login.refresh.buffer.seconds", int16, "300").says(providers),
  meaningless("sasl.login.refresh.min.period.seconds", int16, "60").says(providers),
  meaningless("sasl.login.refresh.window.factor", real, "0.8").says(providers),
  meaningless("sasl.login.refresh.window.jitter", real, "0.05").says(providers),
  meaningless("sasl.login.retry.backoff.max.ms", int64, "10000").says(providers),
  meaningless("sasl.login.retry.backoff.ms", int64, "100").says(providers),
  meaningless("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", int64, "10000").says(providers),
  meaningless("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", int64, "100").says(providers),
  meaningless("sasl.oauthbearer.scope.claim.name", string, "scope").says(providers),

  meaningless("delegation.token.expiry.check.interval.ms", int64, "3600000").range(1).says(tokens),
  meaningless("delegation.token.expiry.time.ms", int64, "86400000").range(1).says(tokens),
  meaningless("delegation.token.max.lifetime.ms", int64, "604800000").range(1).says(tokens),

  meaningless("controller.quorum.append.linger.ms", int32, "25").range(0).says(internals),
  meaningless("controller.quorum.election.backoff.max.ms", int32, "1000").range(0).says(internals),
  meaningless("controller.socket.timeout.ms", int32, "30000").says(internals),
  meaningless("delete.records.purgatory.purge.interval.requests", int32, "1").says(internals),
  meaningless("early.start.listeners", list, unset).says(internals),
  meaningless("fetch.purgatory.purge.interval.requests", int32, "1000").says(internals),
  meaningless("group.consumer.regex.refresh.interval.ms", int32, "600000").range(10000).unlisted().says(internals),
  meaningless("group.coordinator.append.linger.ms", int32, "-1").range(-1).says(internals),
  meaningless("group.coordinator.cached.buffer.max.bytes", int32, "1048588").range(524288).changeable()
      .says(internals),
  meaningless("metadata.max.idle.interval.ms", int32, "500").range(0).says(internals),
  meaningless("offsets.load.buffer.size", int32, "5242880").range(1)
      .into<&Settings::offsets_load_buffer_size>().says(internals),
  meaningless("add.partitions.to.txn.retry.backoff.ms", int32, "20").range(1).says(internals),
  meaningless("transaction.abort.timed.out.transaction.cleanup.interval.ms", int32, "10000").range(1)
      .says(internals),
  meaningless("transaction.state.log.load.buffer.size", int32, "5242880").range(1).says(internals),
  meaningless("producer.purgatory.purge.interval.requests", int32, "1000").says(internals),
  meaningless("queued.max.request.bytes", int64, "-1").says(internals),
  meaningless("queued.max.requests", int32, "500").range(1).says(internals),
  meaningless("replica.socket.receive.buffer.bytes", int32, "65536").says(internals),
  meaningless("server.max.startup.time.ms", int64, "9223372036854775807").range(0).unlisted().says(internals),
  meaningless("socket.connection.setup.timeout.ms", int64, "10000").says(internals),
  meaningless("socket.listen.backlog.size", int32, "50").range(1).says(internals),
  meaningless("socket.receive.buffer.bytes", int32, "102400").says(internals),
  meaningless("socket.send.buffer.bytes", int32, "102400").says(internals),
  meaningless("unstable.api.versions.enable", boolean, "false").unlisted().says(internals),
  meaningless("unstable.feature.versions.enable", boolean, "false").unlisted().says(internals),

  refused("alter.config.policy.class.name", class_name, unset).says(plug_ins),
  refused("client.quota.callback.class", class_name, unset).says(plug_ins),
  refused("config.providers", list, "").says(plug_ins),
  refused("create.topic.policy.class.name", class_name, unset).says(plug_ins),
  refused("principal.builder.class", class_name, "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder")
      .says(plug_ins),
  refused("sasl.client.callback.handler.class", class_name, unset).says(plug_ins),
  refused("sasl.login.class", class_name, unset).says(plug_ins),
  refused("sasl.oauthbearer.jwt.retriever.class", class_name, "org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever")
      .says(plug_ins),
  refused("sasl.oauthbearer.jwt.validator.class", class_name, "org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator")
      .says(plug_ins),
  refused("security.providers", string, unset).says(plug_ins),
  refused("ssl.engine.factory.class", class_name, unset).says(plug_ins),

  refused("sasl.kerberos.kinit.cmd", string, "/usr/bin/kinit").says(kerberos),
  refused("sasl.kerberos.min.time.before.relogin", int64, "60000").says(kerberos),
  refused("sasl.kerberos.principal.to.local.rules", list, "DEFAULT").says(kerberos),
  refused("sasl.kerberos.service.name", string, unset).says(kerberos),
  refused("sasl.kerberos.ticket.renew.jitter", real, "0.05").says(kerberos),
  refused("sasl.kerberos.ticket.renew.window.factor", real, "0.8").says(kerberos),

  refused("sasl.oauthbearer.assertion.algorithm", string, "RS256").one_of("ES256,RS256").says(assertions),
  refused("sasl.oauthbearer.assertion.claim.aud", string, unset).says(assertions),
  refused("sasl.oauthbearer.assertion.claim.exp.seconds", int32, "300").range(0, 86400).says(assertions),
  refused("sasl.oauthbearer.assertion.claim.iss", string, unset).says(assertions),
  refused("sasl.oauthbearer.assertion.claim.jti.include", boolean, "false").says(assertions),
  refused("sasl.oauthbearer.assertion.claim.nbf.seconds", int32, "60").range(0, 3600).says(assertions),
  refused("sasl.oauthbearer.assertion.claim.sub", string, unset).says(assertions),
  refused("sasl.oauthbearer.assertion.file", string, unset).says(assertions),
  refused("sasl.oauthbearer.assertion.private.key.file", string, unset).says(assertions),
  refused("sasl.oauthbearer.assertion.private.key.passphrase", password, unset).says(assertions),
  refused("sasl.oauthbearer.assertion.template.file", string, unset).says(assertions),

  refused("delegation.token.secret.key", password, unset).says(delegation),

  refused("remote.log.storage.system.enable", boolean, "false").says(tiered_storage),
  refused("", boolean, "false").topic("remote.storage.enable").says(tiered_storage),
};
// clang-format on

}  // namespace

std::span<const Setting> table() { return rows; }

}  // namespace skidway::config
