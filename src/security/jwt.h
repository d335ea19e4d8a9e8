// JSON Web Tokens, checked by libjose. Only signatures by a public key count: RS, PS and ES.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace skidway::security {

struct WebKey {
  std::string id;
  std::string json;
};
Result<std::vector<WebKey>> parse_jwks(std::string_view json);

struct JwtPolicy {
  std::string issuer;                  // Empty: any.
  std::vector<std::string> audiences;  // Empty: any.
  std::string subject_claim = "sub";
  int64_t clock_skew_ms = 0;
};

struct Bearer {
  std::string name;
  int64_t expires_ms = 0;
};

// `Failure::not_found` if no key has the token's key id. No error shows the token.
Result<Bearer> verify_jwt(std::string_view token, const std::vector<WebKey>& keys, const JwtPolicy& policy,
                          int64_t wall_time_ms);

// For the one who holds the token, and has no need to check it.
std::optional<int64_t> expiry_of(std::string_view token);
// From the answer of a token endpoint.
Result<std::string> parse_access_token(std::string_view json);

}  // namespace skidway::security
