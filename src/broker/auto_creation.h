// Topics that come into being because a client asks about them.
#pragma once

#include <string>
#include <vector>

#include "broker/broker.h"
#include "broker/controller_link.h"

namespace skidway::broker {

// `done` runs on the broker's loop, whose image by then has the topics that were created.
void create_missing_topics(Broker& broker, const std::vector<std::string>& names,
                           runtime::Callback<ControllerLink::Creations> done);

}  // namespace skidway::broker
