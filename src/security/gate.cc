#include "security/gate.h"

#include <algorithm>

#include "protocol/messages/sasl_authenticate_request.h"
#include "protocol/messages/sasl_handshake_request.h"
#include "security/sasl_server.h"
#include "security/tls_context.h"
#include "security/tls_socket.h"

namespace skidway::security {
namespace {

using protocol::ApiKey;
using protocol::ErrorCode;
using rpc::Reply;

constexpr Millis longest_duration = std::chrono::days(20'000);

struct Gate final : rpc::Gate {
  std::unique_ptr<rpc::Guard> guard(runtime::Loop& loop,
                                    std::shared_ptr<const rpc::Peer> peer) const override;

  std::shared_ptr<const TlsContext> tls;
  std::shared_ptr<const SaslServer> sasl;
  Millis failure_delay{};
};

class Guard final : public rpc::Guard {
 public:
  Guard(runtime::Loop& loop, const Gate& gate, std::shared_ptr<const rpc::Peer> peer)
      : loop_(loop), gate_(gate), peer_(std::move(peer)), delay_(loop) {}

  std::unique_ptr<runtime::Socket> secure(std::unique_ptr<runtime::Socket> socket) override {
    if (!gate_.tls) return socket;
    return accept_tls(std::move(socket), gate_.tls,
                      [this](const auto& subject) { return on_handshake(subject); });
  }

  bool intercept(rpc::Request& request) override {
    request.peer = peer_;
    const ApiKey key = request.api_key();
    if (admitted_ && (!session_end_ || (loop_.now() < *session_end_ && key != ApiKey::sasl_handshake)))
      return false;
    if (!admitted_ && !verifier_ && key == ApiKey::api_versions) return false;

    if (key == (verifier_ ? ApiKey::sasl_authenticate : ApiKey::sasl_handshake)) {
      verifier_ ? authenticate(request) : choose_mechanism(request);
    } else if (admitted_) {
      note_refusal(
          fmt::format("the session of {} has ended, and it has not logged in again", peer_->principal));
      request.reply(Reply::close("its session has ended"));
    } else {
      request.reply(Reply::refuse(
          fmt::format("it sent {} before logging in: check the client's security.protocol", api_name(key))));
    }
    return true;
  }

  bool admitted() const override { return admitted_; }
  bool expects_bare_token() const override { return verifier_ && bare_; }

  void note_refusal(std::string_view reason) override {
    loop_.logger("audit").warning("Refused {} on listener {}: {}", peer_->remote, peer_->listener, reason);
  }

 private:
  Result<> on_handshake(const std::optional<std::string>& subject) {
    if (gate_.sasl) return {};
    std::optional<std::string> name =
        subject ? gate_.tls->principal_rules.apply(*subject) : rpc::Principal().name;
    if (!name) return fail(Failure::invalid, "none of ssl.principal.mapping.rules matches {:.500}", *subject);
    admit(std::move(*name), "TLS");
    return {};
  }

  void choose_mechanism(rpc::Request& raw) {
    admitted_ = false;
    const auto request = protocol::decode<protocol::SaslHandshakeRequest>(raw.body, raw.version());
    if (!request) return raw.reply(Reply::refuse(request.error().message));
    protocol::SaslHandshakeResponse response{.mechanisms = session_end_ ? std::vector{mechanism_}
                                                                        : gate_.sasl->mechanisms()};
    if (std::ranges::count(response.mechanisms, request->mechanism) == 0) {
      response.error_code = ErrorCode::unsupported_sasl_mechanism;
      return turn_away(std::move(raw.reply), protocol::encode(response, raw.version()),
                       fmt::format("it cannot log in by '{:.100}' here", request->mechanism));
    }
    mechanism_ = request->mechanism;
    verifier_ = gate_.sasl->begin(loop_, mechanism_);
    bare_ = raw.version() == 0;
    raw.reply(Reply::of(protocol::encode(response, raw.version())));
  }

  void authenticate(rpc::Request& raw) {
    const auto request = bare_ ? protocol::SaslAuthenticateRequest{raw.body}
                               : protocol::decode<protocol::SaslAuthenticateRequest>(raw.body, raw.version());
    if (!request) return raw.reply(Reply::refuse(request.error().message));
    verifier_->evaluate(request->auth_bytes, [this, version = raw.version(), reply = std::move(raw.reply)](
                                                 Result<Verifier::Step> step) mutable {
      if (step && step->user && session_end_ && *step->user != peer_->principal.name)
        step = fail(Failure::invalid, "the session of {} cannot pass to '{:.200}'", peer_->principal,
                    *step->user);
      const auto body = [&](const protocol::SaslAuthenticateResponse& response) {
        return bare_ ? runtime::Payload(response.auth_bytes) : protocol::encode(response, version);
      };
      if (!step) {
        // The client is not told what was wrong, lest it learn which users exist.
        return turn_away(std::move(reply),
                         body({ErrorCode::sasl_authentication_failed,
                               "Authentication failed: invalid credentials for " + mechanism_}),
                         fmt::format("its login by {} failed: {}", mechanism_, step.error().message));
      }
      const Millis lifetime = step->user ? begin_session(*step) : 0ms;
      reply(Reply::of(body({ErrorCode::none, "", Bytes::copy_of(step->reply), lifetime.count()})));
    });
  }

  // Returns its lifetime, or 0 if it has no end.
  Millis begin_session(const Verifier::Step& step) {
    Millis lifetime = gate_.sasl->longest_session(mechanism_);
    if (step.expires_ms) {
      const Millis left = std::clamp(Millis(*step.expires_ms - loop_.wall_time_ms()), 1ms, longest_duration);
      lifetime = lifetime > 0ms ? std::min(lifetime, left) : left;
    }
    if (lifetime > 0ms) session_end_ = loop_.now() + lifetime;
    verifier_.reset();
    admit(*step.user, mechanism_);
    return lifetime;
  }

  // The delay slows guessing down.
  void turn_away(runtime::Callback<Reply> reply, runtime::Payload last_words, std::string why) {
    note_refusal(why);
    delay_.start(gate_.failure_delay, [reply = std::move(reply),
                                       last = Reply{Reply::Kind::close, std::move(last_words),
                                                    std::move(why)}]() mutable { reply(std::move(last)); });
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
  std::string mechanism_;
  std::unique_ptr<Verifier> verifier_;  // From the handshake until the login has succeeded.
  bool bare_ = false;
  std::optional<Instant> session_end_;
  runtime::Timer delay_;
};

std::unique_ptr<rpc::Guard> Gate::guard(runtime::Loop& loop, std::shared_ptr<const rpc::Peer> peer) const {
  return std::make_unique<Guard>(loop, *this, std::move(peer));
}

}  // namespace

std::shared_ptr<const rpc::Gate> make_gate(const config::SecuritySettings& settings,
                                           std::shared_ptr<const TlsContext> tls,
                                           std::shared_ptr<const SaslServer> sasl) {
  auto gate = std::make_shared<Gate>();
  gate->longest_wait =
      std::min(Millis(settings.number("socket.connection.setup.timeout.max.ms")), longest_duration);
  gate->largest_frame_bytes = sasl ? settings.number("sasl.server.max.receive.size") : SIZE_MAX;
  gate->failure_delay = Millis(settings.number("connection.failed.authentication.delay.ms"));
  gate->tls = std::move(tls);
  gate->sasl = std::move(sasl);
  return gate;
}

}  // namespace skidway::security
