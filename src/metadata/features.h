// The feature levels that this build has, and what depends on the cluster's metadata.version.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.h"
#include "metadata/image.h"

namespace skidway::metadata {

constexpr std::string_view metadata_version_feature = "metadata.version";
constexpr std::string_view kraft_version_feature = "kraft.version";
constexpr std::string_view eligible_replicas_feature = "eligible.leader.replicas.version";
constexpr std::string_view group_version_feature = "group.version";
constexpr std::string_view transaction_version_feature = "transaction.version";
// Private, and never finalized. Every skidway node registers the first, and a controller that is also a
// broker registers the second.
constexpr std::string_view skidway_feature = "skidway.version";
constexpr std::string_view combined_role_feature = "skidway.combined";

// Levels of metadata.version.
constexpr int16_t oldest_metadata_version = 21;            // 3.9-IV0
constexpr int16_t consumer_protocol_default_version = 22;  // 4.0-IV0
constexpr int16_t eligible_replicas_version = 23;          // 4.0-IV1
constexpr int16_t transactions_default_version = 24;       // 4.0-IV2
constexpr int16_t eligible_replicas_default_version = 26;  // 4.1-IV0
constexpr int16_t replica_high_watermark_version = 27;     // 4.1-IV1
constexpr int16_t cordoned_directories_version = 30;       // 4.3-IV0
constexpr int16_t acl_ranges_version = 32;                 // 4.4-IV1
constexpr int16_t newest_metadata_version = 33;            // 4.4-IV2

// Levels of transaction.version.
constexpr int16_t tagged_transaction_records_version = 1;
constexpr int16_t epoch_per_transaction_version = 2;

// What a node registers and shows in ApiVersions. Of any other feature it has only level 0.
FeatureRanges supported_features();

// Fails, with a message that names them, if `levels` has features outside `supported`.
Result<> check_features(const FeatureLevels& levels, const FeatureRanges& supported);

// The version of Fetch that followers may use.
constexpr int16_t replica_fetch_version(int16_t metadata_version) {
  return metadata_version >= replica_high_watermark_version ? 18 : 17;
}

}  // namespace skidway::metadata
