#include "security/certificate.h"

#include <absl/strings/escaping.h>
#include <fmt/chrono.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>

#include "security/openssl.h"

namespace skidway::security {
namespace {

constexpr std::pair<int, std::string_view> keywords[] = {
    {NID_commonName, "CN"},
    {NID_localityName, "L"},
    {NID_stateOrProvinceName, "ST"},
    {NID_organizationName, "O"},
    {NID_organizationalUnitName, "OU"},
    {NID_countryName, "C"},
    {NID_streetAddress, "STREET"},
    {NID_domainComponent, "DC"},
    {NID_userId, "UID"},
};

std::string escaped(std::string_view value) {
  constexpr std::string_view special = ",=+<>#;\"\\";
  const size_t first = value.find_first_not_of(" \r");
  const size_t last = value.find_last_not_of(" \r");
  std::string text;
  for (size_t i = 0; i < value.size(); ++i) {
    if (value[i] == '\0') {
      text += "\\00";
      continue;
    }
    if (special.contains(value[i]) || i < first || i > last) text += '\\';
    text += value[i];
  }
  return text;
}

// An attribute without a keyword, such as an e-mail address, is its number and its DER.
std::string spelled(const X509_NAME_ENTRY* entry) {
  const ASN1_OBJECT* type = X509_NAME_ENTRY_get_object(entry);
  const ASN1_STRING* value = X509_NAME_ENTRY_get_data(entry);
  const auto* keyword =
      std::ranges::find(keywords, OBJ_obj2nid(type), &std::pair<int, std::string_view>::first);
  std::array<char, 128> number{};
  OBJ_obj2txt(number.data(), number.size(), type, 1);
  const std::string name(keyword != std::end(keywords) ? keyword->second : number.data());
  unsigned char* utf8 = nullptr;
  const int size = keyword != std::end(keywords) ? ASN1_STRING_to_UTF8(&utf8, value) : -1;
  if (size < 0) return name + "=#" + absl::BytesToHexString(to_der<i2d_ASN1_PRINTABLE>(value));
  const std::string text = escaped({reinterpret_cast<char*>(utf8), static_cast<size_t>(size)});
  OPENSSL_free(utf8);
  return name + "=" + text;
}

// The last part comes first.
std::string spelled(const X509_NAME* name) {
  std::vector<std::string> parts;
  for (int i = 0, previous = -1; i < X509_NAME_entry_count(name); ++i) {
    const X509_NAME_ENTRY* entry = X509_NAME_get_entry(name, i);
    const int part = X509_NAME_ENTRY_set(entry);
    if (std::exchange(previous, part) == part) {
      parts.back() += "+" + spelled(entry);
    } else {
      parts.push_back(spelled(entry));
    }
  }
  return fmt::to_string(fmt::join(parts.rbegin(), parts.rend(), ","));
}

std::string spelled(const ASN1_TIME* time) {
  std::tm parts{};
  return ASN1_TIME_to_tm(time, &parts) == 1 ? fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", parts)
                                            : "an unreadable time";
}

}  // namespace

Certificate Certificate::of(const X509& x509) {
  Certificate certificate{spelled(X509_get_subject_name(&x509)),
                          {},
                          spelled(X509_get0_notBefore(&x509)),
                          spelled(X509_get0_notAfter(&x509))};
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(&x509, NID_subject_alt_name, nullptr, nullptr)));
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i)
    certificate.alternative_names.insert(to_der<i2d_GENERAL_NAME>(sk_GENERAL_NAME_value(names.get(), i)));
  return certificate;
}

}  // namespace skidway::security
