// OAUTHBEARER (RFC 7628): its message, the server's keys, and the client's tokens.
//
// Both classes block, and may be called from any thread. Only one call at a time waits for the provider, and
// the others use what is at hand, so that a provider which hangs cannot fill the pool.
#pragma once

#include <mutex>

#include "base/logger.h"
#include "security/jaas.h"
#include "security/jwt.h"
#include "security/provider.h"

namespace skidway::security {

struct BearerMessage {
  // Extensions are passed over.
  static Result<BearerMessage> parse(std::string_view message);
  static std::string of(std::string_view token);

  std::string token;
  std::string acts_as;  // Mostly empty.
};

class TokenChecker {
 public:
  // Fails unless it gets the keys.
  static Result<std::shared_ptr<TokenChecker>> load(runtime::Disk& disk,
                                                    const config::SecuritySettings& settings,
                                                    const LoginModule& module, Logger log,
                                                    int64_t wall_time_ms);
  TokenChecker(ProviderUrl url, Logger log) : url_(std::move(url)), log_(log) {}

  Result<Bearer> check(std::string_view message, int64_t wall_time_ms);

 private:
  using Keys = std::shared_ptr<const std::vector<WebKey>>;

  Result<Keys> fetch() const;
  Keys keys_no_older_than(int64_t age_ms, int64_t wall_time_ms);

  ProviderUrl url_;
  Logger log_;
  JwtPolicy policy_;
  int64_t refresh_ms_ = 0;

  std::mutex mutex_;
  Keys keys_;
  int64_t fetched_at_ms_ = 0;
  int64_t tried_at_ms_ = 0;
  bool fetching_ = false;
  std::string complaint_;
};

class TokenSource {
 public:
  // Fails unless it gets a token.
  static Result<std::shared_ptr<TokenSource>> load(runtime::Disk& disk,
                                                   const config::SecuritySettings& settings,
                                                   const LoginModule& module, int64_t wall_time_ms);
  explicit TokenSource(ProviderUrl url) : url_(std::move(url)) {}

  // A file is read each time. An endpoint is asked again when half of the token's life is over.
  Result<std::string> token(int64_t wall_time_ms);

 private:
  Result<std::string> fetch() const;

  ProviderUrl url_;
  std::string client_id_, client_secret_, scope_;

  std::mutex mutex_;
  std::string token_;
  int64_t renew_at_ms_ = 0;
  bool fetching_ = false;
};

}  // namespace skidway::security
