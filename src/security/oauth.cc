#include "security/oauth.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "security/scram.h"

namespace skidway::security {
namespace {

constexpr char separator = '\x01';
// Between two requests to a provider, however many tokens name keys that it does not have.
constexpr int64_t shortest_pause_ms = 1000;

}  // namespace

Result<BearerMessage> BearerMessage::parse(std::string_view message) {
  const Gs2Header header = SKIDWAY_TRY(Gs2Header::take(message));
  constexpr std::string_view key =
      "\x01"
      "auth=";
  const size_t start = message.find(key);
  if (start == message.npos || !message.starts_with(separator) || !message.ends_with("\x01\x01"))
    return fail(Failure::invalid, "a message is malformed");
  message.remove_prefix(start + key.size());
  const std::string value(message.substr(0, message.find(separator)));
  constexpr const char* scheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(value, scheme))
    return fail(Failure::invalid, "it has sent no bearer token");
  return BearerMessage{std::string(absl::StripAsciiWhitespace(value.substr(std::strlen(scheme)))),
                       header.acts_as};
}

std::string BearerMessage::of(std::string_view token) {
  return fmt::format("n,,{0}auth=Bearer {1}{0}{0}", separator, token);
}

Result<std::shared_ptr<TokenChecker>> TokenChecker::load(runtime::Disk& disk,
                                                         const config::SecuritySettings& settings,
                                                         const LoginModule& module, Logger log,
                                                         int64_t wall_time_ms) {
  constexpr std::string_view key = "sasl.oauthbearer.jwks.endpoint.url";
  if (settings.text(key).empty()) {
    return fail(Failure::unsupported,
                "listener {} has OAUTHBEARER, and skidway takes no unsigned tokens: set {}",
                settings.listener(), key);
  }
  for (const std::string_view claim : {"issuer", "audience"}) {
    const std::string expected = fmt::format("sasl.oauthbearer.expected.{}", claim);
    const std::string waiver = fmt::format("sasl.oauthbearer.allow.unverified.{}", claim);
    if (settings.text(expected).empty() && settings.number(waiver) == 0)
      return fail(Failure::invalid, "listener {} has OAUTHBEARER: set {}, or else {}=true",
                  settings.listener(), expected, waiver);
  }
  ProviderUrl url = SKIDWAY_TRY(ProviderUrl::from(disk, settings, key, module.options, wall_time_ms));
  auto checker = std::make_shared<TokenChecker>(std::move(url), log);
  checker->policy_ = {settings.text("sasl.oauthbearer.expected.issuer"),
                      settings.list("sasl.oauthbearer.expected.audience"),
                      settings.text("sasl.oauthbearer.sub.claim.name"),
                      1000 * settings.number("sasl.oauthbearer.clock.skew.seconds")};
  checker->refresh_ms_ =
      checker->url_.is_file() ? 0 : settings.number("sasl.oauthbearer.jwks.endpoint.refresh.ms");
  checker->keys_ = SKIDWAY_TRY(checker->fetch());
  checker->fetched_at_ms_ = wall_time_ms;
  return checker;
}

Result<TokenChecker::Keys> TokenChecker::fetch() const {
  const Result<std::string> json = url_.get();
  if (!json) return url_.blame(json.error());
  Result<std::vector<WebKey>> keys = parse_jwks(*json);
  if (!keys) return url_.blame(keys.error());
  return std::make_shared<const std::vector<WebKey>>(std::move(*keys));
}

TokenChecker::Keys TokenChecker::keys_no_older_than(int64_t age_ms, int64_t wall_time_ms) {
  std::unique_lock lock(mutex_);
  // The clock may have been set back.
  if (fetching_ || std::abs(wall_time_ms - fetched_at_ms_) < age_ms ||
      std::abs(wall_time_ms - tried_at_ms_) < shortest_pause_ms)
    return keys_;
  fetching_ = true;
  tried_at_ms_ = wall_time_ms;
  lock.unlock();
  Result<Keys> fetched = fetch();
  lock.lock();
  fetching_ = false;
  const std::string before = std::exchange(complaint_, fetched ? "" : fetched.error().message);
  if (fetched) {
    keys_ = std::move(*fetched);
    fetched_at_ms_ = wall_time_ms;
  } else if (complaint_ != before) {
    log_.warning("Tokens are checked with the keys from before: {}", complaint_);
  }
  return keys_;
}

Result<Bearer> TokenChecker::check(std::string_view message, int64_t wall_time_ms) {
  const BearerMessage parsed = SKIDWAY_TRY(BearerMessage::parse(message));
  Result<Bearer> bearer =
      verify_jwt(parsed.token, *keys_no_older_than(refresh_ms_, wall_time_ms), policy_, wall_time_ms);
  // The provider may have a new key.
  if (!bearer && bearer.error().kind == Failure::not_found)
    bearer = verify_jwt(parsed.token, *keys_no_older_than(0, wall_time_ms), policy_, wall_time_ms);
  if (bearer && !parsed.acts_as.empty() && parsed.acts_as != bearer->name)
    return fail(Failure::invalid, "'{:.200}' asks to act as another user", bearer->name);
  return bearer;
}

Result<std::shared_ptr<TokenSource>> TokenSource::load(runtime::Disk& disk,
                                                       const config::SecuritySettings& settings,
                                                       const LoginModule& module, int64_t wall_time_ms) {
  constexpr std::string_view key = "sasl.oauthbearer.token.endpoint.url";
  if (settings.text(key).empty())
    return fail(Failure::unsupported, "to log in by OAUTHBEARER, set {}: skidway makes no unsigned tokens",
                key);
  auto source = std::make_shared<TokenSource>(
      SKIDWAY_TRY(ProviderUrl::from(disk, settings, key, module.options, wall_time_ms)));
  const auto either = [&](std::string_view setting, const std::string& option) {
    return settings.text(setting).empty() ? module.option(option) : settings.text(setting);
  };
  source->client_id_ = either("sasl.oauthbearer.client.credentials.client.id", "clientId");
  source->client_secret_ = either("sasl.oauthbearer.client.credentials.client.secret", "clientSecret");
  source->scope_ = either("sasl.oauthbearer.scope", "scope");
  if (!source->url_.is_file() && (source->client_id_.empty() || source->client_secret_.empty()))
    return source->url_.blame(
        {Failure::invalid, "set sasl.oauthbearer.client.credentials.client.id and .secret as well"});
  SKIDWAY_TRY(source->token(wall_time_ms));
  return source;
}

Result<std::string> TokenSource::fetch() const {
  Result<std::string> token =
      url_.is_file() ? url_.get() : url_.post_client_credentials(client_id_, client_secret_, scope_);
  if (token && !url_.is_file()) token = parse_access_token(*token);
  if (!token) return url_.blame(token.error());
  absl::StripAsciiWhitespace(&*token);
  return token;
}

Result<std::string> TokenSource::token(int64_t wall_time_ms) {
  if (url_.is_file()) return fetch();
  std::unique_lock lock(mutex_);
  if (wall_time_ms < renew_at_ms_ || std::exchange(fetching_, true)) return token_;
  lock.unlock();
  Result<std::string> fetched = fetch();
  lock.lock();
  fetching_ = false;
  renew_at_ms_ = wall_time_ms + shortest_pause_ms;
  if (!fetched) return expiry_of(token_) > wall_time_ms ? token_ : fetched;
  token_ = std::move(*fetched);
  renew_at_ms_ = std::max(renew_at_ms_, (wall_time_ms + expiry_of(token_).value_or(0)) / 2);
  return token_;
}

}  // namespace skidway::security
