#include "security/store.h"

#include <openssl/err.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>
#include <openssl/x509.h>

#include "base/big_endian.h"
#include "base/bytes.h"
#include "security/crypto.h"
#include "security/openssl.h"

namespace skidway::security {
namespace {

using KeyInfo = Owned<PKCS8_PRIV_KEY_INFO, PKCS8_PRIV_KEY_INFO_free>;

constexpr std::string_view pem_begin = "-----BEGIN ";
constexpr std::string_view jks_magic = "\xfe\xed\xfe\xed";
constexpr size_t sha_1_bytes = 20;

std::unexpected<Error> damaged(std::string_view format) {
  return fail(Failure::corrupt, "it is a damaged {} store", format);
}
std::unexpected<Error> wrong_store_password() {
  return fail(Failure::invalid, "the store's password is wrong");
}
std::unexpected<Error> wrong_key_password() {
  return fail(Failure::invalid, "the key's password (ssl.key.password) is wrong or missing");
}

const std::string& key_password(const StorePasswords& passwords) {
  return passwords.key->empty() ? passwords.store : *passwords.key;
}

// keytool encrypted with RC2 until 2021, which OpenSSL has only in a provider that it does not load itself.
template <class Decrypt>
auto* with_old_ciphers_too(Decrypt decrypt) {
  if (auto* decrypted = decrypt()) return decrypted;
  [[maybe_unused]] static const OSSL_PROVIDER* const legacy = OSSL_PROVIDER_try_load(nullptr, "legacy", 1);
  return decrypt();
}

Result<std::string> decrypt_key(const X509_SIG* encrypted, const std::string& password) {
  const KeyInfo key(with_old_ciphers_too(
      [&] { return PKCS8_decrypt(encrypted, password.data(), static_cast<int>(password.size())); }));
  if (!key) return wrong_key_password();
  return to_der<i2d_PKCS8_PRIV_KEY_INFO>(key.get());
}

// Not by OpenSSL, which insists on the line breaks that a value in a properties file has lost.
Result<Store> parse_pem(std::string_view text, const StorePasswords& passwords) {
  Store store;
  for (size_t begin = text.find(pem_begin); begin != text.npos; begin = text.find(pem_begin)) {
    text.remove_prefix(begin + pem_begin.size());
    constexpr std::string_view dashes = "-----";
    const std::string_view label = text.substr(0, text.find(dashes));
    text.remove_prefix(std::min(text.size(), label.size() + dashes.size()));
    const size_t end = text.find("-----END ");
    if (end == text.npos) return damaged("PEM");
    const std::string_view body = text.substr(0, end);
    text.remove_prefix(end);
    const bool wanted_key = label.ends_with("PRIVATE KEY") && passwords.key && store.key.empty();
    if (label != "CERTIFICATE" && !wanted_key) continue;
    if (body.contains("Proc-Type"))
      return fail(Failure::unsupported,
                  "its key is encrypted in an old way: convert it with `openssl pkcs8 -topk8`");
    std::optional<std::string> der = from_base64(body);
    if (!der) return damaged("PEM");
    if (!wanted_key) {
      store.certificates.push_back(std::move(*der));
    } else if (label.starts_with("ENCRYPTED")) {
      const auto encrypted = from_der<d2i_X509_SIG, X509_SIG_free>(*der);
      if (!encrypted) return damaged("PEM");
      store.key = SKIDWAY_TRY(decrypt_key(encrypted.get(), key_password(passwords)));
    } else {
      store.key = std::move(*der);
    }
  }
  store.trusted = store.certificates;
  return store;
}

// JKS hashes a password as UTF-16.
std::string jks_password(const std::string& password) {
  unsigned char* wide = nullptr;
  int size = 0;
  if (OPENSSL_utf82uni(password.data(), static_cast<int>(password.size()), &wide, &size) == nullptr)
    return {};
  std::string unterminated(reinterpret_cast<char*>(wide), size - 2);
  OPENSSL_free(wide);
  return unterminated;
}

// A salt, the key under a stream of chained digests, and a digest of the key.
Result<std::string> decrypt_jks_key(std::string_view der, const std::string& password) {
  const auto wrapped = from_der<d2i_X509_SIG, X509_SIG_free>(der);
  if (!wrapped) return damaged("JKS");
  const ASN1_OCTET_STRING* contents = nullptr;
  X509_SIG_get0(wrapped.get(), nullptr, &contents);
  const std::string_view bytes = as_text({contents->data, static_cast<size_t>(contents->length)});
  if (bytes.size() <= 2 * sha_1_bytes) return damaged("JKS");
  std::string key(bytes.substr(sha_1_bytes, bytes.size() - 2 * sha_1_bytes));
  std::string stream(bytes.substr(0, sha_1_bytes));
  for (size_t i = 0; i < key.size(); ++i) {
    if (i % sha_1_bytes == 0) stream = digest(Hash::sha_1, password + stream);
    key[i] = static_cast<char>(key[i] ^ stream[i % sha_1_bytes]);
  }
  if (!bytes.ends_with(digest(Hash::sha_1, password + key))) return wrong_key_password();
  return key;
}

class JksReader {
 public:
  explicit JksReader(std::string_view bytes) : rest_(bytes) {}

  bool failed() const { return failed_; }
  std::string_view take(size_t size) {
    failed_ |= size > rest_.size();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  template <class T>
  T number() {
    const std::string_view bytes = take(sizeof(T));
    return failed_ ? 0 : load_big_endian<T>(octets(bytes));
  }
  template <class Size>
  std::string sized() {
    return std::string(take(number<Size>()));
  }

 private:
  std::string_view rest_;
  bool failed_ = false;
};

Result<Store> parse_jks(std::string_view bytes, const StorePasswords& passwords) {
  constexpr uint32_t key_entry = 1;
  constexpr uint32_t certificate_entry = 2;
  const std::string_view sealed = bytes.substr(0, bytes.size() - std::min(bytes.size(), sha_1_bytes));
  JksReader in(sealed);
  in.take(jks_magic.size());
  const bool has_types = in.number<uint32_t>() > 1;
  Store store;
  std::string encrypted_key;
  for (auto entries = in.number<uint32_t>(); entries > 0 && !in.failed(); --entries) {
    const auto kind = in.number<uint32_t>();
    if (kind != key_entry && kind != certificate_entry) return damaged("JKS");
    in.sized<uint16_t>();      // Its alias,
    in.take(sizeof(int64_t));  // and when it was made.
    const std::string key = kind == key_entry ? in.sized<uint32_t>() : "";
    if (encrypted_key.empty()) encrypted_key = key;
    const uint32_t chain = kind == key_entry ? in.number<uint32_t>() : 1;
    for (uint32_t i = 0; i < chain && !in.failed(); ++i) {
      if (has_types) in.sized<uint16_t>();
      store.certificates.push_back(in.sized<uint32_t>());
      if (i == 0) store.trusted.push_back(store.certificates.back());
    }
  }
  if (in.failed()) return damaged("JKS");
  const std::string seal =
      digest(Hash::sha_1, jks_password(passwords.store) + "Mighty Aphrodite" + std::string(sealed));
  if (!passwords.store.empty() && !bytes.ends_with(seal)) return wrong_store_password();
  if (passwords.key && !encrypted_key.empty())
    store.key = SKIDWAY_TRY(decrypt_jks_key(encrypted_key, jks_password(key_password(passwords))));
  return store;
}

void free_safes(STACK_OF(PKCS7) * safes) { sk_PKCS7_pop_free(safes, PKCS7_free); }
void free_bags(STACK_OF(PKCS12_SAFEBAG) * bags) { sk_PKCS12_SAFEBAG_pop_free(bags, PKCS12_SAFEBAG_free); }

// As in Java: an entry that keytool has marked, or the certificate of a key, but not the rest of its chain.
bool is_trusted(const PKCS12_SAFEBAG* bag) {
  const Owned<ASN1_OBJECT, ASN1_OBJECT_free> mark(OBJ_txt2obj("2.16.840.1.113894.746875.1.1", 1));
  return X509at_get_attr_by_OBJ(PKCS12_SAFEBAG_get0_attrs(bag), mark.get(), -1) >= 0 ||
         PKCS12_SAFEBAG_get0_attr(bag, NID_localKeyID) != nullptr;
}

Result<> read_bag(const PKCS12_SAFEBAG* bag, const StorePasswords& passwords, Store& store) {
  const int kind = PKCS12_SAFEBAG_get_nid(bag);
  if (kind == NID_certBag) {
    const Owned<X509, X509_free> certificate(PKCS12_SAFEBAG_get1_cert(bag));
    if (!certificate) return damaged("PKCS12");
    store.certificates.push_back(to_der<i2d_X509>(certificate.get()));
    if (is_trusted(bag)) store.trusted.push_back(store.certificates.back());
  }
  if (!passwords.key || !store.key.empty()) return {};
  if (kind == NID_keyBag) store.key = to_der<i2d_PKCS8_PRIV_KEY_INFO>(PKCS12_SAFEBAG_get0_p8inf(bag));
  if (kind == NID_pkcs8ShroudedKeyBag)
    store.key = SKIDWAY_TRY(decrypt_key(PKCS12_SAFEBAG_get0_pkcs8(bag), key_password(passwords)));
  return {};
}

Result<Store> parse_pkcs12(std::string_view bytes, const StorePasswords& passwords) {
  const auto archive = from_der<d2i_PKCS12, PKCS12_free>(bytes);
  if (!archive) return fail(Failure::corrupt, "it is not a PEM, PKCS12 or JKS store");
  const char* password = passwords.store.c_str();
  const auto size = static_cast<int>(passwords.store.size());
  if (size > 0 && PKCS12_mac_present(archive.get()) == 1 &&
      PKCS12_verify_mac(archive.get(), password, size) != 1)
    return wrong_store_password();
  const Owned<STACK_OF(PKCS7), free_safes> safes(PKCS12_unpack_authsafes(archive.get()));
  if (!safes) return damaged("PKCS12");
  Store store;
  for (int i = 0; i < sk_PKCS7_num(safes.get()); ++i) {
    PKCS7* safe = sk_PKCS7_value(safes.get(), i);
    const Owned<STACK_OF(PKCS12_SAFEBAG), free_bags> bags(
        PKCS7_type_is_data(safe) ? PKCS12_unpack_p7data(safe) : with_old_ciphers_too([&] {
          return PKCS12_unpack_p7encdata(safe, password, size);
        }));
    if (!bags && size == 0) return fail(Failure::invalid, "the store needs a password");
    if (!bags) return fail(Failure::corrupt, "it cannot be decrypted: {}", take_openssl_error());
    for (int j = 0; j < sk_PKCS12_SAFEBAG_num(bags.get()); ++j)
      SKIDWAY_TRY(read_bag(sk_PKCS12_SAFEBAG_value(bags.get(), j), passwords, store));
  }
  // `openssl pkcs12 -export -nokeys` marks nothing.
  if (store.trusted.empty()) store.trusted = store.certificates;
  return store;
}

}  // namespace

Result<Store> parse_store(std::string_view bytes, const StorePasswords& passwords) {
  const auto parse = bytes.starts_with(jks_magic) ? parse_jks
                     : bytes.contains(pem_begin)  ? parse_pem
                                                  : parse_pkcs12;
  Result<Store> store = parse(bytes, passwords);
  ERR_clear_error();
  return store;
}

}  // namespace skidway::security
