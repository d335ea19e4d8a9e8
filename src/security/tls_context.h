// All that TLS needs for one listener or tool, loaded from its settings: for accepting and for dialling
// alike. It is immutable, so loops share it, and a renewal makes a new one. Sessions are never resumed.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "config/security.h"
#include "runtime/disk.h"
#include "security/certificate.h"
#include "security/principal_rules.h"

struct ssl_ctx_st;

namespace skidway::security {

struct TlsContext {
  enum class ClientAuth : uint8_t { required, requested, none };

  // All of these block. An error names the setting, the file and the cause. One that `serves` needs a key.
  static Result<std::shared_ptr<const TlsContext>> load(runtime::Disk& disk,
                                                        const config::SecuritySettings& settings, bool serves,
                                                        int64_t wall_time_ms);
  bool files_have_changed(runtime::Disk& disk) const;
  // Whether nodes with these stores can talk to each other.
  Result<> check_trusts_itself(int64_t wall_time_ms) const;

  std::shared_ptr<ssl_ctx_st> openssl;
  std::optional<Certificate> certificate;
  ClientAuth client_auth = ClientAuth::none;
  bool checks_host_names = true;
  PrincipalRules principal_rules;
  std::map<std::string, std::string> file_digests;  // By path.
};

// Whether a running node should take new stores for a listener, as a client asks by dynamic settings. It
// blocks.
Result<> check_new_stores(runtime::Disk& disk, const config::Settings& settings,
                          const config::Properties& dynamic_now, const config::Properties& dynamic_then,
                          int64_t wall_time_ms);

}  // namespace skidway::security
