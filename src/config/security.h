// The settings of TLS and SASL as one listener sees them, or a tool with its --command-config file.
//
// For a listener, "listener.name.<listener>.<mechanism>.<key>" beats "listener.name.<listener>.<key>", which
// beats "<key>". An empty value is a value. Defaults are the table's.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/settings.h"

namespace skidway::config {

// Whether the table's `key` may be given for one listener.
bool is_security_key(std::string_view key);
// Whether a key as written, with or without a listener, is about a key store or a trust store.
bool is_store_key(std::string_view key);

// From listener.security.protocol.map. Of `settings` it needs `given` and the controllers' listener names.
Result<SecurityProtocol> protocol_of(const Settings& settings, const std::string& listener);

class SecuritySettings {
 public:
  // For a listener that the node has or dials. `dynamic` are the node's own settings in the metadata.
  static SecuritySettings of_listener(const Settings& settings, const std::string& listener,
                                      const Properties& dynamic = {});
  // Keys that are not about security are passed over.
  static Result<SecuritySettings> of_tool(const Properties& properties);

  // The same, with the keys of that SASL mechanism in front.
  SecuritySettings for_mechanism(std::string_view mechanism) const;

  // Empty for a tool.
  const std::string& listener() const { return listener_; }
  bool has_tls() const {
    return protocol_ == SecurityProtocol::ssl || protocol_ == SecurityProtocol::sasl_ssl;
  }
  bool has_sasl() const { return protocol_ >= SecurityProtocol::sasl_plaintext; }

  // The key under which the value was found, for messages; `key` itself if it has its default.
  std::string written(std::string_view key) const;
  // In the table's spelling; empty if there is neither a value nor a default.
  std::string text(std::string_view key) const;
  std::vector<std::string> list(std::string_view key) const { return split_list(text(key)); }
  // Also for a boolean.
  int64_t number(std::string_view key) const;

  bool operator==(const SecuritySettings&) const = default;

 private:
  std::string listener_;
  SecurityProtocol protocol_ = SecurityProtocol::plaintext;
  Properties values_;                  // With keys in lower case.
  std::vector<std::string> prefixes_;  // The strongest first.
};

}  // namespace skidway::config
