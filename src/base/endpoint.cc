#include "base/endpoint.h"

#include <charconv>

namespace skidway {

Result<Endpoint> Endpoint::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos)
    return fail(Failure::invalid, "'{}' has no port: write host:port", text);
  Endpoint endpoint;
  const std::string_view port = text.substr(colon + 1);
  const auto [end, error] = std::from_chars(port.begin(), port.end(), endpoint.port);
  if (error != std::errc() || end != port.end()) {
    return fail(Failure::invalid, "the port of '{}' is not a number from 0 to 65535", text);
  }
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.find_first_of(" \t/[]@,") != std::string_view::npos) {
    return fail(Failure::invalid, "'{}' is not a host name or address: write host:port", host);
  }
  endpoint.host = host;
  return endpoint;
}

std::string Endpoint::to_string() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

}  // namespace skidway
