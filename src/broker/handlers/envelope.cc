#include <arpa/inet.h>

#include <array>

#include "broker/apis.h"
#include "broker/control_plane.h"
#include "controller/controller.h"
#include "protocol/messages/default_principal_data.h"
#include "protocol/messages/envelope_request.h"

namespace skidway::broker {
namespace {

using protocol::ErrorCode;

// The client that the envelope speaks for.
Result<rpc::Peer, ErrorCode> sender_of(const Exchange<protocol::EnvelopeRequest>& exchange) {
  const Bytes& address = exchange.request.client_host_address;
  if (address.size() != sizeof(in_addr) && address.size() != sizeof(in6_addr))
    return std::unexpected(ErrorCode::invalid_request);
  std::array<char, INET6_ADDRSTRLEN> host{};
  ::inet_ntop(address.size() == sizeof(in_addr) ? AF_INET : AF_INET6, address.data(), host.data(),
              host.size());

  protocol::Reader in(exchange.request.request_principal.value_or(Bytes()));
  const int16_t version = in.int16();
  protocol::DefaultPrincipalData principal;
  principal.decode(in, 0);
  if (version != 0 || in.failed()) return std::unexpected(ErrorCode::principal_deserialization_failure);
  return rpc::Peer{exchange.peer().listener,
                   exchange.peer().local,
                   {host.data(), 0},
                   {principal.type, principal.name},
                   exchange.raw.peer};
}

}  // namespace

void handle(ControlPlane& plane, Exchange<protocol::EnvelopeRequest> exchange) {
  if (!plane.controller.active()) return exchange.reply({.error_code = ErrorCode::not_controller});
  Result<rpc::Request> inner = rpc::Request::parse(exchange.request.request_data);
  if (!inner) return exchange.reply({.error_code = ErrorCode::invalid_request});
  const Api* api = find_api(inner->api_key());
  if (api == nullptr || !api->serves(inner->version()))
    return exchange.reply({.error_code = ErrorCode::unsupported_version});
  if (!api->forwarded) return exchange.reply({.error_code = ErrorCode::invalid_request});

  Result<rpc::Peer, ErrorCode> sender = sender_of(exchange);
  if (!sender) return exchange.reply({.error_code = sender.error()});

  Logger(plane.log_sink, "audit")
      .debug("{} forwards {} for {} at {}", exchange.peer().principal, api_name(api->key), sender->principal,
             sender->remote.host);
  inner->peer = std::make_shared<const rpc::Peer>(std::move(*sender));
  inner->reply = [key = api->key, version = inner->version(), correlation_id = inner->header.correlation_id,
                  reply = exchange.take_reply()](rpc::Reply answer) mutable {
    if (answer.kind != rpc::Reply::Kind::send) return reply({.error_code = ErrorCode::invalid_request});
    if (answer.misdirected) return reply({.error_code = ErrorCode::not_controller});
    protocol::Writer out;
    rpc::write_response_header(out, key, version, correlation_id);
    out.splice(answer.body);
    reply({.response_data = out.take_bytes()});
  };
  api->on_controller(plane, std::move(*inner));
}

}  // namespace skidway::broker
