// JAAS, in which Java's programs keep their logins. Errors name the line, and never show its text.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "config/properties.h"

namespace skidway::security {

struct LoginModule {
  std::string class_name;
  config::Properties options;

  // Empty if it is not there.
  std::string option(const std::string& key) const { return options.contains(key) ? options.at(key) : ""; }
  bool operator==(const LoginModule&) const = default;
};

using JaasEntry = std::vector<LoginModule>;

// A value of sasl.jaas.config: `Class required key="value" ...;`
Result<JaasEntry> parse_jaas_entry(std::string_view text);
// A file of `Name { ... };`. In its values, ${key} stands for one of `system_properties`.
Result<std::map<std::string, JaasEntry>> parse_jaas_file(std::string_view text,
                                                         const config::Properties& system_properties);

// The -Dkey=value among Java's options, as they are in KAFKA_OPTS.
config::Properties system_properties_in(std::string_view java_options);

}  // namespace skidway::security
