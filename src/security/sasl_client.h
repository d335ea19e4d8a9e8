// The client's side of one SASL mechanism, with the user or the tokens that it logs in by. Loops share it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "config/security.h"
#include "runtime/credentials.h"
#include "security/scram.h"

namespace skidway::security {

class TokenSource;

class SaslClient {
 public:
  // `mechanism_key` is the setting that names the mechanism. It blocks.
  static Result<std::shared_ptr<const SaslClient>> load(runtime::Loop& loop,
                                                        const config::SecuritySettings& settings,
                                                        std::string_view mechanism_key,
                                                        std::string_view java_options);

  const std::string& mechanism() const { return mechanism_; }
  // It must not outlive this.
  std::unique_ptr<runtime::Login> begin(runtime::Loop& loop) const;
  // What a server needs to let this client in, if it goes by SCRAM. It blocks.
  std::optional<ScramUser> as_scram_user() const;

 private:
  std::string mechanism_;
  std::string user_, password_;
  std::shared_ptr<TokenSource> tokens_;
};

}  // namespace skidway::security
