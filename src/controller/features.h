// Decisions about feature levels, and about the registered controllers whose support they need.
#pragma once

#include "controller/draft.h"
#include "protocol/messages/unregister_controller_request.h"
#include "protocol/messages/update_features_request.h"
#include "raft/voters.h"

namespace skidway::controller {

// Kafka's features of which skidway has only level 0.
constexpr std::string_view absent_features[] = {"share.version", "streams.version"};

// Whether all of the request can be done. kraft.version is the quorum's to raise, between this and `decide`.
Verdict<> check_update(const Draft& draft, const raft::VoterSet& voters,
                       const protocol::UpdateFeaturesRequest& request);
bool asks_for_dynamic_quorum(const protocol::UpdateFeaturesRequest& request);
// For a request that has been checked.
protocol::UpdateFeaturesResponse decide(Draft& draft, const protocol::UpdateFeaturesRequest& request);

protocol::UnregisterControllerResponse decide(Draft& draft,
                                              const protocol::UnregisterControllerRequest& request);

}  // namespace skidway::controller
