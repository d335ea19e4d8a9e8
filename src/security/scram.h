// SCRAM-SHA-256 and SCRAM-SHA-512 (RFC 5802 and 7677), both sides, as steps from message to message. As in
// Kafka there is no channel binding, and passwords are not normalised.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "metadata/users.h"

namespace skidway::security {

using metadata::ScramCredential;
using metadata::ScramMechanism;

constexpr ScramMechanism scram_mechanisms[] = {ScramMechanism::sha_256, ScramMechanism::sha_512};
constexpr int32_t least_scram_iterations = 4096;
constexpr int32_t most_scram_iterations = 16384;

// "UNKNOWN" for a number that is neither.
std::string_view name_of(ScramMechanism mechanism);
std::optional<ScramMechanism> scram_mechanism(std::string_view name);

// For a salt or a nonce.
std::string random_scram_text();
// It takes milliseconds, so not on a loop.
std::string salted_password(ScramMechanism mechanism, std::string_view password, std::string_view salt,
                            int32_t iterations);
ScramCredential credential_of(ScramMechanism mechanism, std::string_view salted, std::string salt,
                              int32_t iterations);

struct ScramUser {
  std::string name;
  ScramMechanism mechanism{};
  ScramCredential credential;
};
// An argument of --add-scram: SCRAM-SHA-256=[name=ann,password=secret], with iterations and a salt in base64
// or without, or with saltedpassword for the password.
Result<ScramUser> parse_scram_user(std::string_view text);

class ScramServer {
 public:
  ScramServer(ScramMechanism mechanism, std::string nonce)
      : mechanism_(mechanism), nonce_(std::move(nonce)) {}

  // A user that does not exist gets a challenge like any other, and fails only in the end.
  Result<std::string> challenge(std::string_view client_first, const metadata::Users& users);
  Result<std::string> verify(std::string_view client_final) const;
  // As the client has claimed.
  const std::string& user() const { return user_; }

 private:
  ScramMechanism mechanism_;
  std::string nonce_;
  std::string user_;
  std::string header_;
  std::string transcript_;
  ScramCredential credential_;
};

class ScramClient {
 public:
  struct Challenge {
    std::string salt;
    int32_t iterations = 0;
  };

  ScramClient(ScramMechanism mechanism, std::string nonce)
      : mechanism_(mechanism), nonce_(std::move(nonce)) {}

  std::string begin(std::string_view user);
  Result<Challenge> read_challenge(std::string_view server_first);
  std::string prove(std::string_view salted);
  // Whether the server knew the credential too.
  Result<> verify(std::string_view server_final) const;

 private:
  ScramMechanism mechanism_;
  std::string nonce_;
  std::string transcript_;
  std::string server_signature_;
};

// How SCRAM and OAUTHBEARER start a client's first message (RFC 5801).
struct Gs2Header {
  // Takes it off the front of `message`.
  static Result<Gs2Header> take(std::string_view& message);

  std::string text;
  std::string acts_as;  // Mostly empty.
};

}  // namespace skidway::security
