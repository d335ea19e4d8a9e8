// The numbers of DescribeConfigs.
#pragma once

#include <cstdint>

namespace skidway::cli {

constexpr int8_t topic_resource = 2, broker_resource = 4;
// Where a value comes from.
constexpr int8_t set_on_the_topic = 1, built_in_default = 5;

}  // namespace skidway::cli
