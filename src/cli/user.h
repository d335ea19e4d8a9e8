// `skidway user`: the users who log in by SCRAM. A password is salted here, and is not sent as it is.
#pragma once

#include "cli/commands.h"

namespace skidway::cli {

struct UserOptions {
  std::string name;
  std::vector<std::string> mechanisms;  // Empty for both.
  int32_t iterations = 4096;
  bool if_exists = false;
};

Result<> list_users(const ToolOptions& tool, const UserOptions& options);
// Asks for the password on a terminal, and otherwise takes the first line of standard input.
Result<> set_user(const ToolOptions& tool, const UserOptions& options);
Result<> delete_user(const ToolOptions& tool, const UserOptions& options);

}  // namespace skidway::cli
