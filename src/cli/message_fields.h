// The fields of a generated message, with their names. A message is a plain aggregate, so the compiler knows
// both, and none needs code of its own.
#pragma once

#include <string_view>
#include <tuple>
#include <utility>

namespace skidway::cli {
namespace message_fields {

struct AnyField {
  template <class T>
  operator T() const&&;
};

template <class Message, class... Fields>
consteval size_t count() {
  if constexpr (requires { Message{Fields{}..., AnyField{}}; }) {
    return count<Message, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

template <class Message>
constexpr auto references(const Message& message) {
  constexpr size_t size = count<Message>();
  static_assert(size <= 16, "a larger message needs another line below");
#define SKIDWAY_FIELDS(how_many, ...)    \
  if constexpr (size == (how_many)) {    \
    const auto& [__VA_ARGS__] = message; \
    return std::tie(__VA_ARGS__);        \
  }
  if constexpr (size == 0) return std::tuple();
  SKIDWAY_FIELDS(1, a)
  SKIDWAY_FIELDS(2, a, b)
  SKIDWAY_FIELDS(3, a, b, c)
  SKIDWAY_FIELDS(4, a, b, c, d)
  SKIDWAY_FIELDS(5, a, b, c, d, e)
  SKIDWAY_FIELDS(6, a, b, c, d, e, f)
  SKIDWAY_FIELDS(7, a, b, c, d, e, f, g)
  SKIDWAY_FIELDS(8, a, b, c, d, e, f, g, h)
  SKIDWAY_FIELDS(9, a, b, c, d, e, f, g, h, i)
  SKIDWAY_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  SKIDWAY_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  SKIDWAY_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  SKIDWAY_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  SKIDWAY_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  SKIDWAY_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  SKIDWAY_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef SKIDWAY_FIELDS
}

// Never defined: only the addresses of its fields are used, while compiling.
template <class Message>
extern const Message specimen;

// g++ spells the argument "(& specimen<M>.M::name)", and clang "&specimen.name".
template <auto address>
consteval auto name_at() {
  std::string_view text = __PRETTY_FUNCTION__;
  text = text.substr(0, text.find_last_not_of(")]") + 1);
  return text.substr(text.find_last_of(".:") + 1);
}

#ifdef __clang__
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wundefined-var-template"
#endif
template <class Message, size_t index>
constexpr std::string_view name = name_at<&std::get<index>(references(specimen<Message>))>();
#ifdef __clang__
#pragma clang diagnostic pop
#endif

}  // namespace message_fields

// Calls `visit(name, value)` in the schema's order.
template <class Message, class Visitor>
void for_each_field(const Message& message, const Visitor& visit) {
  [&]<size_t... index>(std::index_sequence<index...>) {
    (visit(message_fields::name<Message, index>, std::get<index>(message_fields::references(message))), ...);
  }(std::make_index_sequence<message_fields::count<Message>()>());
}

}  // namespace skidway::cli
