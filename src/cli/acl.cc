#include "cli/acl.h"

#include <absl/strings/match.h>

#include "cli/brokers.h"
#include "cli/confirm.h"
#include "cli/output.h"
#include "metadata/acls.h"
#include "protocol/messages/create_acls_request.h"
#include "protocol/messages/delete_acls_request.h"
#include "protocol/messages/describe_acls_request.h"

namespace skidway::cli {
namespace {

using metadata::Acl;
using metadata::AclFilter;
using metadata::Operation;
using metadata::Pattern;
using metadata::Permission;
using metadata::Resource;
using protocol::ErrorCode;
using runtime::Task;

template <class Choice>
Result<Choice> named(const std::string& name, std::string_view flag) {
  std::string known;
  for (int8_t number = 1; !name_of(Choice{number}).empty(); ++number) {
    if (absl::EqualsIgnoreCase(name, std::string(name_of(Choice{number})))) return Choice{number};
    if (number > 1) known += fmt::format("{}{}", known.empty() ? "" : ", ", name_of(Choice{number}));
  }
  return fail(Failure::invalid, "{} {} is not one of {}", flag, name, known);
}

Result<std::vector<AclFilter>> resources_of(const AclOptions& options) {
  const Pattern pattern = SKIDWAY_TRY(named<Pattern>(options.pattern_type, "--resource-pattern-type"));
  std::vector<AclFilter> resources;
  for (const auto& [resource, names] : {std::pair(Resource::topic, &options.topics),
                                        {Resource::group, &options.groups},
                                        {Resource::transactional_id, &options.transactional_ids}}) {
    for (const std::string& name : *names) resources.push_back({resource, pattern, name});
  }
  if (options.cluster)
    resources.push_back({Resource::cluster, Pattern::literal, std::string(metadata::cluster_resource)});
  return resources;
}

Result<std::set<Operation>> operations_for(Resource resource, const AclOptions& options) {
  using enum Operation;
  std::set<Operation> operations;
  if (options.producer && resource == Resource::topic) operations.insert({write, describe, create});
  if (options.producer && resource == Resource::transactional_id) operations.insert({write, describe});
  if (options.consumer && resource == Resource::topic) operations.insert({read, describe});
  if (options.consumer && resource == Resource::group) operations.insert(read);
  if (operations.empty() && (options.producer || options.consumer))
    return fail(Failure::invalid, "a {} needs nothing on a {}: name an --operation",
                options.producer ? "producer" : "consumer", name_of(resource));
  for (const std::string& name : options.operations) {
    const Operation operation = SKIDWAY_TRY(named<Operation>(name, "--operation"));
    if (operation != all && (operations_on(resource) & bit(operation)) == 0)
      return fail(Failure::invalid, "{} means nothing on a {}", name_of(operation), name_of(resource));
    operations.insert(operation);
  }
  return operations.empty() ? std::set{all} : operations;
}

// One for each combination of the flags. Without a principal, one for each resource.
Result<std::vector<AclFilter>> entries_of(const AclOptions& options) {
  const std::vector<AclFilter> resources = SKIDWAY_TRY(resources_of(options));
  if (resources.empty())
    return fail(Failure::invalid, "name a resource, with --topic, --group, --transactional-id or --cluster");
  if (options.allowed.empty() && options.denied.empty()) {
    if (options.operations.empty() && !options.producer && !options.consumer) return resources;
    return fail(Failure::invalid, "say whose, with --allow-principal or --deny-principal");
  }
  std::vector<AclFilter> entries;
  const auto add = [&](AclFilter entry, const std::vector<std::string>& principals,
                       const std::vector<std::string>& hosts) {
    for (const std::string& principal : principals) {
      entry.principal = principal;
      for (const std::string& host : hosts.empty() ? std::vector<std::string>{"*"} : hosts) {
        entry.host = host;
        entries.push_back(entry);
      }
    }
  };
  for (AclFilter entry : resources) {
    for (const Operation operation : SKIDWAY_TRY(operations_for(entry.resource, options))) {
      entry.operation = operation;
      entry.permission = Permission::allow;
      add(entry, options.allowed, options.allowed_hosts);
      entry.permission = Permission::deny;
      add(entry, options.denied, options.denied_hosts);
    }
  }
  return entries;
}

template <class Message>
Message as_message(const AclFilter& filter) {
  return {std::to_underlying(filter.resource),
          filter.name,
          std::to_underlying(filter.pattern),
          filter.principal,
          filter.host,
          std::to_underlying(filter.operation),
          std::to_underlying(filter.permission)};
}

Result<> show(const std::set<Acl>& acls, bool json) {
  Table table({"resource", "pattern", "name", "principal", "host", "operation", "permission"});
  for (const Acl& acl : acls)
    table.add({name_of(acl.resource), name_of(acl.pattern), acl.name, acl.principal, acl.host,
               name_of(acl.operation), name_of(acl.permission)});
  return print(json ? table.as_json().line() : acls.empty() ? "No ACL matches.\n" : table.as_text());
}

template <class Part>
Result<> outcome_of(const Part& part, std::string_view deed) {
  if (part.error_code == ErrorCode::none) return {};
  return fail(Failure::other, "cannot {}: {}", deed, explain(part.error_code, part.error_message));
}

Task<Result<std::set<Acl>>> find(Brokers& brokers, std::vector<AclFilter> filters) {
  std::set<Acl> found;
  for (const AclFilter& filter : filters) {
    const auto request = as_message<protocol::DescribeAclsRequest>(filter);
    const auto response = co_await brokers.any().call(request, request_timeout);
    if (!response) co_return std::unexpected(response.error());
    if (const Result<> listed = outcome_of(*response, "list ACLs"); !listed)
      co_return std::unexpected(listed.error());
    for (const auto& resource : response->resources) {
      for (const auto& acl : resource.acls)
        found.insert({Resource{resource.resource_type}, Pattern{resource.pattern_type},
                      resource.resource_name, acl.principal, acl.host, Operation{acl.operation},
                      Permission{acl.permission_type}});
    }
  }
  co_return found;
}

Task<Result<>> add(Brokers& brokers, std::vector<AclFilter> entries, bool json) {
  protocol::CreateAclsRequest request;
  std::set<Acl> added;
  for (const AclFilter& entry : entries) {
    request.creations.push_back({std::to_underlying(entry.resource), *entry.name,
                                 std::to_underlying(entry.pattern), *entry.principal, *entry.host,
                                 std::to_underlying(entry.operation), std::to_underlying(entry.permission)});
    added.insert(Acl::of(request.creations.back(), request.creations.back().resource_pattern_type));
  }
  const auto response = co_await brokers.any().call(request, request_timeout);
  if (!response) co_return std::unexpected(response.error());
  const bool some_were = std::ranges::count(response->results, ErrorCode::none,
                                            [](const auto& result) { return result.error_code; }) > 0;
  for (const auto& result : response->results) {
    if (Result<> created =
            outcome_of(result, some_were ? "add all of the ACLs, though some were" : "add the ACLs");
        !created)
      co_return created;
  }
  co_return show(added, json);
}

Task<Result<>> remove(Brokers& brokers, std::vector<AclFilter> filters, ToolOptions tool) {
  const Result<std::set<Acl>> doomed = co_await find(brokers, filters);
  if (!doomed) co_return std::unexpected(doomed.error());
  if (doomed->empty()) co_return show({}, tool.json);
  const std::string action =
      fmt::format("remove {}{}", doomed->begin()->to_string(),
                  doomed->size() > 1 ? fmt::format(", and {} more", doomed->size() - 1) : "");
  if (Result<> agreed = co_await confirm(brokers.loop(), action, tool.yes); !agreed) co_return agreed;

  protocol::DeleteAclsRequest request;
  for (const AclFilter& filter : filters)
    request.filters.push_back(as_message<protocol::DeleteAclsRequest::DeleteAclsFilter>(filter));
  const auto response = co_await brokers.any().call(request, request_timeout);
  if (!response) co_return std::unexpected(response.error());
  std::set<Acl> removed;
  for (const auto& result : response->filter_results) {
    if (Result<> deleted = outcome_of(result, "remove the ACLs"); !deleted) co_return deleted;
    for (const auto& acl : result.matching_acls) removed.insert(Acl::of(acl, acl.pattern_type));
  }
  co_return show(removed, tool.json);
}

}  // namespace

Result<> list_acls(const ToolOptions& tool, const AclOptions& options) {
  std::vector<AclFilter> filters = SKIDWAY_TRY(resources_of(options));
  if (filters.empty()) filters.emplace_back();
  for (AclFilter& filter : filters) filter.principal = options.principal;
  return show(SKIDWAY_TRY(with_brokers(tool, [&](Brokers& brokers) { return find(brokers, filters); })),
              tool.json);
}

Result<> add_acls(const ToolOptions& tool, const AclOptions& options) {
  const std::vector<AclFilter> entries = SKIDWAY_TRY(entries_of(options));
  if (!entries.front().principal)
    return fail(Failure::invalid, "say whose, with --allow-principal or --deny-principal");
  return with_brokers(tool, [&](Brokers& brokers) { return add(brokers, entries, tool.json); });
}

Result<> remove_acls(const ToolOptions& tool, const AclOptions& options) {
  const std::vector<AclFilter> filters = SKIDWAY_TRY(entries_of(options));
  return with_brokers(tool, [&](Brokers& brokers) { return remove(brokers, filters, tool); });
}

}  // namespace skidway::cli
