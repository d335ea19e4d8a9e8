// What stands between a listener's connections and its handler: TLS, SASL or both. The security layer
// implements it. A plaintext listener has none, and pays nothing.
#pragma once

#include <memory>
#include <string_view>

#include "rpc/server.h"

namespace skidway::rpc {

// Of one connection, on its loop.
class Guard {
 public:
  virtual ~Guard() = default;

  // Puts TLS on the socket, or hands it back. The guard outlives it.
  virtual std::unique_ptr<runtime::Socket> secure(std::unique_ptr<runtime::Socket> socket) = 0;
  // Answers a request that is part of authenticating, or that comes before it, and returns true. Otherwise
  // it gives the request its peer.
  virtual bool intercept(Request& request) = 0;
  // Whether it knows who is there. False again during a re-authentication.
  virtual bool admitted() const = 0;
  // After SaslHandshake v0, tokens travel without a header in both directions.
  virtual bool expects_bare_token() const = 0;
  // Logs why a connection that was not admitted is closed.
  virtual void note_refusal(std::string_view reason) = 0;
};

// Immutable, and shared by the loops.
class Gate {
 public:
  virtual ~Gate() = default;

  virtual std::unique_ptr<Guard> guard(runtime::Loop& loop, std::shared_ptr<const Peer> peer) const = 0;

  // Both are for connections that have not been admitted.
  Duration longest_wait = 30s;
  size_t largest_frame_bytes = size_t{512} * 1024;
};

}  // namespace skidway::rpc
