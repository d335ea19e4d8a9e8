// What a certificate says of its owner.
#pragma once

#include <cstdint>
#include <set>
#include <string>

struct x509_st;

namespace skidway::security {

struct Certificate {
  static Certificate of(const x509_st& x509);

  // RFC 2253, to the letter as Java spells it, since ACLs name principals by it.
  std::string subject;
  std::set<std::string> alternative_names;  // In DER.
  std::string not_before, not_after;        // For people.
};

}  // namespace skidway::security
