#include "cli/acl.h"
#include "cli/flags.h"

namespace skidway::cli {

void add_acl_commands(Commands& commands, CLI::App& app) {
  CLI::App& acl = *app.add_subcommand("acl", "List, add and remove ACLs");
  acl.require_subcommand(1);
  auto& options = commands.options<AclOptions>();
  CLI::App& list =
      commands.add_tool(acl, "list", "List the ACLs, of all resources if none is named", list_acls, options);
  CLI::App& add = commands.add_tool(acl, "add", "Allow or deny something", add_acls, options);
  CLI::App& remove = commands.add_tool(acl, "remove", "Remove ACLs; without a principal, all of a resource",
                                       remove_acls, options);
  const auto repeated = [](CLI::App* tool, const char* name, std::vector<std::string>& values,
                           const char* purpose) {
    return tool->add_option(name, values, purpose)->allow_extra_args(false)->check(not_empty());
  };
  for (CLI::App* tool : {&list, &add, &remove}) {
    repeated(tool, "--topic", options.topics, "A topic, or * for all; may be repeated");
    repeated(tool, "--group", options.groups, "The same for a group");
    repeated(tool, "--transactional-id", options.transactional_ids, "The same for a transactional id");
    tool->add_flag("--cluster", options.cluster, "The cluster itself");
    std::vector<std::string> patterns = {"literal", "prefixed"};
    if (tool != &add) patterns.insert(patterns.end(), {"any", "match"});
    tool->add_option("--resource-pattern-type", options.pattern_type,
                     "How names are meant; match finds all that apply to one")
        ->transform(CLI::IsMember(patterns, CLI::ignore_case))
        ->capture_default_str();
  }
  for (CLI::App* tool : {&add, &remove}) {
    CLI::Option* allowed =
        repeated(tool, "--allow-principal", options.allowed, "As User:alice; may be repeated");
    CLI::Option* denied =
        repeated(tool, "--deny-principal", options.denied, "The same; a denial beats everything");
    repeated(tool, "--allow-host", options.allowed_hosts, "An address or a range. Default: *")
        ->needs(allowed);
    repeated(tool, "--deny-host", options.denied_hosts, "The same")->needs(denied);
    CLI::Option* operation =
        repeated(tool, "--operation", options.operations, "As Read or DescribeConfigs. Default: All");
    tool->add_flag("--producer", options.producer, "What a producer needs on --topic and --transactional-id")
        ->excludes(operation);
    tool->add_flag("--consumer", options.consumer, "What a consumer needs on --topic and --group")
        ->excludes(operation);
  }
  list.add_option("--principal", options.principal, "Only those of this principal");
  commands.add_yes(remove);
}

}  // namespace skidway::cli
