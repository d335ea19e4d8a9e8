// Expected failures are values. An error's message says what happened, to which thing, and what to do.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <expected>
#include <string>
#include <utility>

namespace skidway {

// Only the distinctions that some caller acts on.
enum class Failure : uint8_t {
  other,
  invalid,
  corrupt,
  unsupported,
  not_found,
  in_use,
  no_space,
  refused,
  closed,
  timed_out,
};

struct Error {
  Failure kind = Failure::other;
  std::string message;
};

template <class T = void, class E = Error>
using Result = std::expected<T, E>;

template <class... Args>
std::unexpected<Error> fail(Failure kind, fmt::format_string<Args...> message, Args&&... args) {
  return std::unexpected(Error{kind, fmt::format(message, std::forward<Args>(args)...)});
}

}  // namespace skidway

// Yields the value of a `Result`, or returns its error from the enclosing function. Not for coroutines.
#define SKIDWAY_TRY(...)                                            \
  ({                                                                \
    auto tried_ = (__VA_ARGS__);                                    \
    if (!tried_) return std::unexpected(std::move(tried_).error()); \
    *std::move(tried_);                                             \
  })
