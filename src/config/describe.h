// Settings as DescribeConfigs and CreateTopics show them: each value with its true source and its synonyms.
// Sensitive values are hidden here, so no caller can leak one. Results are sorted by name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/settings.h"
#include "config/topic_settings.h"

namespace skidway::config {

// Both have Kafka's numbers.
enum class Source : int8_t {
  topic = 1,
  dynamic_broker,
  cluster_default,
  file,
  default_value,
  logger,
  group = 8
};
enum class Type : int8_t { unknown, boolean, string, int32, int16, int64, real, list, class_name, password };

struct Synonym {
  std::string name;
  std::optional<std::string> value;
  Source source = Source::default_value;

  bool operator==(const Synonym&) const = default;
};

struct Description {
  std::string name;
  std::optional<std::string> value;
  Source source = Source::default_value;
  Type type = Type::unknown;
  bool read_only = false;
  bool sensitive = false;
  std::vector<Synonym> synonyms;  // Every place that has a value, the strongest first.
  std::string_view documentation;
};

std::vector<Description> describe_topic(const Properties& topic, const BrokerLayers& broker);
// For the resource BROKER "<node id>".
std::vector<Description> describe_broker(const Settings& settings, const Properties& dynamic_broker,
                                         const Properties& cluster_default);
// For the resource BROKER "": only what has been set.
std::vector<Description> describe_cluster_default(const Properties& cluster_default);

}  // namespace skidway::config
