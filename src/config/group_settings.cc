#include "config/group_settings.h"

#include <algorithm>

#include "config/table.h"

namespace skidway::config {
namespace {

constexpr std::string_view prefix = "consumer.";

struct Bounded {
  std::string_view key;
  Millis GroupSettings::* member;
};

constexpr Bounded bounded[] = {{"consumer.assignment.interval.ms", &GroupSettings::assignment_interval},
                               {"consumer.heartbeat.interval.ms", &GroupSettings::heartbeat_interval},
                               {"consumer.session.timeout.ms", &GroupSettings::session_timeout}};

// Of "group.consumer.min.session.timeout.ms" and its like.
std::pair<int64_t, int64_t> bounds_of(std::string_view key, const Properties& file) {
  const Properties nothing;
  const auto bound = [&](std::string_view end) {
    const Setting* row = find_setting(fmt::format("group.{}{}.{}", prefix, end, key.substr(prefix.size())));
    return resolve_for_topic(*row, nothing, {nothing, nothing, file}).value.value().number;
  };
  return {bound("min"), bound("max")};
}

Resolution resolve_for_group(std::string_view key, const Properties& group, const BrokerLayers& broker) {
  const Setting& setting = *find_group_setting(key);
  Resolution resolution = resolve_for_topic(setting, {}, broker);
  if (const auto own = group.find(std::string(key)); own != group.end()) {
    if (const Result<Value> value = setting.parse(key, own->second)) {
      resolution.places.insert(resolution.places.begin(), {own->first, value->text, Source::group});
      resolution.value = *value;
    }
  }
  const auto [least, most] = bounds_of(key, broker.file);
  const int64_t number = std::clamp(resolution.value.value().number, least, most);
  resolution.value = Value{std::to_string(number), number};
  return resolution;
}

}  // namespace

GroupSettings GroupSettings::resolve(const Properties& group, const BrokerLayers& broker) {
  GroupSettings settings;
  for (const auto& [key, member] : bounded)
    settings.*member = Millis(resolve_for_group(key, group, broker).value.value().number);
  return settings;
}

const Setting* find_group_setting(std::string_view key) {
  const bool known =
      std::ranges::count(bounded, key, &Bounded::key) > 0 || key == "consumer.assignor.offload.enable";
  return known ? find_setting(fmt::format("group.{}", key)) : nullptr;
}

Result<> validate_group_setting(const std::string& key, const std::string& text) {
  const Setting* setting = find_group_setting(key);
  if (setting == nullptr) {
    return fail(Failure::invalid, "{:.200} is not a setting of consumer groups: use {}, {} or {}", key,
                bounded[0].key, bounded[1].key, bounded[2].key);
  }
  SKIDWAY_TRY(setting->parse_strictly(key, text));
  return {};
}

Result<> check_group_bounds(const Edits& edits, const Properties& file) {
  for (const auto& [key, member] : bounded) {
    const auto edit = edits.find(std::string(key));
    if (edit == edits.end() || !edit->second) continue;
    const int64_t number = SKIDWAY_TRY(find_group_setting(key)->parse(key, *edit->second)).number;
    if (const auto [least, most] = bounds_of(key, file); number < least || number > most) {
      return fail(Failure::invalid, "{}={} is outside what this broker allows: use {} to {}", key, number,
                  least, most);
    }
  }
  return {};
}

std::vector<Description> describe_group(const Properties& group, const BrokerLayers& broker) {
  std::vector<Description> descriptions;
  for (const auto& [key, member] : bounded) {
    const Setting& setting = *find_group_setting(key);
    const Resolution resolution = resolve_for_group(key, group, broker);
    descriptions.push_back({.name = std::string(key),
                            .value = resolution.value.value().text,
                            .source = resolution.places.front().source,
                            .type = setting.type,
                            .synonyms = resolution.places,
                            .documentation = setting.sentence});
  }
  return descriptions;
}

}  // namespace skidway::config
