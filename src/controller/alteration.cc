#include "controller/alteration.h"

#include <map>
#include <set>

#include "config/security.h"

namespace skidway::controller {
namespace {

using config::Operation;
using metadata::ConfigResource;

Alteration alteration_of(const protocol::AlterConfigsRequest::AlterConfigsResource& resource) {
  Alteration alteration{.resource = {resource.resource_type, resource.resource_name}, .replaces = true};
  for (const auto& [key, value] : resource.configs)
    alteration.changes.push_back({key, std::to_underlying(Operation::set), value});
  return alteration;
}

Alteration alteration_of(const protocol::IncrementalAlterConfigsRequest::AlterConfigsResource& resource) {
  return {{resource.resource_type, resource.resource_name}, resource.configs};
}

Verdict<Alteration> if_well_formed(Alteration alteration) {
  constexpr ErrorCode invalid = ErrorCode::invalid_request;
  const int8_t type = alteration.resource.type;
  if (type == ConfigResource::broker_logger) {
    if (alteration.replaces) return refuse(invalid, "Log levels are changed with IncrementalAlterConfigs.");
  } else if (type == ConfigResource::group) {
    if (alteration.resource.name.empty())
      return refuse(invalid, "Name a group. The defaults of groups are settings of brokers.");
  } else if (type != ConfigResource::topic && type != ConfigResource::broker) {
    return std::unexpected(no_settings_for(type));
  }
  std::set<std::string_view> keys;
  for (const auto& [key, number, value] : alteration.changes) {
    const Operation operation{number};
    if (!keys.insert(key).second) return refuse(invalid, "The request names {:.200} more than once.", key);
    if (operation < Operation::set || operation > Operation::subtract) {
      return refuse(invalid, "There is no operation {}, which is asked of {:.200}.", int{number}, key);
    }
    if (!value && operation != Operation::remove) return refuse(invalid, "{:.200} is given no value.", key);
  }
  return alteration;
}

template <class Request>
std::vector<Verdict<Alteration>> read(const Request& request) {
  std::map<std::pair<int8_t, std::string_view>, size_t> mentions;
  size_t changes = 0;
  for (const auto& resource : request.resources) {
    ++mentions[{resource.resource_type, resource.resource_name}];
    changes += resource.configs.size();
  }
  std::vector<Verdict<Alteration>> alterations;
  for (const auto& resource : request.resources) {
    if (std::max(changes, request.resources.size()) > most_changes_per_request) {
      alterations.emplace_back(refuse(ErrorCode::policy_violation,
                                      "A request may make {} changes at the most.",
                                      most_changes_per_request));
    } else if (mentions[{resource.resource_type, resource.resource_name}] > 1) {
      alterations.emplace_back(
          refuse(ErrorCode::invalid_request, "The request names the resource more than once."));
    } else {
      alterations.push_back(if_well_formed(alteration_of(resource)));
    }
  }
  return alterations;
}

}  // namespace

std::vector<Verdict<Alteration>> alterations_of(const protocol::AlterConfigsRequest& request) {
  return read(request);
}

std::vector<Verdict<Alteration>> alterations_of(const protocol::IncrementalAlterConfigsRequest& request) {
  return read(request);
}

config::Scope scope_of(const ConfigResource& resource) {
  if (resource.type == ConfigResource::group) return config::Scope::group;
  return resource.type == ConfigResource::topic ? config::Scope::topic : config::Scope::broker;
}

Verdict<config::Edits> edits_of(const metadata::Image& image, const Alteration& alteration) {
  const config::Properties& current = image.configs_of(alteration.resource);
  config::Edits edits;
  if (alteration.replaces) {
    for (const auto& [key, value] : current) edits[key] = std::nullopt;
  }
  for (const auto& [key, number, value] : alteration.changes) {
    const Operation operation{number};
    if (operation == Operation::set || operation == Operation::remove) {
      edits[key] = operation == Operation::set ? value : std::nullopt;
      continue;
    }
    Result<std::string> list =
        config::edited_list(scope_of(alteration.resource), current, key, operation, *value);
    if (!list) return refuse(ErrorCode::invalid_config, "{}", list.error().message);
    if (list->size() > protocol::longest_string) {
      return refuse(ErrorCode::invalid_config,
                    "{:.200} would grow beyond the {} bytes that a value may have.", key,
                    protocol::longest_string);
    }
    edits[key] = std::move(*list);
  }
  return edits;
}

Verdict<> validate(const metadata::Image& image, const ConfigResource& resource, const config::Edits& edits) {
  for (const auto& [key, text] : edits) {
    if (text && resource == ConfigResource{ConfigResource::broker} && config::is_store_key(key))
      return refuse(ErrorCode::invalid_request, "{:.200} is set for one broker, not as a default.", key);
  }
  const Result<> valid = config::validate_edits(scope_of(resource), image.configs_of(resource), edits);
  if (valid) return {};
  // Clients know Kafka's codes, which differ for brokers.
  return refuse(
      resource.type == ConfigResource::broker ? ErrorCode::invalid_request : ErrorCode::invalid_config, "{}",
      valid.error().message);
}

Refusal no_settings_for(int8_t resource_type) {
  if (resource_type == ConfigResource::client_metrics)
    return {ErrorCode::invalid_request, "skidway does not collect clients' metrics."};
  return {ErrorCode::invalid_request, fmt::format("There is no resource type {}.", int{resource_type})};
}

}  // namespace skidway::controller
