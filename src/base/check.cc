#include "base/check.h"

#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>

namespace skidway {

void check_failed(const char* file, int line, const char* condition, const char* invariant) {
  fmt::print(stderr, "skidway stops because an invariant is broken: {} ({} at {}:{}). Please report this.\n",
             invariant, condition, file, line);
  std::abort();
}

}  // namespace skidway
