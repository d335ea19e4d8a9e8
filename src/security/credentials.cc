#include "security/credentials.h"

#include <map>

#include "runtime/loop.h"
#include "security/tls_socket.h"

namespace skidway::security {
namespace {

class Credentials final : public runtime::Credentials {
 public:
  Credentials(runtime::Loop& loop, std::shared_ptr<const TlsContext> tls)
      : loop_(loop), tls_(std::move(tls)) {}

  std::unique_ptr<runtime::Socket> secure(std::unique_ptr<runtime::Socket> socket,
                                          const Endpoint& peer) override {
    return tls_ ? connect_tls(std::move(socket), tls_, peer.host) : std::move(socket);
  }

  std::unique_ptr<runtime::Login> begin_login() override { return nullptr; }

  void note_failure(const Endpoint& peer, const Error& error) override {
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
  std::map<Endpoint, Complaint> complaints_;
};

}  // namespace

std::shared_ptr<runtime::Credentials> make_credentials(runtime::Loop& loop,
                                                       std::shared_ptr<const TlsContext> tls) {
  return std::make_shared<Credentials>(loop, std::move(tls));
}

}  // namespace skidway::security
