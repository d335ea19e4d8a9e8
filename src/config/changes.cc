#include "config/changes.h"

#include <absl/strings/str_join.h>

#include <set>

#include "config/group_settings.h"
#include "config/security.h"
#include "config/table.h"

namespace skidway::config {
namespace {

const Setting* find(Scope scope, std::string_view key) {
  if (scope == Scope::group) return find_group_setting(key);
  return scope == Scope::topic ? find_topic_setting(key) : find_for_any_listener(key);
}

Result<> validate_for_topic(const std::string& key, const std::string& text) {
  const Setting* setting = find_topic_setting(key);
  if (setting == nullptr) {
    const Setting* of_broker = find_setting(key);
    const bool has_topic_key = of_broker != nullptr && !of_broker->topic_key.empty();
    return fail(Failure::invalid, "{:.200} is not a topic setting: did you mean {}?", key,
                has_topic_key ? of_broker->topic_key : nearest_key(key, &Setting::topic_key));
  }
  SKIDWAY_TRY(setting->parse_strictly(key, text));
  return {};
}

Result<> check_compaction_lags(const Properties& current, const Edits& edits) {
  const auto lag_ms = [&](const std::string& key) -> std::optional<int64_t> {
    std::optional<std::string> text = current.contains(key) ? std::optional(current.at(key)) : std::nullopt;
    if (edits.contains(key)) text = edits.at(key);
    const Result<Value> value = find_topic_setting(key)->parse(key, text.value_or(""));
    return value ? std::optional(value->number) : std::nullopt;
  };
  const int64_t shortest_ms = lag_ms("min.compaction.lag.ms").value_or(0);
  const int64_t longest_ms = lag_ms("max.compaction.lag.ms").value_or(INT64_MAX);
  if (shortest_ms <= longest_ms) return {};
  return fail(Failure::invalid, "min.compaction.lag.ms={} is above max.compaction.lag.ms={}: lower it",
              shortest_ms, longest_ms);
}

Result<> validate_for_broker(const std::string& key, const std::string& text) {
  const Setting* setting = find_for_any_listener(key);
  if (setting == nullptr) return {};
  if (setting->effect == Effect::refused) {
    return fail(Failure::unsupported, "{:.200} is about {}, which skidway does not have", key,
                setting->sentence);
  }
  if (!setting->dynamic) {
    const Setting* synonym = synonyms_of(*setting).front();
    if (synonym->dynamic) {
      return fail(Failure::invalid, "{:.200} cannot be changed while a node runs: set {}", key, synonym->key);
    }
    return fail(
        Failure::invalid,
        "{:.200} cannot be changed while a node runs: put it in the node's file, and restart the node", key);
  }
  if (is_store_key(key) && key == setting->key) {
    return fail(Failure::invalid, "{0} is changed for one listener: set listener.name.<listener>.{0}", key);
  }
  if (setting->effect == Effect::applied && key != setting->key && !is_store_key(key)) {
    return fail(Failure::invalid, "{:.200}: {} is not set for one listener", key, setting->key);
  }
  const Value value = SKIDWAY_TRY(setting->parse_strictly(key, text));
  // A Kafka broker that meets one of these drops all the dynamic settings that came with it.
  if (key == "log.retention.ms" && value.number == 0) {
    return fail(Failure::invalid, "{}=0 is not valid: use -1, or a whole number from 1 up", key);
  }
  if (constexpr int64_t least = 1 << 20; key == "log.cleaner.dedupe.buffer.size" && value.number < least) {
    return fail(Failure::invalid, "{}={} is not valid: use a whole number from {} up", key, value.number,
                least);
  }
  return {};
}

}  // namespace

Result<std::string> edited_list(Scope scope, const Properties& current, const std::string& key,
                                Operation operation, std::string_view items) {
  const Setting* setting = find(scope, key);
  if (setting == nullptr || setting->type != Type::list) {
    return fail(Failure::invalid, "{:.200} is not a list, so it can only be set or deleted", key);
  }
  std::vector<std::string> list = split_list(current.contains(key) ? std::string_view(current.at(key))
                                                                   : setting->default_value.value_or(""));
  std::vector<std::string> named = split_list(items);
  if (operation == Operation::subtract) {
    const std::set<std::string> unwanted(named.begin(), named.end());
    std::erase_if(list, [&](const std::string& item) { return unwanted.contains(item); });
  } else {
    std::set<std::string> present(list.begin(), list.end());
    for (std::string& item : named) {
      if (present.insert(item).second) list.push_back(std::move(item));
    }
  }
  return absl::StrJoin(list, ",");
}

Result<> validate_edits(Scope scope, const Properties& current, const Edits& edits) {
  const auto validate = scope == Scope::topic   ? validate_for_topic
                        : scope == Scope::group ? validate_group_setting
                                                : validate_for_broker;
  for (const auto& [key, text] : edits) {
    if (text) SKIDWAY_TRY(validate(key, *text));
  }
  return scope == Scope::topic ? check_compaction_lags(current, edits) : Result<>();
}

std::string summarize_edits(Scope scope, const Edits& edits) {
  constexpr size_t longest_summary = 2000;
  std::string summary;
  for (const auto& [key, text] : edits) {
    if (!summary.empty()) summary += ", ";
    if (summary.size() > longest_summary) return summary + "and more";
    const Setting* setting = find(scope, key);
    if (!text) {
      summary += fmt::format("{:.200} removed", key);
    } else if (setting == nullptr) {
      // Its value may be anything, a password too.
      summary += fmt::format("{:.200}=[hidden] (unknown to skidway)", key);
    } else {
      summary += fmt::format("{:.200}={:.200}{}", key, setting->sensitive() ? "[hidden]" : *text,
                             setting->effect == Effect::applied ? "" : " (no effect in skidway)");
    }
  }
  return summary;
}

}  // namespace skidway::config
