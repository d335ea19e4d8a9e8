// What AlterConfigs or IncrementalAlterConfigs asks of one resource, in one shape for both, and the checks
// that the broker which is asked and the controller both make.
#pragma once

#include <string>
#include <vector>

#include "config/changes.h"
#include "controller/draft.h"
#include "protocol/messages/alter_configs_request.h"
#include "protocol/messages/incremental_alter_configs_request.h"

namespace skidway::controller {

// As in Kafka.
constexpr size_t most_changes_per_request = 10000;

struct Alteration {
  using Change = protocol::IncrementalAlterConfigsRequest::AlterableConfig;

  metadata::ConfigResource resource;
  std::vector<Change> changes;
  bool replaces = false;  // What is not named is removed.
};

// One for each resource of the request, in its order. One that is malformed, or of a kind that has no
// settings here, is refused.
std::vector<Verdict<Alteration>> alterations_of(const protocol::AlterConfigsRequest& request);
std::vector<Verdict<Alteration>> alterations_of(const protocol::IncrementalAlterConfigsRequest& request);

config::Scope scope_of(const metadata::ConfigResource& resource);

// For a topic or a broker. `validate` then says whether skidway takes the new values.
Verdict<config::Edits> edits_of(const metadata::Image& image, const Alteration& alteration);
Verdict<> validate(const metadata::Image& image, const metadata::ConfigResource& resource,
                   const config::Edits& edits);

// The same error, or none, for every resource of a request.
template <class Request>
typename Request::Response answer_all(const Request& request, const Verdict<>& verdict) {
  typename Request::Response response;
  for (const auto& resource : request.resources) {
    response.responses.push_back(
        {.resource_type = resource.resource_type, .resource_name = resource.resource_name});
    report(response.responses.back(), verdict);
  }
  return response;
}

// Why a resource of this type cannot be described or altered.
Refusal no_settings_for(int8_t resource_type);

}  // namespace skidway::controller
