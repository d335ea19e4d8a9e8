// Who may see and change settings, ACLs and credentials. The audit log names keys, and never values.

#include "broker/access/amending.h"
#include "controller/acls.h"
#include "controller/users.h"
#include "protocol/messages/alter_configs_request.h"
#include "protocol/messages/alter_user_scram_credentials_request.h"
#include "protocol/messages/create_acls_request.h"
#include "protocol/messages/delete_acls_request.h"
#include "protocol/messages/describe_configs_request.h"
#include "protocol/messages/describe_user_scram_credentials_request.h"
#include "protocol/messages/incremental_alter_configs_request.h"

namespace skidway::broker {

using namespace protocol;

namespace {

Resource guard_of(int8_t config_type) {
  return config_type == metadata::ConfigResource::topic   ? Resource::topic
         : config_type == metadata::ConfigResource::group ? Resource::group
                                                          : Resource::cluster;
}

template <class Request, class Answer>
void sift_resources(const Access& access, Exchange<Request>& exchange, Operation operation,
                    std::vector<Answer> Request::Response::* answers) {
  sift(exchange, exchange.request.resources, answers, [&](const auto& asked) -> std::optional<Answer> {
    const Resource guard = guard_of(asked.resource_type);
    if (access.demand(operation, guard,
                      guard == Resource::cluster ? metadata::cluster_resource : asked.resource_name))
      return std::nullopt;
    return Answer{denial_for(guard), denial_message, asked.resource_type, asked.resource_name};
  });
}

template <class Request>
bool permit_alteration(const Access& access, Exchange<Request>& exchange) {
  sift_resources(access, exchange, Operation::alter_configs, &Request::Response::responses);
  return audit(access, exchange, exchange.request.resources, [](const auto& resource) {
    std::string text =
        fmt::format("{} '{}':", name_of(guard_of(resource.resource_type)), resource.resource_name);
    for (const auto& setting : resource.configs | std::views::take(50)) text += ' ' + setting.name;
    return text;
  });
}

template <class Request>
bool require_altering(const Access& access, Exchange<Request>& exchange) {
  if (access.demand(Operation::alter, Resource::cluster)) return true;
  exchange.reply(
      controller::refusal(exchange.request, {ErrorCode::cluster_authorization_failed, denial_message}));
  return false;
}

}  // namespace

template <>
bool permit(const Access& access, Exchange<DescribeConfigsRequest>& exchange) {
  sift_resources(access, exchange, Operation::describe_configs, &DescribeConfigsResponse::results);
  return true;
}

template <>
bool permit(const Access& access, Exchange<AlterConfigsRequest>& exchange) {
  return permit_alteration(access, exchange);
}

template <>
bool permit(const Access& access, Exchange<IncrementalAlterConfigsRequest>& exchange) {
  return permit_alteration(access, exchange);
}

template <>
bool permit(const Access& access, Exchange<CreateAclsRequest>& exchange) {
  return require_altering(access, exchange) &&
         audit(access, exchange, exchange.request.creations, [](const auto& creation) {
           return metadata::Acl::of(creation, creation.resource_pattern_type).to_string();
         });
}

template <>
bool permit(const Access& access, Exchange<DeleteAclsRequest>& exchange) {
  if (!require_altering(access, exchange)) return false;
  amend(exchange, [log = access.audit(), sender = access.sender()](const DeleteAclsResponse& response) {
    for (const auto& result : response.filter_results) {
      for (const auto& acl : result.matching_acls)
        log.info("DeleteAcls by {}: {}", sender, metadata::Acl::of(acl, acl.pattern_type).to_string());
    }
  });
  return true;
}

template <>
bool permit(const Access& access, Exchange<DescribeUserScramCredentialsRequest>& exchange) {
  if (access.demand(Operation::describe, Resource::cluster)) return true;
  auto refusal = with_error(DescribeUserScramCredentialsResponse(), ErrorCode::cluster_authorization_failed);
  for (size_t i = 0; exchange.request.users && i < exchange.request.users->size(); ++i)
    refusal.results.push_back({(*exchange.request.users)[i].name, refusal.error_code, denial_message});
  exchange.reply(refusal);
  return false;
}

template <>
bool permit(const Access& access, Exchange<AlterUserScramCredentialsRequest>& exchange) {
  std::vector<std::string> changes;
  for (const auto& deletion : exchange.request.deletions)
    changes.push_back(fmt::format("delete '{}'", deletion.name));
  for (const auto& upsertion : exchange.request.upsertions)
    changes.push_back(fmt::format("set '{}'", upsertion.name));
  return require_altering(access, exchange) && audit(access, exchange, changes, std::identity());
}

}  // namespace skidway::broker
