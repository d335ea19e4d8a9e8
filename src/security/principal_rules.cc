#include "security/principal_rules.h"

#include <absl/strings/ascii.h>
#include <re2/re2.h>

namespace skidway::security {
namespace {

// Takes what is before the next '/' that has no backslash, and that '/'.
std::optional<std::string> take_part(std::string_view& text) {
  for (size_t i = 0; i < text.size(); i += text[i] == '\\' ? 2 : 1) {
    if (text[i] != '/') continue;
    const std::string part(text.substr(0, i));
    text.remove_prefix(i + 1);
    return part;
  }
  return std::nullopt;
}

bool take_word(std::string_view& text, std::string_view word) {
  if (!text.starts_with(word)) return false;
  text.remove_prefix(word.size());
  return true;
}

void skip(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(characters)));
}

// $n takes as many digits as still name a group. One that names none stays as it is written.
std::string expand(std::string_view replacement, const std::vector<re2::StringPiece>& groups) {
  const auto digit_at = [&](size_t i) {
    return i < replacement.size() && absl::ascii_isdigit(replacement[i]);
  };
  std::string result;
  for (size_t i = 0; i < replacement.size(); ++i) {
    std::optional<size_t> group;
    for (const bool reference = replacement[i] == '$'; reference && digit_at(i + 1); ++i) {
      const size_t longer = 10 * group.value_or(0) + (replacement[i + 1] - '0');
      if (longer >= groups.size()) break;
      group = longer;
    }
    if (group) {
      result.append(groups[*group].begin(), groups[*group].end());
    } else {
      result += replacement[replacement[i] == '\\' && i + 1 < replacement.size() ? ++i : i];
    }
  }
  return result;
}

// Every match is replaced, an empty one after the last too, since principals must be those that Kafka makes.
std::string replace_all(const RE2& pattern, std::string_view replacement, const std::string& name) {
  std::vector<re2::StringPiece> groups(pattern.NumberOfCapturingGroups() + 1);
  std::string result;
  size_t copied = 0;
  for (size_t from = 0;
       from <= name.size() && pattern.Match(name, from, name.size(), RE2::UNANCHORED, groups.data(),
                                            static_cast<int>(groups.size()));) {
    const auto start = static_cast<size_t>(groups[0].data() - name.data());
    result += name.substr(copied, start - copied) + expand(replacement, groups);
    copied = start + groups[0].size();
    from = groups[0].empty() ? copied + 1 : copied;
  }
  return result + name.substr(copied);
}

}  // namespace

Result<PrincipalRules> PrincipalRules::parse(std::string_view text) {
  PrincipalRules parsed;
  for (skip(text, ", \t\r\n"); !text.empty(); skip(text, ", \t\r\n")) {
    const auto no_rule = [start = text] {
      return fail(Failure::invalid,
                  "'{:.200}' is not a rule: write DEFAULT or RULE:pattern/replacement/[L|U]", start);
    };
    Rule rule;
    if (!take_word(text, "DEFAULT")) {
      const std::optional<std::string> pattern = take_word(text, "RULE:") ? take_part(text) : std::nullopt;
      const std::optional<std::string> replacement = pattern ? take_part(text) : std::nullopt;
      if (!replacement) return no_rule();
      rule = {std::make_shared<RE2>(*pattern, RE2::Quiet), *replacement,
              take_word(text, "L")   ? 'L'
              : take_word(text, "U") ? 'U'
                                     : '\0'};
      if (!rule.pattern->ok())
        return fail(Failure::invalid, "RE2 cannot read the pattern '{:.200}': {}", *pattern,
                    rule.pattern->error());
    }
    skip(text, " \t\r\n");
    if (!text.empty() && !text.starts_with(',')) return no_rule();
    parsed.rules_.push_back(std::move(rule));
  }
  return parsed;
}

std::optional<std::string> PrincipalRules::apply(const std::string& distinguished_name) const {
  for (const Rule& rule : rules_) {
    if (!rule.pattern) return distinguished_name;
    if (!RE2::FullMatch(distinguished_name, *rule.pattern)) continue;
    std::string name = replace_all(*rule.pattern, rule.replacement, distinguished_name);
    if (rule.letter_case == 'L') absl::AsciiStrToLower(&name);
    if (rule.letter_case == 'U') absl::AsciiStrToUpper(&name);
    return name;
  }
  return std::nullopt;
}

}  // namespace skidway::security
