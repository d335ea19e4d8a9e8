// The server's side of the SASL mechanisms that a listener has.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "config/security.h"
#include "metadata/users.h"
#include "runtime/loop.h"

namespace skidway::security {

class TokenChecker;

// The node's SCRAM users, for any thread.
class UserDirectory {
 public:
  void replace(metadata::Users users);
  std::shared_ptr<const metadata::Users> users() const;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const metadata::Users> users_ = std::make_shared<metadata::Users>();
};

// One exchange.
class Verifier {
 public:
  struct Step {
    std::string reply;
    std::optional<std::string> user;  // Once it is complete.
    std::optional<int64_t> expires_ms;
  };

  virtual ~Verifier() = default;
  // `done` may be called from within this call. An error is for the log, and not for the client.
  virtual void evaluate(Bytes token, runtime::Callback<Result<Step>> done) = 0;
};

struct PlainMessage {
  // RFC 4616.
  static Result<PlainMessage> parse(std::string_view message);

  std::string acts_as, user, password;
};

// Immutable, and shared by the loops.
class SaslServer {
 public:
  // It blocks.
  static Result<std::shared_ptr<const SaslServer>> load(runtime::Loop& loop,
                                                        const config::SecuritySettings& settings,
                                                        std::string_view java_options,
                                                        std::shared_ptr<const UserDirectory> users);

  const std::vector<std::string>& mechanisms() const { return mechanisms_; }
  // Both are for one of `mechanisms`. A verifier must not outlive the server. A session of 0 has no end.
  std::unique_ptr<Verifier> begin(runtime::Loop& loop, const std::string& mechanism) const;
  Millis longest_session(const std::string& mechanism) const { return longest_sessions_.at(mechanism); }

 private:
  std::vector<std::string> mechanisms_;
  std::map<std::string, Millis> longest_sessions_;
  config::Properties plain_passwords_;  // By user.
  std::shared_ptr<const UserDirectory> scram_users_;
  std::shared_ptr<TokenChecker> tokens_;
};

}  // namespace skidway::security
