#include "cli/confirm.h"

#include <absl/strings/ascii.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>

namespace skidway::cli {

Result<> confirm(const std::string& action, bool yes) {
  if (yes) return {};
  if (::isatty(STDIN_FILENO) == 0)
    return fail(Failure::invalid, "there is no terminal to ask on: add --yes to {}", action);
  fmt::print(stderr, "Really {}? [y/N] ", escape_control_characters(action));
  std::string line;
  std::getline(std::cin, line);
  const std::string answer = absl::AsciiStrToLower(std::string(absl::StripAsciiWhitespace(line)));
  if (answer == "y" || answer == "yes") return {};
  return fail(Failure::other, "not confirmed, so nothing was changed");
}

runtime::Task<Result<>> confirm(runtime::Loop& loop, std::string action, bool yes) {
  return runtime::in_pool(loop, [action = std::move(action), yes] { return confirm(action, yes); });
}

Result<> confirm_on_terminal(const std::string& action, bool yes) {
  return confirm(action, yes || ::isatty(STDIN_FILENO) == 0);
}

}  // namespace skidway::cli
