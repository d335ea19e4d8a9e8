// Finds out, within seconds, what is behind an address that should be a broker's.
#pragma once

#include <string>

#include "base/endpoint.h"
#include "runtime/task.h"

namespace skidway::cli {

// For a request that a healthy node answers at once.
constexpr Duration prompt_timeout = 3s;

struct Listener {
  enum class Kind : uint8_t {
    broker,
    unreachable,  // No connection can be made.
    silent,       // It takes the connection, and then says nothing or hangs up.
    unwelcoming,  // The loop's credentials get no handshake or login there.
    controller,
    sasl,
    tls,
    http,
    foreign,  // Some other protocol.
  };

  Kind kind = Kind::unreachable;
  // A sentence that names the address, without its full stop.
  std::string description;
  // If it is a broker.
  std::string cluster_id;
};

runtime::Task<Listener> probe(runtime::Loop& loop, Endpoint address);

}  // namespace skidway::cli
