// Checks that stay on in production. A broken invariant stops the node with a message, because going on
// could lose data. Nothing that a client sends may reach one: expected failures are `Result`s.
#pragma once

namespace skidway {

[[noreturn]] void check_failed(const char* file, int line, const char* condition, const char* invariant);

}  // namespace skidway

#define SKIDWAY_CHECK(condition, invariant)               \
  (__builtin_expect(static_cast<bool>(condition), 1) != 0 \
       ? static_cast<void>(0)                             \
       : ::skidway::check_failed(__FILE__, __LINE__, #condition, invariant))
