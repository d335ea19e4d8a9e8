#include "metadata/features.h"

#include "raft/voters.h"

namespace skidway::metadata {

FeatureRanges supported_features() {
  return {{std::string(metadata_version_feature), {oldest_metadata_version, newest_metadata_version}},
          {std::string(kraft_version_feature), {0, raft::newest_kraft_version}},
          {std::string(eligible_replicas_feature), {0, 1}},
          {std::string(group_version_feature), {0, 1}},
          {std::string(transaction_version_feature), {0, epoch_per_transaction_version}},
          {std::string(skidway_feature), {0, 1}}};
}

Result<> check_features(const FeatureLevels& levels, const FeatureRanges& supported) {
  std::string lacking;
  for (const auto& [name, level] : levels) {
    const auto found = supported.find(name);
    const FeatureRange range = found == supported.end() ? FeatureRange{} : found->second;
    if (range.contains(level)) continue;
    const std::string has = range.min == range.max ? fmt::format("only {}", range.min)
                                                   : fmt::format("{} to {}", range.min, range.max);
    lacking += fmt::format("{}{}={} (the node has {})", lacking.empty() ? "" : ", ", name, level, has);
  }
  if (lacking.empty()) return {};
  return fail(Failure::unsupported, "the cluster has finalized {}", lacking);
}

}  // namespace skidway::metadata
