// Changes to the settings that a cluster keeps in its metadata. Kafka's nodes read those too, and are less
// forgiving than a file is here, so a value must be spelled as Kafka wants it. No error shows a secret.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "config/properties.h"

namespace skidway::config {

enum class Scope : uint8_t { topic, broker, group };

// The numbers are those of IncrementalAlterConfigs.
enum class Operation : int8_t { set, remove, append, subtract };

// The new value of each key that a request touches, or nothing to remove it.
using Edits = std::map<std::string, std::optional<std::string>>;

// What `append` or `subtract` makes of a list. As in Kafka, one that is not in `current` starts from the
// table's default.
Result<std::string> edited_list(Scope scope, const Properties& current, const std::string& key,
                                Operation operation, std::string_view items);

// Looks only at what the edits set, so that what another kind of node once allowed does not block all later
// changes. A broker's key that the table lacks passes, as in Kafka, whose plug-ins have keys of their own.
Result<> validate_edits(Scope scope, const Properties& current, const Edits& edits);

// For the log.
std::string summarize_edits(Scope scope, const Edits& edits);

}  // namespace skidway::config
