#include "security/sasl_client.h"

#include "runtime/loop.h"
#include "security/login_modules.h"
#include "security/oauth.h"

namespace skidway::security {
namespace {

using Done = runtime::Callback<runtime::Login::Next>;

// PLAIN and OAUTHBEARER: one message, which is made in the pool where that may block.
class OneMessageLogin final : public runtime::Login {
 public:
  OneMessageLogin(runtime::Loop& loop, std::string_view mechanism, std::string message,
                  std::shared_ptr<TokenSource> tokens)
      : loop_(loop), mechanism_(mechanism), message_(std::move(message)), tokens_(std::move(tokens)) {}

  std::string_view mechanism() const override { return mechanism_; }

  void respond(ByteSpan challenge, Done done) override {
    if (std::exchange(sent_, true)) {
      // That is how Kafka refuses a token.
      if (!challenge.empty()) return done(fail(Failure::invalid, "it answers {:.200}", as_text(challenge)));
      return done(std::nullopt);
    }
    if (!tokens_) return done(Bytes::copy_of(message_));
    loop_.compute(
        [tokens = tokens_, time_ms = loop_.wall_time_ms()]() -> Next {
          return Bytes::copy_of(BearerMessage::of(SKIDWAY_TRY(tokens->token(time_ms))));
        },
        lifetime_.guard(std::move(done)));
  }

 private:
  runtime::Loop& loop_;
  std::string_view mechanism_;
  std::string message_;
  std::shared_ptr<TokenSource> tokens_;
  bool sent_ = false;
  runtime::Lifetime lifetime_;
};

class ScramLogin final : public runtime::Login {
 public:
  ScramLogin(runtime::Loop& loop, ScramMechanism mechanism, std::string_view user, std::string_view password)
      : loop_(loop),
        mechanism_(mechanism),
        user_(user),
        password_(password),
        client_(mechanism, random_scram_text()) {}

  std::string_view mechanism() const override { return name_of(mechanism_); }

  void respond(ByteSpan challenge, Done done) override {
    const int step = steps_++;
    if (step == 0) return done(Bytes::copy_of(client_.begin(user_)));
    if (step == 1) return prove(as_text(challenge), std::move(done));
    const Result<> verified = client_.verify(as_text(challenge));
    done(verified ? Next(std::nullopt) : std::unexpected(verified.error()));
  }

 private:
  void prove(std::string_view server_first, Done done) {
    Result<ScramClient::Challenge> challenge = client_.read_challenge(server_first);
    if (!challenge) return done(std::unexpected(challenge.error()));
    loop_.compute(
        [mechanism = mechanism_, password = std::string(password_), challenge = std::move(*challenge)] {
          return salted_password(mechanism, password, challenge.salt, challenge.iterations);
        },
        lifetime_.guard([this, done = std::move(done)](const std::string& salted) mutable {
          done(Bytes::copy_of(client_.prove(salted)));
        }));
  }

  runtime::Loop& loop_;
  ScramMechanism mechanism_;
  std::string_view user_, password_;
  ScramClient client_;
  int steps_ = 0;
  runtime::Lifetime lifetime_;
};

}  // namespace

Result<std::shared_ptr<const SaslClient>> SaslClient::load(runtime::Loop& loop,
                                                           const config::SecuritySettings& settings,
                                                           std::string_view mechanism_key,
                                                           std::string_view java_options) {
  auto client = std::make_shared<SaslClient>();
  const std::string& mechanism = client->mechanism_ = settings.text(mechanism_key);
  SKIDWAY_TRY(check_mechanism(settings, mechanism_key, mechanism.empty() ? "GSSAPI" : mechanism));
  const LoginModule module = SKIDWAY_TRY(login_module_for(loop.disk(), settings, mechanism, java_options));
  if (mechanism == "OAUTHBEARER") {
    client->tokens_ = SKIDWAY_TRY(
        TokenSource::load(loop.disk(), settings.for_mechanism(mechanism), module, loop.wall_time_ms()));
    return client;
  }
  client->user_ = module.option("username");
  client->password_ = module.option("password");
  if (!client->user_.empty() && !client->password_.empty()) return client;
  return fail(Failure::invalid,
              "{}={} needs a username and a password, in sasl.jaas.config or in the JAAS file of KAFKA_OPTS",
              settings.written(mechanism_key), mechanism);
}

std::unique_ptr<runtime::Login> SaslClient::begin(runtime::Loop& loop) const {
  if (const std::optional<ScramMechanism> scram = scram_mechanism(mechanism_))
    return std::make_unique<ScramLogin>(loop, *scram, user_, password_);
  return std::make_unique<OneMessageLogin>(loop, mechanism_, '\0' + user_ + '\0' + password_, tokens_);
}

std::optional<ScramUser> SaslClient::as_scram_user() const {
  const std::optional<ScramMechanism> scram = scram_mechanism(mechanism_);
  if (!scram) return std::nullopt;
  const std::string salt = random_scram_text();
  const std::string salted = salted_password(*scram, password_, salt, least_scram_iterations);
  return ScramUser{user_, *scram, credential_of(*scram, salted, salt, least_scram_iterations)};
}

}  // namespace skidway::security
