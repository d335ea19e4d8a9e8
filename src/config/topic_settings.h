// A topic's effective settings. As in Kafka, a value comes from the first of these that has one: the topic,
// this broker's dynamic settings, the cluster's dynamic defaults, the node's file, the table's default.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/ids.h"
#include "base/result.h"
#include "base/time.h"
#include "config/properties.h"

namespace skidway::protocol {
enum class Compression : uint8_t;
}

namespace skidway::config {

// What lies under a topic's own settings, the strongest first. It only refers to the maps.
struct BrokerLayers {
  const Properties& dynamic_broker;   // The config resource BROKER "<node id>".
  const Properties& cluster_default;  // The config resource BROKER "".
  const Properties& file;             // `Settings::given`.
};

enum class TimestampType : uint8_t { create_time, log_append_time };

// Up to `zstd`, in the order of the codecs' numbers in a batch.
enum class CompressionType : uint8_t { uncompressed, gzip, snappy, lz4, zstd, producer };

struct ReplicaList {
  // From "*", or a valid list of partition:broker.
  static ReplicaList parse(std::string_view text);
  bool contains(int32_t partition, NodeId broker) const;
  bool operator==(const ReplicaList&) const = default;

  bool all = false;
  std::vector<std::pair<int32_t, NodeId>> named;  // Sorted.
};

struct TopicSettings {
  // Never fails: a value that does not parse, which a newer controller may have allowed, is passed over.
  static TopicSettings resolve(const Properties& topic, const BrokerLayers& broker);
  // With nothing under the topic's settings but the defaults.
  static TopicSettings resolve(const Properties& topic = {});

  bool operator==(const TopicSettings&) const = default;

  // Nothing for a codec that has no levels.
  std::optional<int32_t> compression_level(protocol::Compression codec) const;

  int32_t segment_bytes = 0;
  int64_t segment_ms = 0;
  int64_t segment_jitter_ms = 0;
  int32_t segment_index_bytes = 0;
  int32_t index_interval_bytes = 0;
  bool preallocate = false;
  int64_t flush_messages = 0;
  int64_t flush_ms = 0;
  int32_t max_message_bytes = 0;
  int32_t max_decompressed_message_bytes = 0;
  // Not yet capped at the replica count.
  int32_t min_insync_replicas = 0;
  bool cleanup_delete = false;
  bool cleanup_compact = false;
  int64_t retention_ms = 0;     // Negative: for ever.
  int64_t retention_bytes = 0;  // Negative: no limit.
  int64_t delete_retention_ms = 0;
  int64_t min_compaction_lag_ms = 0;
  int64_t max_compaction_lag_ms = 0;
  double min_cleanable_dirty_ratio = 0;
  TimestampType message_timestamp_type = TimestampType::create_time;
  int64_t message_timestamp_before_max_ms = 0;
  int64_t message_timestamp_after_max_ms = 0;
  CompressionType compression_type = CompressionType::producer;
  int32_t compression_gzip_level = 0;
  int32_t compression_lz4_level = 0;
  int32_t compression_zstd_level = 0;
  bool unclean_leader_election_enable = false;
  ReplicaList leader_throttled_replicas;
  ReplicaList follower_throttled_replicas;
};

// Checks the settings of a new topic. The message is for the client, with INVALID_CONFIG.
Result<> validate_topic_settings(const Properties& topic);

}  // namespace skidway::config
