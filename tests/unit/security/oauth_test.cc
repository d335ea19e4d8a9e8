#include "security/oauth.h"

#include <gtest/gtest.h>

namespace skidway::security {
namespace {

// RFC 7515, appendix A.3. Its claims are {"iss":"joe", "exp":1300819380, "http://example.com/is_root":true}.
const std::string header = "eyJhbGciOiJFUzI1NiJ9";
const std::string claims =
    "eyJpc3MiOiJqb2UiLA0KICJleHAiOjEzMDA4MTkzODAsDQogImh0dHA6Ly9leGFtcGxlLmNvbS9pc19yb290Ijp0cnVlfQ";
const std::string signature =
    "DtEhU3ljbEg8L38VWAfUAqOyKAM6-Xx-F4GawxaepmXFCgfTjDxw5djxLa8ISlSApmWQxfKTUJqPP3-Kg6NU1Q";
const std::string token = header + "." + claims + "." + signature;
constexpr const char* jwks = R"({"keys": [{"kty": "oct", "k": "AA"}, {"kty": "EC", "crv": "P-256",
    "x": "f83OJ3D2xF1Bg8vub9tLe1gHMzV76e8Tus9uPHvRVEU", "y": "x_FEzRu9m36HLN_tue659LNpXW6pCyStikYjKIWI5a0"}]})";
constexpr int64_t expiry_ms = 1'300'819'380'000;

std::string verdict(const std::string& jwt, int64_t now_ms = expiry_ms - 1, JwtPolicy policy = {}) {
  policy.subject_claim = "iss";
  const Result<Bearer> bearer = verify_jwt(jwt, parse_jwks(jwks).value(), policy, now_ms);
  return bearer ? bearer->name : bearer.error().message;
}

TEST(Jwt, TheTokenOfTheRfcHoldsUntilItExpires) {
  EXPECT_EQ(verdict(token), "joe");
  EXPECT_EQ(expiry_of(token), expiry_ms);
  EXPECT_EQ(verdict(token, expiry_ms), "the token of 'joe' has expired");
  EXPECT_EQ(verdict(token, expiry_ms + 999, {.clock_skew_ms = 1000}), "joe");
  EXPECT_TRUE(verdict(token, 0, {.issuer = "ann"}).contains("another issuer"));
  EXPECT_TRUE(verdict(token, 0, {.audiences = {"brokers"}}).contains("another audience"));
}

TEST(Jwt, OnlyASignatureByAPublicKeyCounts) {
  // {"alg":"none"} and {"alg":"HS256"}
  for (const std::string other : {"eyJhbGciOiJub25lIn0", "eyJhbGciOiJIUzI1NiJ9"})
    EXPECT_EQ(verdict(other + "." + claims + "."), "the token is not signed with a public key");
  EXPECT_EQ(parse_jwks(jwks)->size(), 1U);
}

TEST(Jwt, ATokenThatIsChangedOrCutFails) {
  for (size_t i = 0; i + 1 < token.size(); ++i) {
    std::string changed = token;
    changed[i] = changed[i] == 'A' ? 'B' : 'A';
    EXPECT_NE(verdict(changed), "joe") << i;
    EXPECT_NE(verdict(token.substr(0, i)), "joe") << i;
  }
  EXPECT_NE(verdict(token + "."), "joe");
  EXPECT_NE(verdict(header + "." + claims + "." + std::string(signature.size(), 'A')), "joe");
}

TEST(Jwt, WhatIsNoJwksIsRefused) {
  for (const char* json : {"", "[]", "{}", R"({"keys": 1})", R"({"keys": [1, {}]})"})
    EXPECT_FALSE(parse_jwks(json)) << json;
}

TEST(OAuthBearer, TheMessageOfTheRfcIsRead) {
  const BearerMessage message = BearerMessage::parse(
                                    "n,a=user@example.com,\1host=server.example.com\1port=143\1"
                                    "auth=Bearer vF9dft4qmTc2Nvb3RlckBhbHRhdmlzdGEuY29tCg==\1\1")
                                    .value();
  EXPECT_EQ(message.token, "vF9dft4qmTc2Nvb3RlckBhbHRhdmlzdGEuY29tCg==");
  EXPECT_EQ(message.acts_as, "user@example.com");
  const std::string own = BearerMessage::of("abc");
  EXPECT_EQ(BearerMessage::parse(own)->token, "abc");
  for (size_t size = 0; size < own.size(); ++size)
    EXPECT_FALSE(BearerMessage::parse(own.substr(0, size))) << size;
}

}  // namespace
}  // namespace skidway::security
