#include "security/scram.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "config/properties.h"
#include "security/crypto.h"

namespace skidway::security {
namespace {

// What Kafka's tools make salts of.
constexpr std::string_view alphabet = "0123456789abcdefghijklmnopqrstuvwxyz";
constexpr size_t random_text_length = 25;
// More than a server may ask of a client's processor.
constexpr int32_t absurd_iterations = 1'000'000;

Hash hash_of(ScramMechanism mechanism) {
  return mechanism == ScramMechanism::sha_256 ? Hash::sha_256 : Hash::sha_512;
}

std::string spelled(std::string bytes) {
  for (char& byte : bytes) byte = alphabet[static_cast<uint8_t>(byte) % alphabet.size()];
  return bytes;
}

std::string exclusive_or(std::string one, std::string_view other) {
  for (size_t i = 0; i < std::min(one.size(), other.size()); ++i)
    one[i] = static_cast<char>(one[i] ^ other[i]);
  return one;
}

std::unexpected<Error> malformed() { return fail(Failure::invalid, "a message is malformed"); }

std::string_view take_field(std::string_view& message) {
  const std::string_view field = message.substr(0, message.find(','));
  message.remove_prefix(std::min(message.size(), field.size() + 1));
  return field;
}

// Takes "n=value," off the front.
Result<std::string> take_attribute(std::string_view& message, char name) {
  const std::string_view field = take_field(message);
  if (field.size() < 3 || field[0] != name || field[1] != '=') return malformed();
  return std::string(field.substr(2));
}

Result<std::string> take_binary(std::string_view& message, char name) {
  const std::optional<std::string> bytes = from_base64(SKIDWAY_TRY(take_attribute(message, name)));
  if (!bytes) return malformed();
  return *bytes;
}

Result<std::string> take_name(std::string_view& message, char name) {
  const std::string escaped = SKIDWAY_TRY(take_attribute(message, name));
  if (absl::StrReplaceAll(escaped, {{"=2C", ""}, {"=3D", ""}}).contains('=')) return malformed();
  return absl::StrReplaceAll(escaped, {{"=2C", ","}, {"=3D", "="}});
}

// For a user that does not exist. It is shaped like a real one and derived from that one's secret, so that it
// is the same each time and on each node. No proof fits it.
ScramCredential decoy(ScramMechanism mechanism, const std::string& user, const metadata::Users& users) {
  ScramCredential model{std::string(random_text_length, '0'), "", "", least_scram_iterations};
  if (!users.empty()) {
    const auto& credentials = users.begin()->second;
    model = credentials.contains(mechanism) ? credentials.at(mechanism) : credentials.begin()->second;
  }
  std::string salt;
  while (salt.size() < model.salt.size())
    salt += hmac(Hash::sha_512, model.server_key,
                 fmt::format("decoy,{},{},{}", name_of(mechanism), salt.size(), user));
  salt.resize(model.salt.size());
  const bool is_text = model.salt.find_first_not_of(alphabet) == std::string::npos;
  return {is_text ? spelled(salt) : salt, "", "", model.iterations};
}

Result<config::Properties> parse_scram_fields(std::string_view text) {
  config::Properties fields;
  for (const std::string& item : config::split_list(text)) {
    const size_t equals = item.find('=');
    const std::string key = item.substr(0, equals);
    constexpr std::string_view keys[] = {"name", "password", "saltedpassword", "salt", "iterations"};
    if (equals == item.npos || std::ranges::count(keys, key) == 0)
      return fail(Failure::invalid, "it takes only name, password, saltedpassword, salt and iterations");
    const std::string value = item.substr(equals + 1);
    const bool quoted = value.size() > 1 && value.starts_with('"') && value.ends_with('"');
    fields[key] = quoted ? value.substr(1, value.size() - 2) : value;
  }
  return fields;
}

}  // namespace

std::string_view name_of(ScramMechanism mechanism) {
  if (mechanism == ScramMechanism::sha_256) return "SCRAM-SHA-256";
  return mechanism == ScramMechanism::sha_512 ? "SCRAM-SHA-512" : "UNKNOWN";
}

std::optional<ScramMechanism> scram_mechanism(std::string_view name) {
  const auto* found = std::ranges::find(scram_mechanisms, name, name_of);
  return found != std::end(scram_mechanisms) ? std::optional(*found) : std::nullopt;
}

std::string random_scram_text() { return spelled(secret_bytes(random_text_length)); }

std::string salted_password(ScramMechanism mechanism, std::string_view password, std::string_view salt,
                            int32_t iterations) {
  return pbkdf2(hash_of(mechanism), password, salt, iterations);
}

ScramCredential credential_of(ScramMechanism mechanism, std::string_view salted, std::string salt,
                              int32_t iterations) {
  const Hash hash = hash_of(mechanism);
  return {std::move(salt), digest(hash, hmac(hash, salted, "Client Key")), hmac(hash, salted, "Server Key"),
          iterations};
}

Result<ScramUser> parse_scram_user(std::string_view text) {
  const size_t open = text.find("=[");
  const std::optional<ScramMechanism> mechanism = scram_mechanism(text.substr(0, open));
  if (!mechanism || open == text.npos || !text.ends_with(']'))
    return fail(Failure::invalid,
                "write SCRAM-SHA-256=[name=NAME,password=PASSWORD], or the same for SCRAM-SHA-512");
  config::Properties fields = SKIDWAY_TRY(parse_scram_fields(text.substr(open + 2, text.size() - open - 3)));
  int32_t iterations = least_scram_iterations;
  if (fields.contains("iterations") &&
      (!absl::SimpleAtoi(fields["iterations"], &iterations) || iterations < least_scram_iterations ||
       iterations > most_scram_iterations)) {
    return fail(Failure::invalid, "iterations must be from {} to {}", least_scram_iterations,
                most_scram_iterations);
  }
  const std::optional<std::string> salt =
      fields["salt"].empty() ? random_scram_text() : from_base64(fields["salt"]);
  std::optional<std::string> salted = from_base64(fields["saltedpassword"]);
  if (!salt || salt->empty() || !salted)
    return fail(Failure::invalid, "salt and saltedpassword are written in base64");
  if (fields["name"].empty() || fields["password"].empty() == salted->empty() ||
      (!salted->empty() && fields["salt"].empty()))
    return fail(Failure::invalid, "it needs a name, and either a password or a saltedpassword with its salt");
  if (salted->empty()) salted = salted_password(*mechanism, fields["password"], *salt, iterations);
  return ScramUser{fields["name"], *mechanism, credential_of(*mechanism, *salted, *salt, iterations)};
}

Result<Gs2Header> Gs2Header::take(std::string_view& message) {
  const std::string_view whole = message;
  const std::string_view binding = take_field(message);
  if ((binding != "n" && binding != "y") || !message.contains(',')) return malformed();
  Gs2Header header;
  if (message.starts_with(',')) {
    message.remove_prefix(1);
  } else {
    header.acts_as = SKIDWAY_TRY(take_name(message, 'a'));
  }
  header.text = whole.substr(0, whole.size() - message.size());
  return header;
}

Result<std::string> ScramServer::challenge(std::string_view client_first, const metadata::Users& users) {
  const Gs2Header header = SKIDWAY_TRY(Gs2Header::take(client_first));
  header_ = header.text;
  transcript_ = client_first;
  user_ = SKIDWAY_TRY(take_name(client_first, 'n'));
  const std::string client_nonce = SKIDWAY_TRY(take_attribute(client_first, 'r'));
  if (!std::ranges::all_of(client_nonce, absl::ascii_isgraph)) return malformed();
  if (!header.acts_as.empty() && header.acts_as != user_)
    return fail(Failure::invalid, "it asks to act as another user");
  if (client_first.contains("tokenauth=true"))
    return fail(Failure::unsupported, "there are no delegation tokens");
  // Made for everyone, so that the time does not tell either.
  credential_ = decoy(mechanism_, user_, users);
  if (const auto* own = users.find(user_); own != nullptr && own->contains(mechanism_))
    credential_ = own->at(mechanism_);
  nonce_ = client_nonce + nonce_;
  const std::string server_first =
      fmt::format("r={},s={},i={}", nonce_, to_base64(credential_.salt), credential_.iterations);
  transcript_ += "," + server_first + ",";
  return server_first;
}

Result<std::string> ScramServer::verify(std::string_view client_final) const {
  const size_t proof_at = client_final.rfind(",p=");
  if (transcript_.empty() || proof_at == client_final.npos) return malformed();
  const std::string transcript = transcript_ + std::string(client_final.substr(0, proof_at));
  std::string_view last = client_final.substr(proof_at + 1);
  const std::string proof = SKIDWAY_TRY(take_binary(last, 'p'));
  if (SKIDWAY_TRY(take_binary(client_final, 'c')) != header_) return malformed();
  // librdkafka before 2.6.1 puts its own part in front once more.
  if (!SKIDWAY_TRY(take_attribute(client_final, 'r')).ends_with(nonce_))
    return fail(Failure::invalid, "the nonce is wrong");
  const Hash hash = hash_of(mechanism_);
  const std::string client_key = exclusive_or(proof, hmac(hash, credential_.stored_key, transcript));
  if (!same_secret(digest(hash, client_key), credential_.stored_key))
    return fail(Failure::invalid, "the user or the password is wrong");
  return "v=" + to_base64(hmac(hash, credential_.server_key, transcript));
}

std::string ScramClient::begin(std::string_view user) {
  transcript_ =
      fmt::format("n={},r={}", absl::StrReplaceAll(std::string(user), {{",", "=2C"}, {"=", "=3D"}}), nonce_);
  return "n,," + transcript_;
}

Result<ScramClient::Challenge> ScramClient::read_challenge(std::string_view server_first) {
  transcript_ += fmt::format(",{},", server_first);
  const std::string nonce = SKIDWAY_TRY(take_attribute(server_first, 'r'));
  if (!nonce.starts_with(nonce_) || nonce == nonce_) return fail(Failure::invalid, "the nonce is wrong");
  nonce_ = nonce;
  Challenge challenge{SKIDWAY_TRY(take_binary(server_first, 's'))};
  const std::string iterations = SKIDWAY_TRY(take_attribute(server_first, 'i'));
  if (!absl::SimpleAtoi(iterations, &challenge.iterations) || challenge.iterations < least_scram_iterations ||
      challenge.iterations > absurd_iterations) {
    return fail(Failure::invalid, "the server must ask for {} to {} iterations", least_scram_iterations,
                absurd_iterations);
  }
  return challenge;
}

std::string ScramClient::prove(std::string_view salted) {
  const Hash hash = hash_of(mechanism_);
  const std::string unproved = fmt::format("c={},r={}", to_base64("n,,"), nonce_);
  transcript_ += unproved;
  const ScramCredential credential = credential_of(mechanism_, salted, "", 0);
  server_signature_ = hmac(hash, credential.server_key, transcript_);
  return unproved + ",p=" +
         to_base64(
             exclusive_or(hmac(hash, salted, "Client Key"), hmac(hash, credential.stored_key, transcript_)));
}

Result<> ScramClient::verify(std::string_view server_final) const {
  const Result<std::string> signature = take_binary(server_final, 'v');
  if (signature && !server_signature_.empty() && same_secret(*signature, server_signature_)) return {};
  return fail(Failure::invalid, "the server has not proved that it knows the password");
}

}  // namespace skidway::security
