// A host and port as they are written in settings and metadata; the host is not resolved.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/format.h"
#include "base/result.h"

namespace skidway {

struct Endpoint {
  std::string host;  // Empty means every interface. An IPv6 address has no brackets.
  uint16_t port = 0;

  // Reads "host:port", ":port" or "[::1]:port".
  static Result<Endpoint> parse(std::string_view text);

  auto operator<=>(const Endpoint&) const = default;
  std::string to_string() const;
};

}  // namespace skidway
