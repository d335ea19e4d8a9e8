// Subscriptions by regular expression, in RE2's syntax. An expression must match a topic's whole name.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace skidway::coordinator {

Result<> check_pattern(const std::string& pattern);
// None if the pattern is not valid.
std::vector<std::string> names_matching(const std::string& pattern, const std::vector<std::string>& names);

}  // namespace skidway::coordinator
