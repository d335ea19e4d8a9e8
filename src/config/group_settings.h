// The settings that one consumer group may have for itself. Each has the name of a broker's setting without
// its "group.", and is kept between the least and the most that the broker allows.
#pragma once

#include <string>
#include <vector>

#include "config/changes.h"
#include "config/describe.h"

namespace skidway::config {

struct GroupSettings {
  // Never fails: a value that does not parse is passed over, and one out of bounds becomes the bound.
  static GroupSettings resolve(const Properties& group, const BrokerLayers& broker);

  Millis session_timeout{};
  Millis heartbeat_interval{};
  // The least time between two runs of the assignor.
  Millis assignment_interval{};
};

struct Setting;
// Null if groups have no such key.
const Setting* find_group_setting(std::string_view key);

// What any node can check, and what only a broker can, since the bounds are in its file.
Result<> validate_group_setting(const std::string& key, const std::string& text);
Result<> check_group_bounds(const Edits& edits, const Properties& file);

std::vector<Description> describe_group(const Properties& group, const BrokerLayers& broker);

}  // namespace skidway::config
