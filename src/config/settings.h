// A node's settings, typed and checked. Members are named after their keys, without the unit where the type
// has one. Their defaults are in the table (table.cc), so make one with `Settings::from`.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/endpoint.h"
#include "base/ids.h"
#include "base/logger.h"
#include "base/result.h"
#include "base/time.h"
#include "config/properties.h"

namespace skidway::config {

// In the order of Kafka's numbers for them.
enum class SecurityProtocol : int16_t { plaintext, ssl, sasl_plaintext, sasl_ssl };

struct Listener {
  std::string name;  // In upper case.
  SecurityProtocol protocol = SecurityProtocol::plaintext;
  Endpoint endpoint;

  bool operator==(const Listener&) const = default;
};

enum class Durability : uint8_t { disk, page_cache };

// Of a topic for which none is given, where there are that many brokers.
constexpr size_t usual_replica_count = 3;

// In which directions a group with members may change its protocol.
enum class MigrationPolicy : uint8_t { disabled, downgrade, upgrade, bidirectional };

struct Settings {
  // An error names the key, its value and the remedy. No properties give one combined node on localhost:9092.
  static Result<Settings> from(const Properties& properties);

  // These settings, with what has been changed while the broker runs. A value that does not parse, which a
  // controller of another kind may have allowed, is passed over.
  Settings with_dynamic(const Properties& dynamic_broker, const Properties& cluster_default) const;

  // Warns of unknown keys, and names the given keys that do nothing here. Call it once at the start.
  void report_unused_keys(const Logger& log) const;

  // Null if there is none of that name.
  const Listener* listener(std::string_view name) const;
  const Listener* advertised_listener(std::string_view name) const;
  bool is_controller_listener(std::string_view name) const;
  // Records the port that a listener with port 0 was given, in `listeners` and `advertised_listeners`.
  void set_bound_port(std::string_view name, uint16_t port);
  // Puts the machine's name into advertised listeners that have no host, as Kafka does.
  void set_host_name(const std::string& host_name);

  Properties given;    // As the user wrote them.
  Properties implied;  // Defaults that follow from other settings.

  NodeId node_id;
  bool is_broker = false;
  bool is_controller = false;
  std::optional<std::string> broker_rack;

  std::vector<Listener> listeners;
  // Those that were given, or else all of `listeners`. A controller's own listeners are always among them.
  std::vector<Listener> advertised_listeners;
  bool advertised_listeners_given = false;
  std::vector<std::string> controller_listener_names;  // Never empty; nodes dial the first.
  std::string inter_broker_listener_name;              // Empty on a node that is only a controller.

  // No quorum was configured, so this node is the whole cluster and both lists below are empty. Unless one
  // was given, its controller listener is on loopback with port 0: bind it and call `set_bound_port`.
  bool alone = false;
  std::map<NodeId, Endpoint> controller_quorum_voters;
  std::vector<Endpoint> controller_quorum_bootstrap_servers;
  bool quorum_auto_join = false;
  Millis controller_quorum_fetch_timeout{};
  Millis controller_quorum_election_timeout{};
  Millis controller_quorum_request_timeout{};
  Millis controller_quorum_retry_backoff{};
  int32_t controller_quorum_fetch_max_bytes = 0;
  int32_t controller_quorum_fetch_snapshot_max_bytes = 0;
  int32_t metadata_log_segment_bytes = 0;
  int64_t metadata_log_max_record_bytes_between_snapshots = 0;
  Millis metadata_log_max_snapshot_interval{};

  Millis broker_heartbeat_interval{};
  Millis broker_session_timeout{};        // For a skidway broker.
  Millis kafka_broker_session_timeout{};  // For a Kafka broker: the given value, or Kafka's default.
  Millis initial_broker_registration_timeout{};
  bool controlled_shutdown_enable = false;
  bool auto_leader_rebalance_enable = false;
  std::chrono::seconds leader_imbalance_check_interval{};
  bool balancer_continuous_enable = false;
  Millis balancer_check_interval{};
  // Rates, in bytes a second.
  int64_t balancer_rate = 0;
  int64_t leader_replication_throttled_rate = 0;
  int64_t follower_replication_throttled_rate = 0;
  int64_t directory_move_rate = 0;

  std::vector<std::string> log_dirs;  // Never empty; no trailing slashes.
  std::string metadata_log_dir;       // The first of `log_dirs` unless it was given.
  Durability log_ack_durability = Durability::disk;
  Millis log_dir_failure_timeout{};
  int64_t log_dir_reserve_bytes = 0;  // -1: chosen from the size of the disk.
  Millis producer_id_expiration{};
  Millis producer_id_expiration_check_interval{};
  Millis log_retention_check_interval{};
  Millis log_initial_task_delay{};
  bool log_cleaner_enable = false;
  Millis log_cleaner_backoff{};
  int64_t log_cleaner_dedupe_buffer_size = 0;
  double log_cleaner_io_buffer_load_factor = 0;
  double log_cleaner_io_max_bytes_per_second = 0;
  int64_t log_scrub_bytes_per_second = 0;  // 0: no scrub.
  Millis log_scrub_interval{};

  int32_t num_event_loops = 0;      // 0: chosen from the cores.
  int64_t memory_budget_bytes = 0;  // 0: a share of the limit.
  int32_t socket_request_max_bytes = 0;
  Millis connections_max_idle{};
  Millis request_timeout{};

  int32_t num_partitions = 0;
  // Absent unless given, which means 3 or the number of brokers.
  std::optional<int16_t> default_replication_factor;
  // What a new cluster records cluster-wide. For a topic's value, see `TopicSettings`.
  int32_t founding_min_insync_replicas = 0;
  bool auto_create_topics_enable = false;
  bool delete_topic_enable = false;
  int32_t max_request_partition_size_limit = 0;

  int32_t fetch_max_bytes = 0;
  int32_t max_incremental_fetch_session_cache_slots = 0;
  Millis replica_lag_time_max{};
  Millis replica_fetch_wait_max{};
  Millis replica_fetch_backoff{};
  int32_t replica_fetch_min_bytes = 0;
  int32_t replica_fetch_max_bytes = 0;
  int32_t replica_fetch_response_max_bytes = 0;
  Millis replica_socket_timeout{};
  Millis replica_high_watermark_checkpoint_interval{};

  Millis transaction_max_timeout{};
  Millis transactional_id_expiration{};
  Millis transactional_id_expiration_check_interval{};
  bool transaction_partition_verification_enable = false;
  Millis transaction_completion_wait{};
  int32_t transaction_topic_num_partitions = 0;
  // Absent unless given, as for the offsets.
  std::optional<int16_t> transaction_topic_replication_factor;
  int32_t transaction_topic_min_isr = 0;
  int32_t transaction_topic_segment_bytes = 0;

  int32_t offsets_topic_num_partitions = 0;
  // Absent unless given, which means 3 or the number of brokers.
  std::optional<int16_t> offsets_topic_replication_factor;
  int32_t offsets_topic_segment_bytes = 0;
  int32_t offsets_load_buffer_size = 0;
  Millis offsets_commit_timeout{};
  std::chrono::minutes offsets_retention{};
  Millis offsets_retention_check_interval{};
  int32_t offset_metadata_max_bytes = 0;
  Millis group_initial_rebalance_delay{};
  Millis group_min_session_timeout{};
  Millis group_max_session_timeout{};
  int32_t group_max_size = 0;
  bool serves_consumer_protocol = false;
  std::vector<std::string> group_consumer_assignors;
  MigrationPolicy group_consumer_migration_policy = MigrationPolicy::disabled;
  int32_t group_consumer_max_size = 0;
};

}  // namespace skidway::config
