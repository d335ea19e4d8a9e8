#include "replication/log_options.h"

namespace skidway::replication {

log::LogOptions log_options(const config::TopicSettings& topic, const config::Settings& settings) {
  const bool on_disk = settings.log_ack_durability == config::Durability::disk;
  return {
      .segment_bytes = static_cast<uint32_t>(topic.segment_bytes),
      .index_interval_bytes = static_cast<uint32_t>(topic.index_interval_bytes),
      .durability = on_disk ? log::Durability::disk : log::Durability::page_cache,
      .producer_expiration_ms = settings.producer_id_expiration.count(),
      .segment_ms =
          topic.cleanup_compact ? std::min(topic.segment_ms, topic.max_compaction_lag_ms) : topic.segment_ms,
      .segment_jitter_ms = topic.segment_jitter_ms,
      .segment_index_bytes = static_cast<size_t>(topic.segment_index_bytes),
      .preallocate = topic.preallocate,
      .flush_messages = topic.flush_messages,
      .flush_ms = topic.flush_ms,
      .compacted = topic.cleanup_compact,
  };
}

}  // namespace skidway::replication
