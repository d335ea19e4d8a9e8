#include "log/text_table.h"

#include <absl/strings/str_split.h>

namespace skidway::log {
namespace {

TextRow split(std::string_view text, const char* separators) {
  TextRow words;
  const absl::string_view whole(text.data(), text.size());
  for (const absl::string_view word : absl::StrSplit(whole, absl::ByAnyChar(separators), absl::SkipEmpty())) {
    words.emplace_back(word.data(), word.size());
  }
  return words;
}

}  // namespace

std::optional<std::vector<TextRow>> parse_text_table(std::string_view text, size_t columns) {
  const TextRow lines = split(text, "\r\n");
  if (lines.size() < 2 || !text.ends_with('\n') || lines[0] != "0" ||
      parse_number<size_t>(lines[1]) != lines.size() - 2) {
    return std::nullopt;
  }
  std::vector<TextRow> rows;
  for (size_t i = 2; i < lines.size(); ++i) {
    if (rows.emplace_back(split(lines[i], " \t")).size() != columns) return std::nullopt;
  }
  return rows;
}

std::string format_text_table(const std::vector<std::string>& rows) {
  std::string text = "0\n" + std::to_string(rows.size()) + "\n";
  for (const std::string& row : rows) text += row + "\n";
  return text;
}

}  // namespace skidway::log
