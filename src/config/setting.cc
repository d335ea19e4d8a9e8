// What one row of the table can do, and the ways to find a row.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <numeric>

#include "config/table.h"

namespace skidway::config {
namespace {

std::pair<int64_t, int64_t> integer_range(const Setting& setting) {
  const int64_t largest = setting.type == Type::int16   ? INT16_MAX
                          : setting.type == Type::int32 ? INT32_MAX
                                                        : INT64_MAX;
  return {setting.minimum.value_or(-largest - 1), setting.maximum.value_or(largest)};
}

std::optional<Value> choose(std::string_view choices, const std::string& text) {
  int64_t position = 0;
  for (std::string& choice : split_list(choices)) {
    if (absl::EqualsIgnoreCase(choice, text)) return Value{std::move(choice), position};
    ++position;
  }
  return std::nullopt;
}

std::optional<Value> convert_list(const Setting& setting, const std::string& text) {
  std::vector<std::string> items = split_list(text);
  for (std::string& item : items) {
    if (setting.choices.empty()) break;
    const std::optional<Value> chosen = choose(setting.choices, item);
    if (!chosen) return std::nullopt;
    item = chosen->text;
  }
  return Value{absl::StrJoin(items, ",")};
}

std::optional<Value> convert(const Setting& setting, const std::string& text) {
  switch (setting.type) {
    case Type::boolean:
      return choose("false,true", text);
    case Type::int16:
    case Type::int32:
    case Type::int64: {
      const auto [lowest, highest] = integer_range(setting);
      int64_t number = 0;
      if (!absl::SimpleAtoi(text, &number) || number < lowest || number > highest) return std::nullopt;
      return Value{std::to_string(number), number};
    }
    case Type::real: {
      double number = 0;
      const bool valid = absl::SimpleAtod(text, &number) &&
                         (!setting.minimum || number >= static_cast<double>(*setting.minimum)) &&
                         (!setting.maximum || number <= static_cast<double>(*setting.maximum));
      return valid ? std::optional(Value{.text = text, .real = number}) : std::nullopt;
    }
    case Type::list:
      return convert_list(setting, text);
    default:
      return setting.choices.empty() ? Value{text} : choose(setting.choices, text);
  }
}

bool spelled_for_kafka(const Setting& setting, std::string text, const Value& value) {
  absl::StripAsciiWhitespace(&text);
  if (setting.type == Type::real) return text.find_first_not_of("0123456789+-.eE") == std::string::npos;
  if (setting.type != Type::list) return setting.choices.empty() || text == value.text;
  const std::vector<std::string> items = split_list(text);
  const bool none_empty = text.empty() || std::ssize(items) == std::ranges::count(text, ',') + 1;
  return none_empty && absl::StrJoin(items, ",") == value.text;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const char letter : from) {
    size_t diagonal = costs[0]++;
    for (size_t i = 1; i <= to.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(costs[i], std::min({replaced, costs[i] + 1, costs[i - 1] + 1}));
    }
  }
  return costs.back();
}

const Setting* find_in(std::string_view Setting::* column, std::string_view key) {
  const auto found = std::ranges::find(table(), key, column);
  return key.empty() || found == table().end() ? nullptr : &*found;
}

}  // namespace

std::string Setting::expectation() const {
  if (accepts != nullptr) return std::string(accepted);
  const std::string options = absl::StrJoin(split_list(choices), ", ");
  switch (type) {
    case Type::boolean:
      return "true or false";
    case Type::int16:
    case Type::int32:
    case Type::int64: {
      const auto [lowest, highest] = integer_range(*this);
      if (type != Type::int64 || maximum) return fmt::format("a whole number from {} to {}", lowest, highest);
      return minimum ? fmt::format("a whole number from {} up", lowest) : "a whole number";
    }
    case Type::real:
      return minimum && maximum ? fmt::format("a number from {} to {}", *minimum, *maximum) : "a number";
    case Type::list:
      return choices.empty() ? "a comma-separated list" : "any of " + options;
    default:
      return choices.empty() ? "text" : "one of " + options;
  }
}

Result<Value> Setting::parse(std::string_view name, std::string_view text) const {
  std::string trimmed(text);
  absl::StripAsciiWhitespace(&trimmed);
  const std::optional<Value> value = convert(*this, trimmed);
  const std::string_view shown = sensitive() ? "[hidden]" : text;
  if (!value || (accepts != nullptr && !accepts(*value))) {
    return fail(Failure::invalid, "{:.200}={:.200} is not valid: use {}", name, shown, expectation());
  }
  if (effect == Effect::refused && value->text != default_value.value_or("")) {
    return fail(Failure::unsupported,
                "{:.200}={:.200} asks for {}, which skidway does not have: remove it to go without", name,
                shown, sentence);
  }
  return *value;
}

Result<Value> Setting::parse_strictly(std::string_view name, std::string_view text) const {
  Result<Value> value = parse(name, text);
  if (!value || spelled_for_kafka(*this, std::string(text), *value)) return value;
  return fail(Failure::invalid, "{:.200}={:.200} is not spelled as Kafka reads it: use {}", name, text,
              expectation());
}

const Setting* find_setting(std::string_view key) { return find_in(&Setting::key, key); }

const Setting* find_for_any_listener(std::string_view key) {
  constexpr std::string_view listener_prefix = "listener.name.";
  if (!key.starts_with(listener_prefix)) return find_setting(key);
  key.remove_prefix(listener_prefix.size());
  // Longer than any key, and a bound on the work that a client can ask for.
  constexpr size_t longest_tail = 200;
  key.remove_prefix(key.size() - std::min(key.size(), longest_tail));
  for (size_t dot = key.find('.'); dot != std::string_view::npos; dot = key.find('.')) {
    key.remove_prefix(dot + 1);
    if (const Setting* setting = find_setting(key)) return setting;
  }
  return nullptr;
}

const Setting* find_topic_setting(std::string_view topic_key) {
  return find_in(&Setting::topic_key, topic_key);
}

std::vector<const Setting*> synonyms_of(const Setting& setting) {
  if (setting.topic_key.empty()) return {&setting};
  std::vector<const Setting*> synonyms;
  for (const Setting& other : table()) {
    if (other.topic_key == setting.topic_key) synonyms.push_back(&other);
  }
  return synonyms;
}

std::string_view nearest_key(std::string_view unknown, std::string_view Setting::* column) {
  // Longer than any key, and a bound on the work that a client can ask for.
  unknown = unknown.substr(0, 80);
  std::string_view nearest;
  size_t least = SIZE_MAX;
  for (const Setting& setting : table()) {
    if ((setting.*column).empty()) continue;
    const size_t distance = edit_distance(unknown, setting.*column);
    if (distance < least) {
      least = distance;
      nearest = setting.*column;
    }
  }
  return nearest;
}

}  // namespace skidway::config
