#include "config/security.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "config/table.h"

namespace skidway::config {
namespace {

constexpr std::string_view protocol_names[] = {"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"};

std::string lower(std::string_view text) { return absl::AsciiStrToLower(std::string(text)); }

std::optional<SecurityProtocol> parse_protocol(const std::string& text) {
  const std::string name = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(text));
  const auto* found = std::ranges::find(protocol_names, name);
  if (found == std::end(protocol_names)) return std::nullopt;
  return static_cast<SecurityProtocol>(found - std::begin(protocol_names));
}

// Empty if it is not there.
std::string value_in(const Properties& properties, const std::string& key) {
  return properties.contains(key) ? properties.at(key) : "";
}

// Where some listener is protected, a controller's is not left open without a word.
bool may_imply_plaintext(const Settings& settings) {
  if (value_in(settings.given, "controller.listener.names").empty()) return true;
  if (!value_in(settings.given, "listener.security.protocol.map").empty()) return false;
  return std::ranges::none_of(split_list(value_in(settings.given, "listeners")), [](const std::string& item) {
    return parse_protocol(item.substr(0, item.find(':'))) > SecurityProtocol::plaintext;
  });
}

}  // namespace

bool is_security_key(std::string_view key) {
  return key.starts_with("ssl.") || key.starts_with("sasl.") || key == "connections.max.reauth.ms";
}

bool is_store_key(std::string_view key) {
  const Setting* setting = find_for_any_listener(key);
  return setting != nullptr && setting->dynamic && setting->key.starts_with("ssl.");
}

Result<SecurityProtocol> protocol_of(const Settings& settings, const std::string& listener) {
  const std::string key = "listener.security.protocol.map";
  std::string map = value_in(settings.given, key);
  if (map.empty()) map = *find_setting(key)->default_value;
  std::optional<SecurityProtocol> protocol;
  for (const std::string& entry : split_list(absl::AsciiStrToUpper(map))) {
    const size_t colon = entry.find(':');
    if (colon == std::string::npos)
      return fail(Failure::invalid, "'{}' in {} is not an entry: write NAME:PROTOCOL", entry, key);
    if (absl::StripAsciiWhitespace(entry.substr(0, colon)) != listener) continue;
    protocol = parse_protocol(entry.substr(colon + 1));
    if (!protocol) {
      return fail(Failure::invalid,
                  "'{}' in {} names no protocol: use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", entry, key);
    }
  }
  if (protocol) return *protocol;
  if (settings.is_controller_listener(listener) && may_imply_plaintext(settings))
    return SecurityProtocol::plaintext;
  return fail(Failure::invalid,
              "listener {0} has no protocol: add {0}:PLAINTEXT to {1}, or {0}:SSL or the like", listener,
              key);
}

SecuritySettings SecuritySettings::of_listener(const Settings& settings, const std::string& listener,
                                               const Properties& dynamic) {
  SecuritySettings seen;
  seen.listener_ = listener;
  seen.protocol_ = protocol_of(settings, listener).value();
  const std::string prefix = fmt::format("listener.name.{}.", lower(listener));
  seen.prefixes_ = {prefix, ""};
  for (const auto& [key, text] : settings.given) seen.values_[lower(key)] = text;
  for (const auto& [key, text] : dynamic) {
    if (lower(key).starts_with(prefix) && is_store_key(key)) seen.values_[lower(key)] = text;
  }
  return seen;
}

Result<SecuritySettings> SecuritySettings::of_tool(const Properties& properties) {
  SecuritySettings seen;
  seen.prefixes_ = {""};
  seen.values_ = properties;
  for (const auto& [key, text] : properties) {
    const Setting* setting = find_setting(key);
    if (setting != nullptr && is_security_key(key)) SKIDWAY_TRY(setting->parse(key, text));
  }
  if (const std::string name = value_in(properties, "security.protocol"); !name.empty()) {
    const std::optional<SecurityProtocol> protocol = parse_protocol(name);
    if (!protocol) {
      return fail(Failure::invalid,
                  "security.protocol={} is not valid: use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", name);
    }
    seen.protocol_ = *protocol;
  }
  return seen;
}

SecuritySettings SecuritySettings::for_mechanism(std::string_view mechanism) const {
  SecuritySettings seen = *this;
  if (!listener_.empty())
    seen.prefixes_.insert(seen.prefixes_.begin(), fmt::format("{}{}.", prefixes_.front(), lower(mechanism)));
  return seen;
}

std::string SecuritySettings::written(std::string_view key) const {
  for (const std::string& prefix : prefixes_) {
    if (std::string name = prefix + std::string(key); values_.contains(name)) return name;
  }
  return std::string(key);
}

std::string SecuritySettings::text(std::string_view key) const {
  const Setting* setting = find_setting(key);
  const auto found = values_.find(written(key));
  if (setting == nullptr) return found != values_.end() ? found->second : "";
  // A controller of another kind may have allowed a value that does not parse.
  if (found != values_.end()) return setting->parse(key, found->second).value_or(Value{found->second}).text;
  return std::string(setting->default_value.value_or(""));
}

int64_t SecuritySettings::number(std::string_view key) const {
  return find_setting(key)->parse(key, text(key)).value_or(Value()).number;
}

}  // namespace skidway::config
