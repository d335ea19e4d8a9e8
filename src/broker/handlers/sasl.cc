// A login is the business of a listener's gate. These come past it only where none is due: on a listener
// without SASL, or in a session that has no end.
#include "broker/control_plane.h"
#include "broker/handlers.h"
#include "protocol/messages/sasl_authenticate_request.h"
#include "protocol/messages/sasl_handshake_request.h"

namespace skidway::broker {
namespace {

void refuse(Exchange<protocol::SaslHandshakeRequest>& exchange) {
  exchange.reply({ErrorCode::illegal_sasl_state});
}

void refuse(Exchange<protocol::SaslAuthenticateRequest>& exchange) {
  exchange.reply({ErrorCode::illegal_sasl_state, "No login is due on this connection."});
}

}  // namespace

void handle(Broker& /*broker*/, Exchange<protocol::SaslHandshakeRequest> exchange) { refuse(exchange); }
void handle(Broker& /*broker*/, Exchange<protocol::SaslAuthenticateRequest> exchange) { refuse(exchange); }
void handle(ControlPlane& /*plane*/, Exchange<protocol::SaslHandshakeRequest> exchange) { refuse(exchange); }
void handle(ControlPlane& /*plane*/, Exchange<protocol::SaslAuthenticateRequest> exchange) {
  refuse(exchange);
}

}  // namespace skidway::broker
