// Lets a type appear in a format string: give it `std::string to_string() const`.
#pragma once

#include <fmt/core.h>

#include <concepts>
#include <string>

namespace skidway {

template <class T>
concept Printable = requires(const T& value) {
  { value.to_string() } -> std::same_as<std::string>;
};

}  // namespace skidway

template <skidway::Printable T>
struct fmt::formatter<T> {
  constexpr auto parse(format_parse_context& context) { return context.begin(); }
  auto format(const T& value, format_context& context) const {
    return fmt::format_to(context.out(), "{}", value.to_string());
  }
};
