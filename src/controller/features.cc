#include "controller/features.h"

#include <set>

#include "controller/leadership.h"
#include "metadata/features.h"

namespace skidway::controller {
namespace {

using metadata::FeatureLevels;
using metadata::Image;
using protocol::UpdateFeaturesRequest;
using Update = UpdateFeaturesRequest::FeatureUpdateKey;

enum UpgradeType : int8_t { upgrade = 1, safe_downgrade = 2, unsafe_downgrade = 3 };

constexpr int16_t controller_unregistration_version = 33;  // 4.4-IV2
// The levels of metadata.version that brought a record, or a version of one, that the level before cannot
// hold.
constexpr int16_t levels_with_new_records[] = {metadata::eligible_replicas_version,
                                               metadata::cordoned_directories_version, 32,
                                               controller_unregistration_version};

template <class... Args>
std::unexpected<Refusal> impossible(const Update& update, fmt::format_string<Args...> reason,
                                    Args&&... args) {
  return refuse(ErrorCode::invalid_update_version, "Cannot set {:.200} to {}: {}.", update.feature,
                update.max_version_level, fmt::format(reason, std::forward<Args>(args)...));
}

int16_t current_level(const Draft& draft, std::string_view feature) {
  return feature == metadata::kraft_version_feature ? draft.kraft_version
                                                    : draft.image().feature_level(feature);
}

Verdict<> check_support(const Update& update, std::string_view role, NodeId id,
                        const metadata::FeatureRanges& features) {
  const auto found = features.find(update.feature);
  const metadata::FeatureRange range = found == features.end() ? metadata::FeatureRange{} : found->second;
  if (range.contains(update.max_version_level)) return {};
  return impossible(update, "{} {} has only the levels {} to {}", role, id, range.min, range.max);
}

Verdict<> check_nodes(const Draft& draft, const raft::VoterSet& voters, const Update& update) {
  const Image& image = draft.image();
  const NodeId self = draft.settings.node_id;
  const metadata::FeatureRanges own = metadata::supported_features();
  const bool known = (own.contains(update.feature) && update.feature != metadata::skidway_feature) ||
                     std::ranges::count(absent_features, update.feature) > 0;
  if (!known) return impossible(update, "there is no such feature");
  SKIDWAY_TRY(check_support(update, "controller", self, own));
  for (const auto& [id, broker] : image.brokers)
    SKIDWAY_TRY(check_support(update, "broker", id, broker.features));
  for (const auto& [id, controller] : image.controllers) {
    if (id != self) SKIDWAY_TRY(check_support(update, "controller", id, controller.features));
  }
  for (const raft::Voter& voter : voters.voters) {
    if (voter.key.id != self && image.controllers.find(voter.key.id) == nullptr)
      return impossible(update, "controller {} has not registered, so its levels are unknown", voter.key.id);
  }
  return {};
}

Verdict<> check_direction(const Update& update, int16_t current) {
  const int8_t type = update.allow_downgrade ? int8_t{safe_downgrade} : update.upgrade_type;
  const int16_t wanted = update.max_version_level;
  if (type < upgrade || type > unsafe_downgrade)
    return impossible(update, "upgrade type {} is unknown", type);
  if (wanted > current && type != upgrade)
    return impossible(update, "a downgrade was asked for, and the level is {}", current);
  if (wanted >= current) return {};
  if (type == upgrade) return impossible(update, "the level is {}, so ask for a downgrade", current);
  if (update.feature == metadata::kraft_version_feature)
    return impossible(update, "a dynamic quorum never becomes static again");
  if (update.feature != metadata::metadata_version_feature) return {};
  // Kafka does not force this either, whatever the type.
  for (const int16_t level : levels_with_new_records) {
    if (wanted < level && level <= current)
      return impossible(update, "the metadata may hold what only level {} and later can express", level);
  }
  return {};
}

// Eligible replicas are safe only if every node has the same min.insync.replicas, and only those count that
// left an ISR while they were being tracked.
void prepare_for_eligible_replicas(Draft& draft) {
  const protocol::ConfigRecord minimum = metadata::founding_min_insync_replicas(draft.settings);
  const Image before = draft.image();
  if (!before.cluster_configs().contains(minimum.name)) draft.add(minimum);
  for (const auto& [resource, properties] : before.configs) {
    if (resource.type == metadata::ConfigResource::broker && !resource.name.empty() &&
        properties.contains(minimum.name))
      draft.add(protocol::ConfigRecord{resource.type, resource.name, minimum.name, std::nullopt});
  }
  for (const auto& [name, topic] : before.topics) {
    Leadership leadership(draft, topic);
    for (const auto& [index, partition] : topic.partitions) {
      if (partition.elr.empty() || partition.isr.empty()) continue;
      metadata::Partition wanted = partition;
      wanted.elr.clear();
      leadership.commit(index, std::move(wanted));
    }
  }
}

}  // namespace

Verdict<> check_update(const Draft& draft, const raft::VoterSet& voters,
                       const UpdateFeaturesRequest& request) {
  FeatureLevels proposed = draft.image().features;
  std::set<std::string_view> named;
  for (const Update& update : request.feature_updates) {
    if (!named.insert(update.feature).second)
      return refuse(ErrorCode::invalid_request, "Feature {:.200} is named twice.", update.feature);
    SKIDWAY_TRY(check_nodes(draft, voters, update));
    SKIDWAY_TRY(check_direction(update, current_level(draft, update.feature)));
    proposed[update.feature] = update.max_version_level;
  }
  const Update eligible{std::string(metadata::eligible_replicas_feature), 1};
  if (proposed[eligible.feature] > 0 &&
      proposed[std::string(metadata::metadata_version_feature)] < metadata::eligible_replicas_version) {
    return impossible(eligible, "it needs metadata.version {} (4.0-IV1) or later",
                      metadata::eligible_replicas_version);
  }
  return {};
}

bool asks_for_dynamic_quorum(const UpdateFeaturesRequest& request) {
  return std::ranges::any_of(request.feature_updates, [](const Update& update) {
    return update.feature == metadata::kraft_version_feature && update.max_version_level > 0;
  });
}

protocol::UpdateFeaturesResponse decide(Draft& draft, const UpdateFeaturesRequest& request) {
  protocol::UpdateFeaturesResponse response;
  report(response, {});
  for (const Update& update : request.feature_updates) {
    response.results.push_back({.feature = update.feature});
    report(response.results.back(), {});
  }
  if (request.validate_only) return response;

  // First, since Kafka reads the records of a feature by it.
  std::vector<Update> updates = request.feature_updates;
  std::ranges::stable_partition(
      updates, [](const Update& update) { return update.feature == metadata::metadata_version_feature; });
  for (const Update& update : updates) {
    const int16_t current = current_level(draft, update.feature);
    if (update.max_version_level == current || update.feature == metadata::kraft_version_feature) continue;
    if (update.feature == metadata::eligible_replicas_feature && current == 0)
      prepare_for_eligible_replicas(draft);
    draft.add(protocol::FeatureLevelRecord{update.feature, update.max_version_level});
    draft.note("changed {} from {} to {}", update.feature, current, update.max_version_level);
  }
  // The answer waits for a commit, which covers the quorum's own records too.
  if (draft.records().empty()) draft.add(protocol::NoOpRecord{});
  return response;
}

protocol::UnregisterControllerResponse decide(Draft& draft,
                                              const protocol::UnregisterControllerRequest& request) {
  const NodeId id = request.controller_id;
  Verdict<> verdict;
  if (id == draft.settings.node_id) {
    verdict = refuse(ErrorCode::invalid_request, "Controller {} is the active one.", id);
  } else if (draft.image().metadata_version() < controller_unregistration_version) {
    verdict = refuse(ErrorCode::unsupported_version, "That needs metadata.version {} (4.4-IV2) or later.",
                     controller_unregistration_version);
  } else if (draft.image().controllers.find(id) == nullptr) {
    verdict = refuse(ErrorCode::controller_id_not_registered, "Controller {} is not registered.", id);
  } else {
    draft.add(protocol::UnregisterControllerRecord{id});
    draft.note("unregistered controller {}", id);
  }
  protocol::UnregisterControllerResponse response;
  report(response, verdict);
  return response;
}

}  // namespace skidway::controller
