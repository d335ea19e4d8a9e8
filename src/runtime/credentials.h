// How a loop's clients protect their connections and say who they are. The security layer implements it.
//
// A loop dials one kind of peer: a node's control loop dials controllers, and its data loops and the tools
// dial brokers. So credentials belong to the loop (`Network::set_credentials`), and no client can forget
// them.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "runtime/network.h"

namespace skidway::runtime {

// The client's side of one SASL exchange.
class Login {
 public:
  // What to send next; nothing once the exchange is complete.
  using Next = Result<std::optional<Bytes>>;

  virtual ~Login() = default;
  virtual std::string_view mechanism() const = 0;
  // The first `challenge` is empty. `done` may be called from within this call, and may destroy the login.
  virtual void respond(ByteSpan challenge, Callback<Next> done) = 0;
};

// Used on its own loop only.
class Credentials {
 public:
  virtual ~Credentials() = default;

  // Puts TLS on a socket that has not been attached yet, or hands it back. A failed handshake ends the
  // socket with `Failure::invalid`.
  virtual std::unique_ptr<Socket> secure(std::unique_ptr<Socket> socket, const Endpoint& peer) = 0;
  // Null where there is no SASL.
  virtual std::unique_ptr<Login> begin_login() = 0;
  // Hears of each failed handshake and login, since those who merely try again would keep it to themselves.
  virtual void note_failure(const Endpoint& peer, const Error& error) = 0;
};

}  // namespace skidway::runtime
