// The gate of a listener: it finds out who is there, and logs failures under `audit`.
//
// With SASL, nothing but ApiVersions gets past it before a login. A session that has an end is renewed by
// another login, of the same user by the same mechanism; any other request after the end closes the
// connection.
#pragma once

#include <memory>

#include "config/security.h"
#include "rpc/gate.h"

namespace skidway::security {

class SaslServer;
struct TlsContext;

// One of the two may be null.
std::shared_ptr<const rpc::Gate> make_gate(const config::SecuritySettings& settings,
                                           std::shared_ptr<const TlsContext> tls,
                                           std::shared_ptr<const SaslServer> sasl);

}  // namespace skidway::security
