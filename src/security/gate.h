// The gate of a listener: it finds out who is there, and logs failures under `audit`.
#pragma once

#include <memory>

#include "config/security.h"
#include "rpc/gate.h"

namespace skidway::security {

struct TlsContext;

std::shared_ptr<const rpc::Gate> make_gate(const config::SecuritySettings& settings,
                                           std::shared_ptr<const TlsContext> tls);

}  // namespace skidway::security
