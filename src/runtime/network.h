// TCP, without blocking. Everything here belongs to one loop and is used only on it.
#pragma once

#include <memory>
#include <span>

#include "base/bytes.h"
#include "base/endpoint.h"
#include "base/result.h"
#include "runtime/callback.h"
#include "runtime/payload.h"

namespace skidway::runtime {

class Credentials;
class Loop;

// Events mark changes, so each comes again only after a call has moved fewer bytes than it was offered.
// A handler may destroy the socket.
class SocketEvents {
 public:
  virtual ~SocketEvents() = default;
  virtual void on_readable() = 0;
  virtual void on_writable() = 0;
};

// Closed by destroying it. Calls return the bytes moved, 0 if they would block, and `Failure::closed` once
// the connection has ended.
class Socket {
 public:
  virtual ~Socket() = default;

  // Starts the events. An accepted socket may be handed to any loop before this.
  virtual void attach(Loop& loop, SocketEvents& events) = 0;
  virtual Result<size_t> read(std::span<uint8_t> into) = 0;
  // `more` promises another call at once, so that both can share packets.
  virtual Result<size_t> write(std::span<const ByteSpan> parts, bool more) = 0;
  virtual Result<size_t> send_file(const FileSlice& slice) = 0;

  virtual Endpoint local() const = 0;
  virtual Endpoint remote() const = 0;
};

// Stops listening when destroyed.
class Listener {
 public:
  virtual ~Listener() = default;
  virtual uint16_t port() const = 0;
};

class Network {
 public:
  virtual ~Network() = default;

  // `Failure::in_use` if the port is taken.
  virtual Result<std::unique_ptr<Listener>> listen(const Endpoint& endpoint,
                                                   Callback<std::unique_ptr<Socket>> on_accept) = 0;
  // Resolves the host afresh, off the loop. `Failure::refused` means that nothing listens there.
  // `done` is never called from within this call, and may never be called: callers keep their own timeout.
  virtual void dial(const Endpoint& endpoint, Callback<Result<std::unique_ptr<Socket>>> done) = 0;
  virtual std::string host_name() = 0;

  // For the connections that this loop's clients make from now on. Null means plaintext.
  void set_credentials(std::shared_ptr<Credentials> credentials) { credentials_ = std::move(credentials); }
  const std::shared_ptr<Credentials>& credentials() const { return credentials_; }

 private:
  std::shared_ptr<Credentials> credentials_;
};

}  // namespace skidway::runtime
