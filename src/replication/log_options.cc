#include "replication/log_options.h"

namespace skidway::replication {

log::LogOptions log_options(const config::TopicSettings& topic, const config::Settings& settings) {
  const bool on_disk = settings.log_ack_durability == config::Durability::disk;
  return {static_cast<uint32_t>(topic.segment_bytes), static_cast<uint32_t>(topic.index_interval_bytes),
          on_disk ? log::Durability::disk : log::Durability::page_cache,
          settings.producer_id_expiration.count()};
}

}  // namespace skidway::replication
