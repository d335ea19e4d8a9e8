// The serving side of connections: each request goes to a handler on the loop of its connection.
//
// Replies leave in the order of their requests. A connection's Produce requests run side by side; any other
// request runs alone. A frame that is malformed or too large closes its connection, with one log line.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "protocol/messages/request_header.h"
#include "rpc/memory_budget.h"
#include "runtime/loop.h"

namespace skidway::rpc {

class Gate;

struct Principal {
  std::string type = "User";
  std::string name = "ANONYMOUS";

  std::string to_string() const { return type + ":" + name; }
  bool operator==(const Principal&) const = default;
};

// Who has sent a request. For a forwarded one, `remote` (without a port) and `principal` are the client's.
struct Peer {
  std::string listener;
  Endpoint local;
  Endpoint remote;
  Principal principal;
  // The broker that brought the request in an envelope.
  std::shared_ptr<const Peer> forwarder;
};

struct Reply {
  enum class Kind : uint8_t { send, nothing, close, refuse };

  static Reply of(runtime::Payload body) { return {Kind::send, std::move(body)}; }
  static Reply nothing() { return {Kind::nothing}; }
  // Both close the connection after the earlier replies, and after `body` if one is added. A refusal is
  // logged as a warning.
  static Reply close(std::string reason) { return {Kind::close, {}, std::move(reason)}; }
  static Reply refuse(std::string reason) { return {Kind::refuse, {}, std::move(reason)}; }

  Kind kind = Kind::nothing;
  runtime::Payload body;
  std::string reason;
  // The body says NOT_CONTROLLER, which an envelope around it must say too.
  bool misdirected = false;
};

struct Request {
  // Reads the header. `reply` and `peer` are left for the caller.
  static Result<Request> parse(Bytes frame);

  protocol::ApiKey api_key() const { return protocol::ApiKey{header.request_api_key}; }
  int16_t version() const { return header.request_api_version; }

  protocol::RequestHeader header;
  Bytes frame;  // Header and body.
  Bytes body;
  std::shared_ptr<const Peer> peer;
  // Call it once, on the loop that the request came on. It is harmless after the connection has closed.
  runtime::Callback<Reply> reply;
};

void write_response_header(protocol::Writer& out, protocol::ApiKey key, int16_t version,
                           int32_t correlation_id);

// The connections of one loop, of any number of listeners. It is destroyed on that loop, or when no loop
// runs.
class Sessions {
 public:
  struct Limits {
    size_t largest_request_bytes = size_t{100} * 1024 * 1024;
    Duration longest_idle = 10min;
    MemoryBudget* budget = nullptr;
  };

  Sessions(runtime::Loop& loop, Limits limits, runtime::Callback<Request> handler);
  ~Sessions();

  // From any loop. A plaintext listener has no gate.
  void adopt(std::string listener, std::unique_ptr<runtime::Socket> socket,
             std::shared_ptr<const Gate> gate = nullptr);

 private:
  class Session;
  struct Shared;

  runtime::Loop& loop_;
  std::shared_ptr<Shared> shared_;
};

// A listener whose connections stay on its own loop.
class Server {
 public:
  static Result<std::unique_ptr<Server>> listen(runtime::Loop& loop, const Endpoint& endpoint,
                                                runtime::Callback<Request> handler,
                                                std::function<std::shared_ptr<const Gate>()> gate = nullptr);

  Server(runtime::Loop& loop, runtime::Callback<Request> handler) : sessions_(loop, {}, std::move(handler)) {}
  uint16_t port() const { return listener_->port(); }

 private:
  Sessions sessions_;
  std::unique_ptr<runtime::Listener> listener_;
};

}  // namespace skidway::rpc
