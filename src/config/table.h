// The one table of settings. Parsing, validation, DescribeConfigs and docs/settings.md all come from it, so a
// new setting is a row in table.cc and, if code reads it, a member of `Settings` or `TopicSettings`.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/describe.h"

namespace skidway::config {

enum class Effect : uint8_t {
  applied,
  pending,      // Accepted, but what it tunes does not exist yet.
  meaningless,  // Accepted, but it tunes something that only Kafka has.
  refused,      // It asks for protection or storage that skidway lacks: only its default is accepted.
};

struct Value {
  std::string text;    // In the table's spelling.
  int64_t number = 0;  // An integer, a boolean, or the position of the value among the choices.
  double real = 0;
};

struct Setting {
  Effect effect = Effect::applied;
  std::string_view key;  // Empty if only topics have the setting.
  Type type = Type::string;
  std::optional<std::string_view> default_value;
  std::string_view sentence;

  std::optional<int64_t> minimum;
  std::optional<int64_t> maximum;
  std::string_view choices;  // Comma-separated. For a list, what each item may be.
  // For what a range cannot say: a further test of a value, and all that is expected, in words.
  bool (*accepts)(const Value&) = nullptr;
  std::string_view accepted;
  // Rows with the same topic key are synonyms. The first is the strongest and has the topic key's type and
  // range.
  std::string_view topic_key;
  int64_t topic_units = 1;  // How many of the topic key's units make one of this key's.
  bool dynamic = false;     // It can be changed while a broker runs.
  bool hidden = false;      // Described only when it has been given.
  void (*store)(Settings&, const Value&) = nullptr;
  void (*store_for_topic)(TopicSettings&, const Value&) = nullptr;

  bool sensitive() const { return type == Type::password; }
  // What a valid value is, in words.
  std::string expectation() const;
  // Checks the type, the range, and that nothing is asked for that skidway lacks. `name` is for the message.
  Result<Value> parse(std::string_view name, std::string_view text) const;
  // The same for a value that Kafka's nodes will read too, to which letter case and empty items matter.
  Result<Value> parse_strictly(std::string_view name, std::string_view text) const;
};

std::span<const Setting> table();

// Null if there is no such key. A topic key gives its first row.
const Setting* find_setting(std::string_view key);
const Setting* find_topic_setting(std::string_view topic_key);
// Also finds the row behind "listener.name.<listener>[.<mechanism>].<key>".
const Setting* find_for_any_listener(std::string_view key);
// The row itself and the other spellings of the same thing, the strongest first.
std::vector<const Setting*> synonyms_of(const Setting& setting);

// The key, out of the column `&Setting::key` or `&Setting::topic_key`, that the fewest edits lead to.
std::string_view nearest_key(std::string_view unknown, std::string_view Setting::* column);

// Every place that gives a topic a valid value for the setting, the strongest first, and the value that wins.
struct Resolution {
  std::vector<Synonym> places;
  std::optional<Value> value;
};
Resolution resolve_for_topic(const Setting& setting, const Properties& topic, const BrokerLayers& broker);

}  // namespace skidway::config
