#include "config/properties.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "runtime/disk.h"

namespace skidway::config {
namespace {

constexpr std::string_view blanks = " \t\f";

std::string_view without_leading_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(blanks), text.size()));
}

bool ends_in_escape(std::string_view text) {
  const size_t other = text.find_last_not_of('\\');
  return (text.size() - (other == std::string_view::npos ? 0 : other + 1)) % 2 == 1;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  return line;
}

void append_utf8(std::string& text, uint32_t code) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const uint32_t marker = trailing == 0 ? 0 : 0xFF80U >> trailing;
  text.push_back(static_cast<char>(marker | (code >> (6 * trailing))));
  for (int shift = 6 * (trailing - 1); shift >= 0; shift -= 6) {
    text.push_back(static_cast<char>(0x80 | ((code >> shift) & 0x3F)));
  }
}

std::optional<uint32_t> take_code_unit(std::string_view& text) {
  uint16_t unit = 0;
  if (text.size() < 4 || std::from_chars(text.data(), text.data() + 4, unit, 16).ptr != text.data() + 4) {
    return std::nullopt;
  }
  text.remove_prefix(4);
  return unit;
}

// What follows "\u", with the second half of a surrogate pair.
std::optional<uint32_t> take_code_point(std::string_view& text) {
  const std::optional<uint32_t> first = take_code_unit(text);
  if (!first || (*first & 0xFC00) != 0xD800 || !text.starts_with("\\u")) return first;
  std::string_view rest = text.substr(2);
  const std::optional<uint32_t> second = take_code_unit(rest);
  if (!second || (*second & 0xFC00) != 0xDC00) return first;
  text = rest;
  return 0x10000 + ((*first & 0x3FF) << 10) + (*second & 0x3FF);
}

std::optional<std::string> unescape(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const bool escaped = text[0] == '\\' && text.size() > 1;
    const char letter = text[escaped ? 1 : 0];
    text.remove_prefix(escaped ? 2 : 1);
    if (escaped && letter == 'u') {
      const std::optional<uint32_t> code = take_code_point(text);
      if (!code) return std::nullopt;
      append_utf8(plain, *code);
    } else {
      const size_t control = escaped ? std::string_view("tnrf").find(letter) : std::string_view::npos;
      plain.push_back(control == std::string_view::npos ? letter : "\t\n\r\f"[control]);
    }
  }
  return plain;
}

// False if an escape is malformed.
bool add_entry(Properties& properties, std::string_view line) {
  size_t key_size = 0;
  while (key_size < line.size() && !std::string_view("=: \t\f").contains(line[key_size])) {
    key_size += line[key_size] == '\\' ? 2 : 1;
  }
  key_size = std::min(key_size, line.size());
  std::string_view rest = without_leading_blanks(line.substr(key_size));
  if (rest.starts_with('=') || rest.starts_with(':')) rest.remove_prefix(1);
  const std::optional<std::string> key = unescape(line.substr(0, key_size));
  const std::optional<std::string> value = unescape(rest);
  if (!key || !value) return false;
  properties[*key] = std::string(absl::StripAsciiWhitespace(*value));
  return true;
}

}  // namespace

Result<Properties> parse_properties(std::string_view text, std::string_view file) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || text.contains('\0')) {
    return fail(Failure::invalid, "{} is in UTF-16, or is not text: save it as UTF-8", file);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  Properties properties;
  for (int lines_read = 0; !text.empty();) {
    const int first_line = ++lines_read;
    std::string line(without_leading_blanks(take_line(text)));
    if (line.starts_with('#') || line.starts_with('!')) continue;
    for (; ends_in_escape(line); ++lines_read) {
      line.pop_back();
      line += without_leading_blanks(take_line(text));
    }
    if (!line.empty() && !add_entry(properties, line)) {
      return fail(Failure::invalid,
                  R"({}, line {}: \u must be followed by four hexadecimal digits: write a backslash as \\)",
                  file, first_line);
    }
  }
  return properties;
}

Result<Properties> read_properties(runtime::Disk& disk, const std::string& path) {
  const Bytes contents = SKIDWAY_TRY(disk.read_file(path));
  return parse_properties(contents.text(), path);
}

Result<> assign_property(Properties& properties, std::string_view assignment) {
  const std::string text(assignment);
  const size_t equals = text.find('=');
  const std::string key(absl::StripAsciiWhitespace(text.substr(0, equals)));
  if (equals == std::string::npos || key.empty()) {
    return fail(Failure::invalid, "'{}' is not a setting: write key=value", assignment);
  }
  properties[key] = std::string(absl::StripAsciiWhitespace(text.substr(equals + 1)));
  return {};
}

std::vector<std::string> split_list(std::string_view value) {
  std::vector<std::string> items = absl::StrSplit(std::string(value), ',', absl::SkipWhitespace());
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

}  // namespace skidway::config
