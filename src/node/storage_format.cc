// What a new cluster starts with, and formatting by hand.
#include <absl/strings/numbers.h>

#include <algorithm>

#include "controller/features.h"
#include "metadata/features.h"
#include "metadata/records.h"
#include "node/storage.h"
#include "security/scram.h"

namespace skidway::node {
namespace {

// One for each level of metadata.version.
constexpr std::string_view releases[] = {"3.9-IV0", "4.0-IV0", "4.0-IV1", "4.0-IV2", "4.0-IV3",
                                         "4.1-IV0", "4.1-IV1", "4.2-IV0", "4.2-IV1", "4.3-IV0",
                                         "4.4-IV0", "4.4-IV1", "4.4-IV2"};
static_assert(std::size(releases) ==
              metadata::newest_metadata_version - metadata::oldest_metadata_version + 1);

// "4.1" and "4.1.2" mean the last level of that release.
Result<int16_t> metadata_version_of(const std::string& release) {
  if (release.empty()) return metadata::newest_metadata_version;
  const std::string prefix = release.substr(0, release.find('.', release.find('.') + 1)) + "-";
  for (int16_t level = metadata::newest_metadata_version; level >= metadata::oldest_metadata_version;
       --level) {
    const std::string_view name = releases[level - metadata::oldest_metadata_version];
    if (name == release || name.starts_with(prefix)) return level;
  }
  return fail(Failure::invalid, "--release-version {} is unknown: use one from {} to {}", release,
              releases[0], std::end(releases)[-1]);
}

Result<metadata::FeatureLevels> feature_levels(const FormatOptions& options) {
  metadata::FeatureLevels levels;
  const metadata::FeatureRanges supported = metadata::supported_features();
  for (const std::string& feature : options.features) {
    const size_t equals = feature.find('=');
    const std::string name = feature.substr(0, equals);
    int32_t level = 0;
    if (equals == std::string::npos || !absl::SimpleAtoi(feature.substr(equals + 1), &level)) {
      return fail(Failure::invalid, "--feature {} has no level: write name=level", feature);
    }
    metadata::FeatureRange range;
    if (name == metadata::metadata_version_feature || name == metadata::kraft_version_feature ||
        name == metadata::eligible_replicas_feature || name == metadata::group_version_feature ||
        name == metadata::transaction_version_feature) {
      range = supported.at(name);
    } else if (std::ranges::count(controller::absent_features, name) == 0) {
      return fail(Failure::invalid, "--feature {}: there is no such feature: check its spelling", feature);
    }
    if (level < range.min || level > range.max) {
      return fail(Failure::unsupported, "--feature {}: skidway has levels {} to {}: use one of them", feature,
                  range.min, range.max);
    }
    levels[name] = static_cast<int16_t>(level);
  }
  const bool from_release = levels
                                .emplace(metadata::metadata_version_feature,
                                         SKIDWAY_TRY(metadata_version_of(options.release_version)))
                                .second;
  if (!from_release && !options.release_version.empty()) {
    return fail(Failure::invalid, "--release-version and --feature both give metadata.version: remove one");
  }
  const int16_t version = levels.find(metadata::metadata_version_feature)->second;
  levels.emplace(metadata::group_version_feature,
                 version >= metadata::consumer_protocol_default_version ? 1 : 0);
  levels.emplace(metadata::transaction_version_feature, version >= metadata::transactions_default_version
                                                            ? metadata::epoch_per_transaction_version
                                                            : 0);
  const auto eligible = levels
                            .emplace(metadata::eligible_replicas_feature,
                                     version >= metadata::eligible_replicas_default_version ? 1 : 0)
                            .first;
  if (eligible->second > 0 && version < metadata::eligible_replicas_version) {
    return fail(Failure::invalid, "--feature {}=1 needs release 4.0 or later: leave it out", eligible->first);
  }
  return levels;
}

Result<> check_quorum_flags(const config::Settings& settings, const FormatOptions& options) {
  const bool names_voters = options.standalone || !options.initial_controllers.empty();
  const int flags = int{options.standalone} + int{!options.initial_controllers.empty()} +
                    int{options.no_initial_controllers};
  const bool is_static = !settings.controller_quorum_voters.empty();
  if (flags > 1 || (flags == 0 && settings.is_controller && !is_static && !settings.alone)) {
    return fail(Failure::invalid,
                "without controller.quorum.voters, a controller needs exactly one of --standalone, "
                "--initial-controllers and --no-initial-controllers");
  }
  if (names_voters && is_static) {
    return fail(Failure::invalid,
                "controller.quorum.voters already names the voters: remove it, or leave out --standalone and "
                "--initial-controllers");
  }
  if (options.standalone && !settings.is_controller) {
    return fail(Failure::invalid,
                "--standalone is for a controller: leave it out, or add that to process.roles");
  }
  const metadata::FeatureLevels levels = SKIDWAY_TRY(feature_levels(options));
  const auto asked = levels.find(metadata::kraft_version_feature);
  if (asked != levels.end() && asked->second != (is_static ? 0 : 1)) {
    return fail(Failure::invalid,
                "--feature kraft.version={}: the level is 0 with controller.quorum.voters and 1 without: "
                "leave it out",
                asked->second);
  }
  return {};
}

Result<Genesis> genesis_of(runtime::Random& random, const config::Settings& settings,
                           const FormatOptions& options) {
  SKIDWAY_TRY(check_quorum_flags(settings, options));
  Genesis genesis{options.cluster_id};
  if (!options.initial_controllers.empty()) {
    raft::VoterSet voters = SKIDWAY_TRY(parse_voters(options.initial_controllers, settings));
    const raft::Voter* own = voters.find(settings.node_id);
    if ((own != nullptr) != settings.is_controller) {
      return fail(
          Failure::invalid,
          "--initial-controllers must list node {} if and only if it is a controller: correct it, or use "
          "--no-initial-controllers",
          settings.node_id);
    }
    if (own != nullptr) genesis.directory_id = own->key.directory;
    genesis.voters = std::move(voters);
  } else if (options.standalone || (settings.alone && !options.no_initial_controllers)) {
    genesis.directory_id = random.uuid();
    genesis.voters = sole_voter(settings, genesis.directory_id);
  }
  const auto plain = [](char letter) { return letter > ' ' && letter <= '~' && letter != '\\'; };
  const bool may_choose_id = options.standalone || settings.alone;
  if ((genesis.cluster_id.empty() && !may_choose_id) || !std::ranges::all_of(genesis.cluster_id, plain)) {
    return fail(Failure::invalid, "--cluster-id '{}' will not do: give every node the same id, such as {}",
                genesis.cluster_id, random.uuid());
  }
  genesis.bootstrap_records = SKIDWAY_TRY(bootstrap_records(settings, options));
  return genesis;
}

}  // namespace

Result<std::vector<Bytes>> bootstrap_records(const config::Settings& settings, const FormatOptions& options) {
  const std::string feature(metadata::metadata_version_feature);
  const metadata::FeatureLevels levels = SKIDWAY_TRY(feature_levels(options));
  const int16_t version = levels.at(feature);

  std::vector records{metadata::encode_record(protocol::FeatureLevelRecord{feature, version}, version),
                      metadata::encode_record(metadata::founding_min_insync_replicas(settings), version)};
  for (const std::string_view wanted : {metadata::eligible_replicas_feature, metadata::group_version_feature,
                                        metadata::transaction_version_feature}) {
    if (const auto& [name, level] = *levels.find(wanted); level > 0)
      records.push_back(metadata::encode_record(protocol::FeatureLevelRecord{name, level}, version));
  }
  for (const std::string& text : options.scram_users) {
    const Result<security::ScramUser> user = security::parse_scram_user(text);
    if (!user) return fail(Failure::invalid, "--add-scram: {}", user.error().message);
    records.push_back(
        metadata::encode_record(metadata::record_of(user->name, user->mechanism, user->credential), version));
  }
  return records;
}

Result<raft::VoterSet> parse_voters(const std::string& text, const config::Settings& settings) {
  raft::VoterSet set;
  for (const std::string& item : config::split_list(text)) {
    const size_t at = item.find('@');
    const size_t colon = item.rfind(':');
    const bool shaped = at < colon && colon != std::string::npos;
    const Endpoint endpoint =
        Endpoint::parse(shaped ? item.substr(at + 1, colon - at - 1) : "").value_or(Endpoint());
    const Uuid directory = Uuid::parse(item.substr(colon + 1)).value_or(Uuid());
    int32_t id = -1;
    if (!absl::SimpleAtoi(item.substr(0, at), &id) || id < 0 || endpoint.host.empty() ||
        directory.is_zero()) {
      return fail(Failure::invalid,
                  "--initial-controllers: '{}' is not a voter: write id@host:port:directory-id", item);
    }
    if (set.find(NodeId(id)) != nullptr) {
      return fail(Failure::invalid, "--initial-controllers: id {} is there twice: give each voter its own",
                  id);
    }
    set.voters.push_back({{NodeId(id), directory}, {{settings.controller_listener_names.front(), endpoint}}});
  }
  if (set.size() == 0)
    return fail(Failure::invalid, "--initial-controllers is empty: write id@host:port:directory-id");
  return set;
}

raft::VoterSet sole_voter(const config::Settings& settings, Uuid directory_id) {
  return {{raft::Voter{{settings.node_id, directory_id}, raft::advertised_endpoints(settings)}}};
}

Result<Formatted> format(runtime::Disk& disk, runtime::Random& random, int64_t wall_time_ms,
                         const config::Settings& settings, const FormatOptions& options) {
  Genesis genesis = SKIDWAY_TRY(genesis_of(random, settings, options));
  genesis.timestamp_ms = wall_time_ms;
  Storage storage = SKIDWAY_TRY(Storage::open(disk, settings));
  std::vector<std::string> paths = settings.log_dirs;
  paths.push_back(settings.metadata_log_dir);
  for (const std::string& path : paths) {
    if (const std::optional<Error>& failure = storage.failure(path)) return std::unexpected(*failure);
    if (options.ignore_formatted || !disk.exists(path + "/meta.properties")) continue;
    return fail(Failure::in_use, "{} is already formatted: add --ignore-formatted to format only the others",
                path);
  }
  if (genesis.cluster_id.empty()) genesis.cluster_id = storage.cluster_id();
  if (genesis.cluster_id.empty()) genesis.cluster_id = random.uuid().to_string();
  paths = SKIDWAY_TRY(storage.format(genesis, random));
  return Formatted{genesis.cluster_id, std::move(paths)};
}

}  // namespace skidway::node
