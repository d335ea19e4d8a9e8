#include "security/crypto.h"

#include <absl/strings/escaping.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include "base/check.h"
#include "security/openssl.h"

namespace skidway::security {
namespace {

const EVP_MD* method_of(Hash hash) {
  return hash == Hash::sha_1 ? EVP_sha1() : hash == Hash::sha_256 ? EVP_sha256() : EVP_sha512();
}

template <class Fill>
std::string filled(size_t size, Fill fill) {
  std::string bytes(size, '\0');
  const bool done = fill(reinterpret_cast<unsigned char*>(bytes.data()));
  SKIDWAY_CHECK(done, "OpenSSL has its digests and its generator");
  return bytes;
}

}  // namespace

std::string digest(Hash hash, std::string_view data) {
  return filled(EVP_MD_get_size(method_of(hash)), [&](unsigned char* out) {
    return EVP_Digest(data.data(), data.size(), out, nullptr, method_of(hash), nullptr) == 1;
  });
}

std::string hmac(Hash hash, std::string_view key, std::string_view data) {
  return filled(EVP_MD_get_size(method_of(hash)), [&](unsigned char* out) {
    return HMAC(method_of(hash), key.empty() ? "" : key.data(), static_cast<int>(key.size()), octets(data),
                data.size(), out, nullptr) != nullptr;
  });
}

std::string pbkdf2(Hash hash, std::string_view password, std::string_view salt, int32_t iterations) {
  const int size = EVP_MD_get_size(method_of(hash));
  return filled(size, [&](unsigned char* out) {
    return PKCS5_PBKDF2_HMAC(password.data(), static_cast<int>(password.size()), octets(salt),
                             static_cast<int>(salt.size()), iterations, method_of(hash), size, out) == 1;
  });
}

bool same_secret(std::string_view one, std::string_view other) {
  const std::string ones = digest(Hash::sha_256, one);
  return CRYPTO_memcmp(ones.data(), digest(Hash::sha_256, other).data(), ones.size()) == 0;
}

std::string secret_bytes(size_t count) {
  return filled(count, [&](unsigned char* out) { return RAND_bytes(out, static_cast<int>(count)) == 1; });
}

std::string to_base64(std::string_view bytes) { return absl::Base64Escape({bytes.data(), bytes.size()}); }

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes;
  return absl::Base64Unescape({text.data(), text.size()}, &bytes) ? std::optional(bytes) : std::nullopt;
}

}  // namespace skidway::security
