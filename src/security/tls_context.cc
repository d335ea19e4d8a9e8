#include "security/tls_context.h"

#include <absl/strings/match.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>

#include "security/crypto.h"
#include "security/openssl.h"
#include "security/store.h"

namespace skidway::security {
namespace {

using config::SecuritySettings;
using X509Pointer = Owned<X509, X509_free>;

constexpr uint64_t largest_store_bytes = uint64_t{16} << 20;
// What a peer can make us hold before we know who it is.
constexpr long largest_chain_bytes = long{64} << 10;

Result<Bytes> read_store(runtime::Disk& disk, const std::string& path) {
  const uint64_t size = SKIDWAY_TRY(disk.status(path)).size;
  // A pipe or a device has no size, and opening one could hang.
  if (size == 0) return fail(Failure::invalid, "it is empty");
  if (size > largest_store_bytes) return fail(Failure::invalid, "it is larger than the limit of 16 MiB");
  return disk.read_file(path);
}

Result<std::vector<X509Pointer>> decode_all(const std::vector<std::string>& certificates) {
  std::vector<X509Pointer> decoded;
  for (const std::string& der : certificates) {
    if (!decoded.emplace_back(from_der<d2i_X509, X509_free>(der)))
      return fail(Failure::corrupt, "a certificate is damaged: {}", take_openssl_error());
  }
  return decoded;
}

class Loading {
 public:
  Loading(runtime::Disk& disk, const SecuritySettings& settings, int64_t wall_time_ms)
      : disk_(disk), settings_(settings), now_(wall_time_ms / 1000) {
    context_.openssl = {SSL_CTX_new(TLS_method()), SSL_CTX_free};
    SKIDWAY_CHECK(context_.openssl != nullptr, "OpenSSL has TLS");
  }

  Result<std::shared_ptr<const TlsContext>> run(bool serves) {
    SSL_CTX_set_options(ssl(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_mode(ssl(), SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(ssl(), SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(ssl(), 0);
    SSL_CTX_set_max_cert_list(ssl(), largest_chain_bytes);
    SKIDWAY_TRY(read_policy());
    SKIDWAY_TRY(choose_protocols_and_ciphers());
    SKIDWAY_TRY(load_key_store(serves));
    SKIDWAY_TRY(load_trust_store());
    return std::make_shared<const TlsContext>(std::move(context_));
  }

 private:
  SSL_CTX* ssl() const { return context_.openssl.get(); }

  std::unexpected<Error> reject(std::string_view key, std::string_view why) const {
    return fail(Failure::invalid, "{}={}: {}", settings_.written(key), settings_.text(key), why);
  }

  Result<> read_policy() {
    const std::string auth = settings_.text("ssl.client.auth");
    // Beside SASL, only a listener's own setting asks for certificates.
    if (auth != "none" &&
        (!settings_.has_sasl() || settings_.written("ssl.client.auth") != "ssl.client.auth"))
      context_.client_auth =
          auth == "required" ? TlsContext::ClientAuth::required : TlsContext::ClientAuth::requested;
    context_.checks_host_names = !settings_.text("ssl.endpoint.identification.algorithm").empty();
    Result<PrincipalRules> rules = PrincipalRules::parse(settings_.text("ssl.principal.mapping.rules"));
    if (!rules) return reject("ssl.principal.mapping.rules", rules.error().message);
    context_.principal_rules = std::move(*rules);
    return {};
  }

  // Older protocols, and suites that OpenSSL lacks, are passed over while something is left.
  Result<> choose_protocols_and_ciphers() {
    const std::vector<std::string> protocols = settings_.list("ssl.enabled.protocols");
    bool has_1_2 = protocols.empty() || std::ranges::count(protocols, "TLSv1.2") > 0;
    bool has_1_3 = protocols.empty() || std::ranges::count(protocols, "TLSv1.3") > 0;
    if (!has_1_2 && !has_1_3) return reject("ssl.enabled.protocols", "name TLSv1.2, TLSv1.3 or both");
    if (const std::vector<std::string> suites = settings_.list("ssl.cipher.suites"); !suites.empty()) {
      std::string of_1_2;
      std::string of_1_3;
      for (const std::string& suite : suites) {
        const std::string name = OPENSSL_cipher_name(suite.c_str());
        if (name != "(NONE)") (suite.contains("_WITH_") ? of_1_2 : of_1_3) += name + ":";
      }
      has_1_2 = has_1_2 && !of_1_2.empty() && SSL_CTX_set_cipher_list(ssl(), of_1_2.c_str()) == 1;
      has_1_3 = has_1_3 && !of_1_3.empty() && SSL_CTX_set_ciphersuites(ssl(), of_1_3.c_str()) == 1;
      if (!has_1_2 && !has_1_3)
        return reject("ssl.cipher.suites",
                      "OpenSSL has none of these for the protocols in ssl.enabled.protocols");
    }
    SSL_CTX_set_min_proto_version(ssl(), has_1_2 ? TLS1_2_VERSION : TLS1_3_VERSION);
    SSL_CTX_set_max_proto_version(ssl(), has_1_3 ? TLS1_3_VERSION : TLS1_2_VERSION);
    return {};
  }

  // Hands `use` the store that is in the file `location_key`, or written out as `text` under `inline_key`.
  template <class Use>
  Result<> with_store(std::string_view location_key, std::string_view inline_key, std::string text,
                      const StorePasswords& passwords, Use use) {
    const std::string path = settings_.text(location_key);
    const auto attempt = [&]() -> Result<> {
      if (!path.empty()) {
        if (!text.empty())
          return fail(Failure::invalid, "{} is set as well: remove one", settings_.written(inline_key));
        text = SKIDWAY_TRY(read_store(disk_, path)).text();
        context_.file_digests[path] = digest(Hash::sha_256, text);
      }
      return use(SKIDWAY_TRY(parse_store(text, passwords)));
    };
    const Result<> used = attempt();
    ERR_clear_error();
    if (used) return {};
    if (!path.empty()) return reject(location_key, used.error().message);
    return fail(Failure::invalid, "{}: {}", settings_.written(inline_key), used.error().message);
  }

  Result<> load_key_store(bool serves) {
    const std::string text =
        settings_.text("ssl.keystore.key") + settings_.text("ssl.keystore.certificate.chain");
    if (text.empty() && settings_.text("ssl.keystore.location").empty()) {
      if (!serves) return {};
      return fail(Failure::invalid,
                  "listener {} has TLS but no key: set ssl.keystore.location, or ssl.keystore.key and "
                  "ssl.keystore.certificate.chain",
                  settings_.listener());
    }
    return with_store("ssl.keystore.location", "ssl.keystore.key", text,
                      {settings_.text("ssl.keystore.password"), settings_.text("ssl.key.password")},
                      [this](const Store& store) { return use_key(store); });
  }

  Result<> use_key(const Store& store) {
    if (store.key.empty()) return fail(Failure::invalid, "it holds no private key");
    const auto key = from_der<d2i_AutoPrivateKey, EVP_PKEY_free>(store.key);
    if (!key) return fail(Failure::corrupt, "its private key is damaged: {}", take_openssl_error());
    std::vector<X509Pointer> others = SKIDWAY_TRY(decode_all(store.certificates));
    const auto take = [&](auto fits) {
      const auto found =
          std::ranges::find_if(others, [&](const auto& each) { return each && fits(each.get()); });
      return found != others.end() ? std::move(*found) : nullptr;
    };
    X509Pointer link = take([&](X509* each) { return X509_check_private_key(each, key.get()) == 1; });
    if (!link) return fail(Failure::invalid, "it holds no certificate for its private key");
    ERR_clear_error();
    const Certificate& own = context_.certificate.emplace(Certificate::of(*link));
    if (X509_cmp_time(X509_get0_notAfter(link.get()), &now_) <= 0)
      return fail(Failure::invalid, "the certificate of {} expired at {}", own.subject, own.not_after);
    time_t soon = now_ + 1;
    if (X509_cmp_time(X509_get0_notBefore(link.get()), &soon) > 0)
      return fail(Failure::invalid, "the certificate of {} is not valid before {}", own.subject,
                  own.not_before);
    bool accepted =
        SSL_CTX_use_certificate(ssl(), link.get()) == 1 && SSL_CTX_use_PrivateKey(ssl(), key.get()) == 1;
    // A store may hold its certificates in any order, and others besides.
    while (accepted && X509_self_signed(link.get(), 0) != 1) {
      link = take([&](X509* each) { return X509_check_issued(each, link.get()) == X509_V_OK; });
      if (!link) break;
      accepted = SSL_CTX_add1_chain_cert(ssl(), link.get()) == 1;
    }
    if (!accepted) return fail(Failure::invalid, "OpenSSL refuses it: {}", take_openssl_error());
    return {};
  }

  Result<> load_trust_store() {
    // As in Java, whatever is in the store is trusted, be it a root or not.
    X509_STORE_set_flags(SSL_CTX_get_cert_store(ssl()), X509_V_FLAG_PARTIAL_CHAIN);
    const std::string text = settings_.text("ssl.truststore.certificates");
    if (text.empty() && settings_.text("ssl.truststore.location").empty()) {
      SSL_CTX_set_default_verify_paths(ssl());
      return {};
    }
    return with_store("ssl.truststore.location", "ssl.truststore.certificates", text,
                      {settings_.text("ssl.truststore.password")},
                      [this](const Store& store) { return trust(store); });
  }

  Result<> trust(const Store& store) {
    if (store.trusted.empty()) return fail(Failure::invalid, "it holds no certificate");
    // Their names help a client to choose its certificate, but Java takes only 32 KiB of them.
    constexpr size_t most_names = 64;
    for (const X509Pointer& certificate : SKIDWAY_TRY(decode_all(store.trusted))) {
      X509_STORE_add_cert(SSL_CTX_get_cert_store(ssl()), certificate.get());
      if (store.trusted.size() <= most_names) SSL_CTX_add_client_CA(ssl(), certificate.get());
    }
    return {};
  }

  runtime::Disk& disk_;
  const SecuritySettings& settings_;
  time_t now_;
  TlsContext context_;
};

Result<> check_succession(const SecuritySettings& settings, const Certificate& old,
                          const Certificate& renewed) {
  if (renewed.subject != old.subject && settings.number("ssl.allow.dn.changes") == 0) {
    return fail(Failure::invalid, "the new certificate is of {}, not {}, which needs ssl.allow.dn.changes",
                renewed.subject, old.subject);
  }
  if (!std::ranges::includes(renewed.alternative_names, old.alternative_names) &&
      settings.number("ssl.allow.san.changes") == 0) {
    return fail(Failure::invalid,
                "the new certificate lacks a name of the old one, which needs ssl.allow.san.changes");
  }
  return {};
}

}  // namespace

Result<std::shared_ptr<const TlsContext>> TlsContext::load(runtime::Disk& disk,
                                                           const SecuritySettings& settings, bool serves,
                                                           int64_t wall_time_ms) {
  return Loading(disk, settings, wall_time_ms).run(serves);
}

bool TlsContext::files_have_changed(runtime::Disk& disk) const {
  return std::ranges::any_of(file_digests, [&](const auto& file) {
    const Result<Bytes> contents = read_store(disk, file.first);
    return !contents || digest(Hash::sha_256, contents->text()) != file.second;
  });
}

Result<> TlsContext::check_trusts_itself(int64_t wall_time_ms) const {
  if (!certificate) return {};
  STACK_OF(X509)* chain = nullptr;
  SSL_CTX_get0_chain_certs(openssl.get(), &chain);
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> check(X509_STORE_CTX_new());
  X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(openssl.get()),
                      SSL_CTX_get0_certificate(openssl.get()), chain);
  X509_STORE_CTX_set_time(check.get(), 0, wall_time_ms / 1000);
  if (X509_verify_cert(check.get()) == 1) return {};
  ERR_clear_error();
  return fail(Failure::invalid,
              "nodes would not trust each other, since the trust store does not cover {}: {}",
              certificate->subject, X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get())));
}

Result<> check_new_stores(runtime::Disk& disk, const config::Settings& settings,
                          const config::Properties& dynamic_now, const config::Properties& dynamic_then,
                          int64_t wall_time_ms) {
  for (const config::Listener& listener : settings.listeners) {
    const auto now = SecuritySettings::of_listener(settings, listener.name, dynamic_now);
    const auto then = SecuritySettings::of_listener(settings, listener.name, dynamic_then);
    if (!then.has_tls()) continue;
    const auto old = TlsContext::load(disk, now, true, wall_time_ms);
    const auto renewed = SKIDWAY_TRY(TlsContext::load(disk, then, true, wall_time_ms));
    if (!old) continue;
    SKIDWAY_TRY(check_succession(then, *(*old)->certificate, *renewed->certificate));
    const bool between_nodes = listener.name == settings.inter_broker_listener_name ||
                               listener.name == settings.controller_listener_names.front();
    if (between_nodes && (*old)->check_trusts_itself(wall_time_ms))
      SKIDWAY_TRY(renewed->check_trusts_itself(wall_time_ms));
  }
  return {};
}

}  // namespace skidway::security
