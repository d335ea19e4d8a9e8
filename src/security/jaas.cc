#include "security/jaas.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <optional>

namespace skidway::security {
namespace {

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  bool at_end() {
    skip_blanks();
    return rest_.empty();
  }

  bool take(char mark) {
    if (at_end() || rest_.front() != mark) return false;
    rest_.remove_prefix(1);
    return true;
  }

  Result<> expect(char mark) {
    if (take(mark)) return {};
    return missing(fmt::format("'{}'", mark));
  }

  // Bare or in quotes.
  Result<std::string> word(std::string_view what) {
    if (take('"')) return quoted('"');
    if (take('\'')) return quoted('\'');
    const std::string bare(rest_.substr(0, rest_.find_first_of(" \t\r\n\f=;{}\"'")));
    if (bare.empty()) return missing(what);
    rest_.remove_prefix(bare.size());
    return bare;
  }

  Result<LoginModule> module() {
    LoginModule module{SKIDWAY_TRY(word("a login module's class"))};
    constexpr std::string_view flags[] = {"required", "requisite", "sufficient", "optional"};
    if (std::ranges::count(flags, absl::AsciiStrToLower(word("").value_or(""))) == 0)
      return missing("'required'");
    while (!take(';')) {
      const std::string key = SKIDWAY_TRY(word("an option or ';'"));
      SKIDWAY_TRY(expect('='));
      module.options[key] = SKIDWAY_TRY(word("a value"));
    }
    return module;
  }

 private:
  std::unexpected<Error> missing(std::string_view what) const {
    const std::string_view read = text_.substr(0, text_.size() - rest_.size());
    return fail(Failure::invalid, "line {} is not JAAS: {} is missing", std::ranges::count(read, '\n') + 1,
                what);
  }

  void skip_past(std::string_view end) {
    const size_t found = rest_.find(end, 2);
    rest_.remove_prefix(found == rest_.npos ? rest_.size() : found + end.size());
  }

  void skip_blanks() {
    for (;;) {
      rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n\f")));
      if (!rest_.starts_with("//") && !rest_.starts_with("/*")) return;
      skip_past(rest_[1] == '/' ? "\n" : "*/");
    }
  }

  char next() {
    const char taken = rest_.front();
    rest_.remove_prefix(1);
    return taken;
  }

  char escape() {
    const auto is_octal = [this] { return !rest_.empty() && rest_.front() >= '0' && rest_.front() <= '7'; };
    if (is_octal()) {
      int code = 0;
      for (int digits = 0; digits < 3 && code < 32 && is_octal(); ++digits) code = 8 * code + (next() - '0');
      return static_cast<char>(code);
    }
    const char letter = next();
    const size_t known = std::string_view("abfnrtv").find(letter);
    return known != std::string_view::npos ? "\a\b\f\n\r\t\v"[known] : letter;
  }

  Result<std::string> quoted(char quote) {
    std::string value;
    while (!rest_.empty() && rest_.front() != '\n') {
      const char letter = next();
      if (letter == quote) return value;
      value += letter == '\\' && !rest_.empty() ? escape() : letter;
    }
    return missing("a closing quote");
  }

  std::string_view text_;
  std::string_view rest_;
};

// One that is unknown must not be left as it is, or it would become a password that anyone can guess.
std::optional<std::string> expanded(std::string_view value, const config::Properties& system_properties) {
  std::string result;
  for (size_t start = value.find("${"); start != value.npos; start = value.find("${")) {
    const size_t end = value.find('}', start);
    if (end == value.npos) break;
    const auto found = system_properties.find(std::string(value.substr(start + 2, end - start - 2)));
    if (found == system_properties.end()) return std::nullopt;
    result.append(value.substr(0, start)).append(found->second);
    value.remove_prefix(end + 1);
  }
  return result.append(value);
}

}  // namespace

Result<JaasEntry> parse_jaas_entry(std::string_view text) {
  Parser parser(text);
  JaasEntry entry;
  while (!parser.at_end()) entry.push_back(SKIDWAY_TRY(parser.module()));
  return entry;
}

Result<std::map<std::string, JaasEntry>> parse_jaas_file(std::string_view text,
                                                         const config::Properties& system_properties) {
  Parser parser(text);
  std::map<std::string, JaasEntry> entries;
  while (!parser.at_end()) {
    const std::string name = SKIDWAY_TRY(parser.word("an entry's name"));
    SKIDWAY_TRY(parser.expect('{'));
    if (entries.contains(name)) return fail(Failure::invalid, "{:.200} is there twice: remove one", name);
    JaasEntry& entry = entries[name];
    while (!parser.take('}')) {
      entry.push_back(SKIDWAY_TRY(parser.module()));
      for (auto& [key, value] : entry.back().options) {
        const std::optional<std::string> full = expanded(value, system_properties);
        if (!full)
          return fail(Failure::invalid, "{:.200} refers to a property that KAFKA_OPTS does not set", key);
        value = *full;
      }
    }
    SKIDWAY_TRY(parser.expect(';'));
  }
  return entries;
}

config::Properties system_properties_in(std::string_view java_options) {
  config::Properties properties;
  const std::vector<std::string> options =
      absl::StrSplit(std::string(java_options), absl::ByAnyChar(" \t\r\n"));
  for (const std::string& option : options) {
    const size_t equals = option.find('=');
    if (option.starts_with("-D") && equals != option.npos)
      properties[option.substr(2, equals - 2)] = option.substr(equals + 1);
  }
  return properties;
}

}  // namespace skidway::security
