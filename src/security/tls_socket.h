// TLS over a socket that has not been attached yet, as a socket itself. The handshake goes on behind reads
// and writes, which move nothing until it is done. A peer that breaks TLS ends it with `Failure::invalid`.
//
// Records are gathered, so that one system call moves up to 112 KiB, and an idle socket holds no buffer.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "runtime/network.h"

namespace skidway::security {

struct TlsContext;

// Gets the subject of the client's certificate, if it has shown one. An error ends the socket.
using OnHandshake = std::move_only_function<Result<>(const std::optional<std::string>&)>;

std::unique_ptr<runtime::Socket> accept_tls(std::unique_ptr<runtime::Socket> socket,
                                            std::shared_ptr<const TlsContext> context,
                                            OnHandshake on_handshake);
std::unique_ptr<runtime::Socket> connect_tls(std::unique_ptr<runtime::Socket> socket,
                                             std::shared_ptr<const TlsContext> context, std::string host);

}  // namespace skidway::security
