#include "security/sasl_server.h"

#include <absl/strings/str_split.h>

#include "security/crypto.h"
#include "security/login_modules.h"
#include "security/oauth.h"
#include "security/scram.h"

namespace skidway::security {
namespace {

using Step = Verifier::Step;

std::unexpected<Error> about(const std::string& user, const Error& error) {
  return user.empty() ? std::unexpected(error) : fail(error.kind, "{} (user '{:.200}')", error.message, user);
}

class PlainVerifier final : public Verifier {
 public:
  explicit PlainVerifier(const config::Properties& passwords) : passwords_(passwords) {}

  void evaluate(Bytes token, runtime::Callback<Result<Step>> done) override { done(verify(token.text())); }

 private:
  Result<Step> verify(std::string_view token) const {
    const PlainMessage message = SKIDWAY_TRY(PlainMessage::parse(token));
    const auto known = passwords_.find(message.user);
    // No message has an empty password.
    if (!same_secret(message.password, known != passwords_.end() ? std::string_view(known->second) : ""))
      return about(message.user, {Failure::invalid, "the user or the password is wrong"});
    if (!message.acts_as.empty() && message.acts_as != message.user)
      return about(message.user, {Failure::invalid, "it asks to act as another user"});
    return Step{.user = message.user};
  }

  const config::Properties& passwords_;
};

class ScramVerifier final : public Verifier {
 public:
  ScramVerifier(ScramMechanism mechanism, const UserDirectory& directory)
      : server_(mechanism, random_scram_text()), directory_(directory) {}

  void evaluate(Bytes token, runtime::Callback<Result<Step>> done) override {
    const bool first = !std::exchange(challenged_, true);
    Result<std::string> reply =
        first ? server_.challenge(token.text(), *directory_.users()) : server_.verify(token.text());
    if (!reply) return done(about(server_.user(), reply.error()));
    done(Step{std::move(*reply), first ? std::nullopt : std::optional(server_.user())});
  }

 private:
  ScramServer server_;
  const UserDirectory& directory_;
  bool challenged_ = false;
};

class BearerVerifier final : public Verifier {
 public:
  BearerVerifier(runtime::Loop& loop, std::shared_ptr<TokenChecker> checker)
      : loop_(loop), checker_(std::move(checker)) {}

  void evaluate(Bytes token, runtime::Callback<Result<Step>> done) override {
    loop_.compute(
        [checker = checker_, token = std::move(token), time_ms = loop_.wall_time_ms()]() -> Result<Step> {
          const Bearer bearer = SKIDWAY_TRY(checker->check(token.text(), time_ms));
          return Step{"", bearer.name, bearer.expires_ms};
        },
        lifetime_.guard(std::move(done)));
  }

 private:
  runtime::Loop& loop_;
  std::shared_ptr<TokenChecker> checker_;
  runtime::Lifetime lifetime_;
};

}  // namespace

void UserDirectory::replace(metadata::Users users) {
  std::shared_ptr<const metadata::Users> shared = std::make_shared<metadata::Users>(std::move(users));
  const std::lock_guard lock(mutex_);
  users_.swap(shared);
}

std::shared_ptr<const metadata::Users> UserDirectory::users() const {
  const std::lock_guard lock(mutex_);
  return users_;
}

Result<PlainMessage> PlainMessage::parse(std::string_view message) {
  const std::vector<std::string> parts =
      absl::StrSplit(absl::string_view(message.data(), message.size()), absl::MaxSplits('\0', 3));
  if (parts.size() != 3 || parts[1].empty() || parts[2].empty())
    return fail(Failure::invalid, "a message is malformed");
  return PlainMessage{parts[0], parts[1], parts[2]};
}

Result<std::shared_ptr<const SaslServer>> SaslServer::load(runtime::Loop& loop,
                                                           const config::SecuritySettings& settings,
                                                           std::string_view java_options,
                                                           std::shared_ptr<const UserDirectory> users) {
  constexpr std::string_view key = "sasl.enabled.mechanisms";
  auto server = std::make_shared<SaslServer>();
  server->mechanisms_ = settings.list(key);
  server->scram_users_ = std::move(users);
  if (server->mechanisms_.empty()) SKIDWAY_TRY(check_mechanism(settings, key, ""));
  for (const std::string& mechanism : server->mechanisms_) {
    SKIDWAY_TRY(check_mechanism(settings, key, mechanism));
    const config::SecuritySettings own = settings.for_mechanism(mechanism);
    server->longest_sessions_[mechanism] =
        std::clamp<Millis>(Millis(own.number("connections.max.reauth.ms")), 0ms, std::chrono::days(20'000));
    const LoginModule module = SKIDWAY_TRY(login_module_for(loop.disk(), settings, mechanism, java_options));
    if (mechanism == "OAUTHBEARER")
      server->tokens_ = SKIDWAY_TRY(
          TokenChecker::load(loop.disk(), own, module, loop.logger("security"), loop.wall_time_ms()));
    if (mechanism != "PLAIN") continue;
    if (module.class_name.empty()) {
      return fail(Failure::invalid,
                  "listener {} has PLAIN but no users: set listener.name.<listener>.plain.sasl.jaas.config, "
                  "or name a JAAS "
                  "file in KAFKA_OPTS",
                  settings.listener());
    }
    constexpr std::string_view user_prefix = "user_";
    for (const auto& [option, password] : module.options) {
      if (option.starts_with(user_prefix))
        server->plain_passwords_[option.substr(user_prefix.size())] = password;
    }
  }
  return server;
}

std::unique_ptr<Verifier> SaslServer::begin(runtime::Loop& loop, const std::string& mechanism) const {
  if (const std::optional<ScramMechanism> scram = scram_mechanism(mechanism))
    return std::make_unique<ScramVerifier>(*scram, *scram_users_);
  if (mechanism == "PLAIN") return std::make_unique<PlainVerifier>(plain_passwords_);
  return std::make_unique<BearerVerifier>(loop, tokens_);
}

}  // namespace skidway::security
