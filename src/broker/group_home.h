// The way from a connection's loop to the loop of a group.
#pragma once

#include <string_view>

#include "broker/broker.h"
#include "coordinator/group/groups.h"

namespace skidway::broker {

inline Broker& home_of_group(Broker& broker, std::string_view group_id) {
  return broker.home_of(coordinator::offsets_topic, broker.groups().partition_of(group_id));
}

}  // namespace skidway::broker
