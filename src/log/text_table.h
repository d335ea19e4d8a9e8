// The text form that Kafka's checkpoint files share: a version, a count, and that many rows of words.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace skidway::log {

using TextRow = std::vector<std::string_view>;

// Nothing unless the text is whole and every row has `columns` words.
std::optional<std::vector<TextRow>> parse_text_table(std::string_view text, size_t columns);
std::string format_text_table(const std::vector<std::string>& rows);

// Nothing unless all of `text` is the number.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace skidway::log
