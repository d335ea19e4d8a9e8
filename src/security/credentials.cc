#include "security/credentials.h"

#include <map>

#include "runtime/loop.h"
#include "security/sasl_client.h"
#include "security/tls_context.h"
#include "security/tls_socket.h"

namespace skidway::security {
namespace {

class Credentials final : public runtime::Credentials {
 public:
  Credentials(runtime::Loop& loop, std::shared_ptr<const TlsContext> tls,
              std::shared_ptr<const SaslClient> sasl, bool logs)
      : loop_(loop), tls_(std::move(tls)), sasl_(std::move(sasl)), logs_(logs) {}

  std::unique_ptr<runtime::Socket> secure(std::unique_ptr<runtime::Socket> socket,
                                          const Endpoint& peer) override {
    return tls_ ? connect_tls(std::move(socket), tls_, peer.host) : std::move(socket);
  }

  std::unique_ptr<runtime::Login> begin_login() override { return sasl_ ? sasl_->begin(loop_) : nullptr; }

  void note_failure(const Endpoint& peer, const Error& error) override {
    if (!logs_) return;
    Complaint& last = complaints_[peer];
    if (last.message == error.message && loop_.now() - last.at < 1min) return;
    last = {error.message, loop_.now()};
    loop_.logger("security").warning("This node {}", error.message);
  }

 private:
  struct Complaint {
    std::string message;
    Instant at;
  };

  runtime::Loop& loop_;
  std::shared_ptr<const TlsContext> tls_;
  std::shared_ptr<const SaslClient> sasl_;
  bool logs_;
  std::map<Endpoint, Complaint> complaints_;
};

}  // namespace

std::shared_ptr<runtime::Credentials> make_credentials(runtime::Loop& loop,
                                                       std::shared_ptr<const TlsContext> tls,
                                                       std::shared_ptr<const SaslClient> sasl) {
  return std::make_shared<Credentials>(loop, std::move(tls), std::move(sasl), true);
}

Result<std::shared_ptr<runtime::Credentials>> load_tool_credentials(runtime::Loop& loop,
                                                                    const config::Properties& properties,
                                                                    std::string_view java_options) {
  const auto settings = SKIDWAY_TRY(config::SecuritySettings::of_tool(properties));
  std::shared_ptr<const TlsContext> tls;
  std::shared_ptr<const SaslClient> sasl;
  if (settings.has_tls())
    tls = SKIDWAY_TRY(TlsContext::load(loop.disk(), settings, false, loop.wall_time_ms()));
  if (settings.has_sasl())
    sasl = SKIDWAY_TRY(SaslClient::load(loop, settings, "sasl.mechanism", java_options));
  return tls || sasl ? std::make_shared<Credentials>(loop, tls, sasl, false) : nullptr;
}

}  // namespace skidway::security
