#include "security/jwt.h"

#include <absl/strings/str_split.h>
#include <jansson.h>
#include <openssl/err.h>
extern "C" {
#include <jose/b64.h>
#include <jose/jws.h>
}

#include <algorithm>

#include "security/openssl.h"

namespace skidway::security {
namespace {

void release(json_t* json) { json_decref(json); }
using Json = Owned<json_t, release>;

constexpr std::string_view algorithms[] = {"RS256", "RS384", "RS512", "PS256", "PS384",
                                           "PS512", "ES256", "ES384", "ES512"};
// A header is read before anything is known of its sender.
constexpr size_t longest_header = size_t{16} * 1024;

// Null for what is not JSON, which the other functions here take for an empty object.
Json parse(std::string_view text) {
  return Json(json_loadb(text.data(), text.size(), JSON_REJECT_DUPLICATES, nullptr));
}

Json decode(const std::string& base64) {
  const Json text(json_stringn(base64.data(), base64.size()));
  return Json(text ? jose_b64_dec_load(text.get()) : nullptr);
}

std::string text_of(const json_t* json) {
  return json_is_string(json) ? std::string(json_string_value(json), json_string_length(json)) : "";
}
std::string text_in(const json_t* object, const char* key) { return text_of(json_object_get(object, key)); }

std::optional<int64_t> time_ms_in(const json_t* claims, const char* key) {
  const json_t* seconds = json_object_get(claims, key);
  constexpr double far = 1e12;
  if (!json_is_number(seconds)) return std::nullopt;
  return static_cast<int64_t>(1000 * std::clamp(json_number_value(seconds), -far, far));
}

std::vector<std::string> parts_of(std::string_view token) {
  return absl::StrSplit(absl::string_view(token.data(), token.size()), absl::MaxSplits('.', 3));
}

bool is_signed_by(const std::vector<std::string>& parts, const WebKey& key) {
  const Json signed_token(json_pack("{s:s,s:s,s:s}", "protected", parts[0].c_str(), "payload",
                                    parts[1].c_str(), "signature", parts[2].c_str()));
  const Json jwk = parse(key.json);
  // Left to itself, it prints its errors.
  const Owned<jose_cfg_t, jose_cfg_decref> quiet(jose_cfg());
  jose_cfg_set_err_func(quiet.get(), [](void*, const char*, int, uint64_t, const char*, va_list) {}, nullptr);
  const bool verified =
      signed_token && jwk && jose_jws_ver(quiet.get(), signed_token.get(), nullptr, jwk.get(), false);
  ERR_clear_error();
  return verified;
}

bool is_for(const json_t* claims, const std::vector<std::string>& audiences) {
  const json_t* named = json_object_get(claims, "aud");
  bool found = std::ranges::count(audiences, text_of(named)) > 0;
  for (size_t i = 0; i < json_array_size(named); ++i)
    found |= std::ranges::count(audiences, text_of(json_array_get(named, i))) > 0;
  return found;
}

Result<Bearer> check_claims(const json_t* claims, const JwtPolicy& policy, int64_t now_ms) {
  const std::string name = text_in(claims, policy.subject_claim.c_str());
  if (name.empty()) return fail(Failure::invalid, "the token has no claim '{}'", policy.subject_claim);
  const auto reject = [&](std::string_view why) {
    return fail(Failure::invalid, "the token of '{:.200}' {}", name, why);
  };
  const std::optional<int64_t> expires_ms = time_ms_in(claims, "exp");
  if (!expires_ms) return reject("has no expiry");
  if (*expires_ms + policy.clock_skew_ms <= now_ms) return reject("has expired");
  if (time_ms_in(claims, "nbf") > now_ms + policy.clock_skew_ms) return reject("is not valid yet");
  if (!policy.issuer.empty() && text_in(claims, "iss") != policy.issuer)
    return reject("is from another issuer");
  if (!policy.audiences.empty() && !is_for(claims, policy.audiences))
    return reject("is for another audience");
  return Bearer{name, *expires_ms > now_ms ? *expires_ms : *expires_ms + policy.clock_skew_ms};
}

}  // namespace

Result<std::vector<WebKey>> parse_jwks(std::string_view json) {
  const Json set = parse(json);
  const json_t* listed = json_object_get(set.get(), "keys");
  std::vector<WebKey> keys;
  for (size_t i = 0; i < json_array_size(listed); ++i) {
    const json_t* key = json_array_get(listed, i);
    if (text_in(key, "kty") != "RSA" && text_in(key, "kty") != "EC") continue;
    std::string text(json_dumpb(key, nullptr, 0, 0), '\0');
    json_dumpb(key, text.data(), text.size(), 0);
    keys.push_back({text_in(key, "kid"), std::move(text)});
  }
  if (keys.empty()) return fail(Failure::invalid, "it is not a JWKS with an RSA or EC key");
  return keys;
}

Result<Bearer> verify_jwt(std::string_view token, const std::vector<WebKey>& keys, const JwtPolicy& policy,
                          int64_t wall_time_ms) {
  const std::vector<std::string> parts = parts_of(token);
  const bool shaped = parts.size() == 3 && parts[0].size() <= longest_header && !token.contains('\0');
  const Json header = shaped ? decode(parts[0]) : nullptr;
  if (!header) return fail(Failure::invalid, "the token is not a JWT");
  if (std::ranges::count(algorithms, text_in(header.get(), "alg")) == 0)
    return fail(Failure::invalid, "the token is not signed with a public key");
  if (json_object_get(header.get(), "crit") != nullptr)
    return fail(Failure::invalid, "the token needs an extension of JWT");
  const std::string key_id = text_in(header.get(), "kid");
  const auto is_named = [&](const WebKey& key) { return key_id.empty() || key.id == key_id; };
  if (std::ranges::none_of(keys, is_named))
    return fail(Failure::not_found, "the token's key is not in the JWKS");
  if (std::ranges::none_of(keys,
                           [&](const WebKey& key) { return is_named(key) && is_signed_by(parts, key); }))
    return fail(Failure::invalid, "the token's signature is wrong");
  return check_claims(decode(parts[1]).get(), policy, wall_time_ms);
}

std::optional<int64_t> expiry_of(std::string_view token) {
  const std::vector<std::string> parts = parts_of(token);
  return parts.size() == 3 ? time_ms_in(decode(parts[1]).get(), "exp") : std::nullopt;
}

Result<std::string> parse_access_token(std::string_view json) {
  std::string token = text_in(parse(json).get(), "access_token");
  if (token.empty()) return fail(Failure::invalid, "its answer has no access_token");
  return token;
}

}  // namespace skidway::security
