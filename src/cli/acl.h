// `skidway acl`. Its flags are those of kafka-acls.sh.
#pragma once

#include "cli/commands.h"

namespace skidway::cli {

struct AclOptions {
  std::vector<std::string> topics, groups, transactional_ids;
  bool cluster = false;
  std::string pattern_type = "literal";
  std::vector<std::string> allowed, denied, allowed_hosts, denied_hosts;
  std::vector<std::string> operations;
  bool producer = false;
  bool consumer = false;
  // For a list.
  std::optional<std::string> principal;
};

Result<> list_acls(const ToolOptions& tool, const AclOptions& options);
Result<> add_acls(const ToolOptions& tool, const AclOptions& options);
// Without a principal, all ACLs of the resources.
Result<> remove_acls(const ToolOptions& tool, const AclOptions& options);

}  // namespace skidway::cli
