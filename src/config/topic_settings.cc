#include "config/topic_settings.h"

#include <algorithm>
#include <charconv>

#include "config/changes.h"
#include "config/table.h"
#include "protocol/compression.h"

namespace skidway::config {

Resolution resolve_for_topic(const Setting& setting, const Properties& topic, const BrokerLayers& broker) {
  Resolution resolution;
  const auto offer = [&](const Setting& row, std::string_view key, std::string_view text, Source source) {
    Result<Value> value = row.parse(key, text);
    if (!value) return;
    resolution.places.push_back({std::string(key), value->text, source});
    if (resolution.value) return;
    if (row.topic_units != 1) {
      value->number = value->number < 0 ? -1 : value->number * row.topic_units;
      value->text = std::to_string(value->number);
    }
    resolution.value = std::move(*value);
  };
  const auto look_in = [&](const Properties& layer, const Setting& row, std::string_view key, Source source) {
    if (layer.empty() || key.empty()) return;
    if (const auto entry = layer.find(std::string(key)); entry != layer.end()) {
      offer(row, key, entry->second, source);
    }
  };

  const std::vector<const Setting*> rows = synonyms_of(setting);
  look_in(topic, setting, setting.topic_key, Source::topic);
  for (const Setting* row : rows) look_in(broker.dynamic_broker, *row, row->key, Source::dynamic_broker);
  for (const Setting* row : rows) look_in(broker.cluster_default, *row, row->key, Source::cluster_default);
  for (const Setting* row : rows) look_in(broker.file, *row, row->key, Source::file);
  for (const Setting* row : rows) {
    if (row->default_value) offer(*row, row->key, *row->default_value, Source::default_value);
  }
  std::erase_if(resolution.places, [](const Synonym& place) { return place.name.empty(); });
  return resolution;
}

ReplicaList ReplicaList::parse(std::string_view text) {
  if (text == "*") return {.all = true};
  ReplicaList list;
  for (const std::string_view item : split_list(text)) {
    auto& [partition, broker] = list.named.emplace_back(-1, NodeId());
    std::from_chars(item.begin(), item.end(), partition);
    std::from_chars(item.begin() + item.find(':') + 1, item.end(), broker.value);
  }
  std::ranges::sort(list.named);
  return list;
}

bool ReplicaList::contains(int32_t partition, NodeId broker) const {
  return all || std::ranges::binary_search(named, std::pair(partition, broker));
}

TopicSettings TopicSettings::resolve(const Properties& topic, const BrokerLayers& broker) {
  TopicSettings settings;
  for (const Setting& setting : table()) {
    if (setting.store_for_topic == nullptr) continue;
    setting.store_for_topic(settings, resolve_for_topic(setting, topic, broker).value.value());
  }
  const Value policy = resolve_for_topic(*find_topic_setting("cleanup.policy"), topic, broker).value.value();
  settings.cleanup_delete = policy.text.contains("delete");
  settings.cleanup_compact = policy.text.contains("compact");
  const Resolution tiny = resolve_for_topic(*find_topic_setting("internal.segment.bytes"), topic, broker);
  if (tiny.value) settings.segment_bytes = static_cast<int32_t>(tiny.value->number);
  return settings;
}

TopicSettings TopicSettings::resolve(const Properties& topic) {
  const Properties nothing;
  return resolve(topic, {nothing, nothing, nothing});
}

std::optional<int32_t> TopicSettings::compression_level(protocol::Compression codec) const {
  switch (codec) {
    case protocol::Compression::gzip:
      return compression_gzip_level;
    case protocol::Compression::lz4:
      return compression_lz4_level;
    case protocol::Compression::zstd:
      return compression_zstd_level;
    default:
      return std::nullopt;
  }
}

Result<> validate_topic_settings(const Properties& topic) {
  return validate_edits(Scope::topic, {}, Edits(topic.begin(), topic.end()));
}

}  // namespace skidway::config
