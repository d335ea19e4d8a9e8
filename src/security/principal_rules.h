// ssl.principal.mapping.rules: from a certificate's distinguished name to a principal's name. The first rule
// that matches decides. A rule is DEFAULT or RULE:pattern/replacement/, with an optional L or U for the case.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace re2 {
class RE2;
}

namespace skidway::security {

class PrincipalRules {
 public:
  static Result<PrincipalRules> parse(std::string_view text);

  // Nothing if no rule matches.
  std::optional<std::string> apply(const std::string& distinguished_name) const;

 private:
  struct Rule {
    std::shared_ptr<const re2::RE2> pattern;  // Null for DEFAULT.
    std::string replacement;
    char letter_case = 0;
  };

  std::vector<Rule> rules_;
};

}  // namespace skidway::security
