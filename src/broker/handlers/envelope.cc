#include "broker/apis.h"
#include "broker/control_plane.h"
#include "controller/controller.h"
#include "protocol/messages/envelope_request.h"

namespace skidway::broker {

void handle(ControlPlane& plane, Exchange<protocol::EnvelopeRequest> exchange) {
  using protocol::ErrorCode;
  if (!plane.controller.active()) return exchange.reply({.error_code = ErrorCode::not_controller});
  Result<rpc::Request> inner = rpc::Request::parse(exchange.request.request_data);
  if (!inner) return exchange.reply({.error_code = ErrorCode::invalid_request});
  const Api* api = find_api(inner->api_key());
  if (api == nullptr || !api->serves(inner->version()))
    return exchange.reply({.error_code = ErrorCode::unsupported_version});
  if (!api->forwarded) return exchange.reply({.error_code = ErrorCode::invalid_request});

  inner->peer = exchange.raw.peer;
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
