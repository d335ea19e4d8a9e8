// An identity provider's file:, http: or https: URL. Calls block, and may come from any thread.
#pragma once

#include <memory>
#include <string>

#include "config/security.h"
#include "runtime/disk.h"

namespace skidway::security {

struct TlsContext;

class ProviderUrl {
 public:
  // The URL is the value of `key`. `tls` has the ssl options of the login module.
  static Result<ProviderUrl> from(runtime::Disk& disk, const config::SecuritySettings& settings,
                                  std::string_view key, const config::Properties& tls, int64_t wall_time_ms);

  bool is_file() const { return origin_.empty(); }
  Result<std::string> get() const { return request({}, {}); }
  // OAuth's grant for a client with a secret.
  Result<std::string> post_client_credentials(const std::string& id, const std::string& secret,
                                              const std::string& scope) const;
  // `why`, after the setting and its value.
  std::unexpected<Error> blame(const Error& why) const;

 private:
  // A POST if there is a `form`.
  Result<std::string> request(const std::string& authorization, const std::string& form) const;

  runtime::Disk* disk_ = nullptr;
  std::string setting_;
  std::string origin_;  // As https://host:port
  std::string path_;
  Millis connect_timeout_{}, read_timeout_{};
  std::shared_ptr<const TlsContext> tls_;
};

}  // namespace skidway::security
