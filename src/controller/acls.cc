#include "controller/acls.h"

#include "metadata/features.h"

namespace skidway::controller {
namespace {

using metadata::Acl;
using metadata::Pattern;
using metadata::Resource;

constexpr size_t most_changes = 10'000;
// Each of these looks at every ACL.
constexpr size_t most_wide_filters = 100;

Refusal too_many() {
  return {ErrorCode::invalid_request, fmt::format("One request may create or delete {} ACLs, and have {} "
                                                  "filters that name no single resource. Split it.",
                                                  most_changes, most_wide_filters)};
}

Verdict<> check(const metadata::Image& image, const Acl& acl) {
  constexpr ErrorCode invalid = ErrorCode::invalid_request;
  const auto is_definite = [](auto value) {
    return !name_of(value).empty() && value != decltype(value)::any;
  };
  if (!is_definite(acl.resource) || !is_definite(acl.operation) || !is_definite(acl.permission) ||
      !is_definite(acl.pattern) || acl.pattern == Pattern::match)
    return refuse(
        invalid,
        "An ACL needs one type of resource, one operation, allow or deny, and a literal or prefixed name.");
  if (acl.name.empty()) return refuse(invalid, "An ACL needs a resource's name. Use * for all.");
  if (acl.resource == Resource::cluster && acl.name != metadata::cluster_resource)
    return refuse(invalid, "The cluster's name in an ACL is {}.", metadata::cluster_resource);
  if (!acl.principal.contains(':'))
    return refuse(invalid, "'{0:.200}' is not a principal. Write User:{0:.200}.", acl.principal);
  if (acl.host.empty()) return refuse(invalid, "An ACL needs a host. Use * for all.");
  if (!acl.host.contains('/')) return {};
  if (image.metadata_version() < metadata::acl_ranges_version)
    return refuse(ErrorCode::unsupported_version,
                  "A range of addresses in an ACL needs metadata.version 4.4.");
  if (!metadata::is_address_range(acl.host))
    return refuse(invalid, "'{:.200}' is not a range of addresses, such as 10.0.0.0/8.", acl.host);
  return {};
}

// That nothing was to be done is known only once a commit shows that no later controller has changed it.
void confirm(Draft& draft) {
  if (draft.records().empty()) draft.add(protocol::NoOpRecord{});
}

}  // namespace

Refusal no_authorizer() {
  return {ErrorCode::security_disabled, "This node has no authorizer. Set authorizer.class.name."};
}

Refusal bad_acl_filter() {
  return {ErrorCode::invalid_request,
          "The filter has an unknown type of resource, pattern, operation or permission."};
}

protocol::CreateAclsResponse decide(Draft& draft, const protocol::CreateAclsRequest& request) {
  if (!metadata::AccessPolicy::of(draft.settings.given).enforced) return refusal(request, no_authorizer());
  if (request.creations.size() > most_changes) return refusal(request, too_many());
  protocol::CreateAclsResponse response;
  for (const auto& creation : request.creations) {
    const Acl acl = Acl::of(creation, creation.resource_pattern_type);
    const Verdict<> checked = check(draft.image(), acl);
    report(response.results.emplace_back(), checked);
    if (checked && !draft.image().acls.contains(acl))
      draft.add(metadata::record_of(draft.random.uuid(), acl));
  }
  confirm(draft);
  return response;
}

protocol::DeleteAclsResponse decide(Draft& draft, const protocol::DeleteAclsRequest& request) {
  if (!metadata::AccessPolicy::of(draft.settings.given).enforced) return refusal(request, no_authorizer());
  protocol::DeleteAclsResponse response;
  std::set<Uuid> doomed;
  size_t matches = 0;
  size_t wide = 0;
  for (const auto& asked : request.filters) {
    const auto filter = metadata::AclFilter::of(asked);
    auto& result = response.filter_results.emplace_back();
    report(result, filter.is_valid() ? Verdict<>() : std::unexpected(bad_acl_filter()));
    if (!filter.is_valid()) continue;
    if (!filter.names_one_resource() && ++wide > most_wide_filters) return refusal(request, too_many());
    for (const auto& [acl, id] : draft.image().acls.matching(filter)) {
      if (++matches > most_changes) return refusal(request, too_many());
      doomed.insert(id);
      result.matching_acls.push_back({ErrorCode::none, std::nullopt, std::to_underlying(acl.resource),
                                      acl.name, std::to_underlying(acl.pattern), acl.principal, acl.host,
                                      std::to_underlying(acl.operation), std::to_underlying(acl.permission)});
    }
  }
  for (const Uuid id : doomed) draft.add(protocol::RemoveAccessControlEntryRecord{id});
  confirm(draft);
  return response;
}

protocol::CreateAclsResponse refusal(const protocol::CreateAclsRequest& request, const Refusal& reason) {
  protocol::CreateAclsResponse response;
  response.results.resize(request.creations.size(), {reason.code, reason.message});
  return response;
}

protocol::DeleteAclsResponse refusal(const protocol::DeleteAclsRequest& request, const Refusal& reason) {
  protocol::DeleteAclsResponse response;
  response.filter_results.resize(request.filters.size(), {reason.code, reason.message});
  return response;
}

}  // namespace skidway::controller
