#include "config/describe.h"

#include <algorithm>

#include "config/security.h"
#include "config/table.h"

namespace skidway::config {
namespace {

struct Layer {
  const Properties& values;
  Source source;
};

// A key that the table lacks may hold anything, so it counts as sensitive.
Description describe_key(const std::string& key, std::span<const Layer> layers, bool with_defaults) {
  const Setting* setting = find_setting(key);
  Description description{.name = key, .read_only = true, .sensitive = true};
  std::vector<std::string> names{key};
  std::vector<const Setting*> rows;
  if (setting != nullptr) {
    description.type = setting->type;
    description.read_only = !setting->dynamic;
    description.sensitive = setting->sensitive();
    description.documentation = setting->effect == Effect::refused ? "" : setting->sentence;
    rows = synonyms_of(*setting);
    names.clear();
    for (const Setting* row : rows) names.emplace_back(row->key);
  } else if (const Setting* row = find_for_any_listener(key); row != nullptr && is_security_key(row->key)) {
    description.type = row->type;
    description.read_only = !row->dynamic;
    description.sensitive = row->sensitive();
  }

  std::vector<Synonym>& places = description.synonyms;
  for (const Layer& layer : layers) {
    // A Kafka controller may have recorded what this node does not follow.
    const bool followed =
        setting == nullptr || rows.front()->dynamic || setting->sensitive() || layer.source >= Source::file;
    if (with_defaults && !followed) continue;
    for (const std::string& name : names) {
      if (layer.values.contains(name)) places.push_back({name, layer.values.at(name), layer.source});
    }
  }
  for (const Setting* row : rows) {
    const Synonym place{std::string(row->key), std::string(row->default_value.value_or(""))};
    const bool implied = std::ranges::any_of(places, [&](const Synonym& other) {
      return other.name == place.name && other.source == place.source;
    });
    if (with_defaults && row->default_value && !implied) places.push_back(place);
  }
  if (description.sensitive) {
    for (Synonym& place : places) place.value.reset();
  }

  if (const auto own = std::ranges::find(places, key, &Synonym::name); own != places.end()) {
    description.source = own->source;
    description.value = own->value;
    if (own->value && setting != nullptr)
      description.value = setting->parse(key, *own->value).value_or(Value{*own->value}).text;
  }
  return description;
}

std::vector<Description> sorted(std::vector<Description> descriptions) {
  std::ranges::sort(descriptions, {}, &Description::name);
  return descriptions;
}

}  // namespace

std::vector<Description> describe_topic(const Properties& topic, const BrokerLayers& broker) {
  std::vector<Description> descriptions;
  for (const Setting& setting : table()) {
    if (find_topic_setting(setting.topic_key) != &setting) continue;
    Resolution resolution = resolve_for_topic(setting, topic, broker);
    if (setting.hidden && resolution.places.empty()) continue;
    Description& description = descriptions.emplace_back();
    description.name = setting.topic_key;
    if (resolution.value) description.value = resolution.value->text;
    if (!resolution.places.empty()) description.source = resolution.places.front().source;
    description.type = setting.type;
    description.synonyms = std::move(resolution.places);
    if (setting.effect != Effect::refused) description.documentation = setting.sentence;
  }
  return sorted(std::move(descriptions));
}

std::vector<Description> describe_broker(const Settings& settings, const Properties& dynamic_broker,
                                         const Properties& cluster_default) {
  const Layer layers[] = {{dynamic_broker, Source::dynamic_broker},
                          {cluster_default, Source::cluster_default},
                          {settings.given, Source::file},
                          {settings.implied, Source::default_value}};
  Properties keys;
  for (const Layer& layer : layers) keys.insert(layer.values.begin(), layer.values.end());
  for (const Setting& setting : table()) {
    if (!setting.key.empty() && !setting.hidden) keys.emplace(setting.key, "");
  }
  std::vector<Description> descriptions;
  for (const auto& entry : keys) descriptions.push_back(describe_key(entry.first, layers, true));
  return descriptions;
}

std::vector<Description> describe_cluster_default(const Properties& cluster_default) {
  const Layer layers[] = {{cluster_default, Source::cluster_default}};
  std::vector<Description> descriptions;
  for (const auto& entry : cluster_default) descriptions.push_back(describe_key(entry.first, layers, false));
  return descriptions;
}

}  // namespace skidway::config
