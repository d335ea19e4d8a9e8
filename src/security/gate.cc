#include "security/gate.h"

#include "security/tls_context.h"
#include "security/tls_socket.h"

namespace skidway::security {
namespace {

struct Gate final : rpc::Gate {
  std::unique_ptr<rpc::Guard> guard(runtime::Loop& loop,
                                    std::shared_ptr<const rpc::Peer> peer) const override;

  std::shared_ptr<const TlsContext> tls;
};

class Guard final : public rpc::Guard {
 public:
  Guard(runtime::Loop& loop, const Gate& gate, std::shared_ptr<const rpc::Peer> peer)
      : loop_(loop), gate_(gate), peer_(std::move(peer)) {}

  std::unique_ptr<runtime::Socket> secure(std::unique_ptr<runtime::Socket> socket) override {
    return accept_tls(std::move(socket), gate_.tls,
                      [this](const auto& subject) { return on_handshake(subject); });
  }

  bool intercept(rpc::Request& request) override {
    request.peer = peer_;
    return false;
  }

  bool admitted() const override { return admitted_; }
  bool expects_bare_token() const override { return false; }

  void note_refusal(std::string_view reason) override {
    loop_.logger("audit").warning("Refused {} on listener {}: {}", peer_->remote, peer_->listener, reason);
  }

 private:
  Result<> on_handshake(const std::optional<std::string>& subject) {
    std::optional<std::string> name =
        subject ? gate_.tls->principal_rules.apply(*subject) : rpc::Principal().name;
    if (!name) return fail(Failure::invalid, "none of ssl.principal.mapping.rules matches {:.500}", *subject);
    admit(std::move(*name), "TLS");
    return {};
  }

  void admit(std::string name, std::string_view means) {
    rpc::Peer known = *peer_;
    known.principal.name = std::move(name);
    peer_ = std::make_shared<const rpc::Peer>(std::move(known));
    admitted_ = true;
    loop_.logger("audit").debug("Admitted {} on listener {} as {}, by {}", peer_->remote, peer_->listener,
                                peer_->principal, means);
  }

  runtime::Loop& loop_;
  const Gate& gate_;
  std::shared_ptr<const rpc::Peer> peer_;
  bool admitted_ = false;
};

std::unique_ptr<rpc::Guard> Gate::guard(runtime::Loop& loop, std::shared_ptr<const rpc::Peer> peer) const {
  return std::make_unique<Guard>(loop, *this, std::move(peer));
}

}  // namespace

std::shared_ptr<const rpc::Gate> make_gate(const config::SecuritySettings& settings,
                                           std::shared_ptr<const TlsContext> tls) {
  auto gate = std::make_shared<Gate>();
  gate->longest_wait = Millis(settings.number("socket.connection.setup.timeout.max.ms"));
  gate->largest_frame_bytes = SIZE_MAX;
  gate->tls = std::move(tls);
  return gate;
}

}  // namespace skidway::security
