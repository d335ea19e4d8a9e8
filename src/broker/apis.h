// The table of APIs: the versions of each, and who serves it on which kind of listener.
#pragma once

#include <span>

#include "rpc/server.h"

namespace skidway::broker {

class Broker;
struct ControlPlane;

struct Api {
  bool serves(int16_t version) const { return min_version <= version && version <= max_version; }

  protocol::ApiKey key;
  int16_t min_version;
  int16_t max_version;
  // Null where that kind of listener does not have the API.
  void (*on_broker)(Broker&, rpc::Request);
  void (*on_controller)(ControlPlane&, rpc::Request);
  // A broker passes it to the controller in an envelope.
  bool forwarded;
};

std::span<const Api> apis();
// Null for an unknown key.
const Api* find_api(protocol::ApiKey key);

// A request that cannot be read, or is not served there, closes its connection.
void dispatch(Broker& broker, rpc::Request request);
void dispatch(ControlPlane& plane, rpc::Request request);

}  // namespace skidway::broker
