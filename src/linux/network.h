// Real TCP sockets on an `EventLoop`.
#pragma once

#include <memory>

#include "runtime/network.h"

namespace skidway::linux {

class EventLoop;

std::unique_ptr<runtime::Network> make_network(EventLoop& loop);

}  // namespace skidway::linux
