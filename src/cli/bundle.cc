// What goes into the file for a bug report. A setting is shown only if it is known to be harmless.

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>

#include "cli/brokers.h"
#include "cli/cluster_status.h"
#include "cli/config_resources.h"
#include "cli/doctor.h"
#include "config/table.h"
#include "protocol/messages/describe_configs_request.h"

namespace skidway::cli {
namespace {

using protocol::DescribeConfigsRequest;
using runtime::Task;

constexpr uint64_t most_file_bytes = 1024 * 1024;
constexpr std::string_view hidden = "[hidden]";
// Shorter values are in too many harmless lines.
constexpr size_t shortest_secret = 4;

bool speaks_of_secrets(std::string_view text) {
  constexpr std::array words{"password", "passphrase", "secret", "jaas", "credential", "private key"};
  const std::string lower = absl::AsciiStrToLower(std::string(text));
  return std::ranges::any_of(words, [&](const char* word) { return lower.contains(word); });
}

// Security settings that are no passwords can still hold one, as in a URL. So can any value into which a
// stray backslash has drawn the next line.
bool is_harmless(const config::Setting* setting, std::string_view value) {
  return setting != nullptr && !setting->sensitive() && setting->effect != config::Effect::refused &&
         !setting->key.starts_with("sasl.") && !setting->key.starts_with("ssl.") &&
         !speaks_of_secrets(value) && !value.contains("ssl.") && !value.contains("sasl.");
}

// An unknown key is only counted, since it may itself be a piece of a secret that spans lines.
Json settings_without_secrets(const config::Properties& properties, std::vector<std::string>& secrets) {
  Json shown = Json::object();
  int64_t unknown = 0;
  for (const auto& [key, value] : properties) {
    const config::Setting* setting = config::find_for_any_listener(key);
    const bool harmless = is_harmless(setting, value);
    if (!harmless && value.size() >= shortest_secret) secrets.push_back(value);
    if (setting == nullptr) {
      ++unknown;
    } else {
      shown.set(key, harmless ? value : hidden);
    }
  }
  return Json::object({{"settings", shown}, {"unknown_keys_left_out", unknown}});
}

// Whole lines only. It refuses a segment, whatever its name, since that holds records.
Result<std::string> end_of_text(runtime::Disk& disk, const std::string& path) {
  const auto file = SKIDWAY_TRY(disk.open(path, runtime::OpenMode::read));
  const uint64_t size = SKIDWAY_TRY(file->size());
  std::string text(std::min(size, most_file_bytes), '\0');
  const uint64_t start = size - text.size();
  const std::span buffer(reinterpret_cast<uint8_t*>(text.data()), text.size());
  // A segment starts with an offset, and may end with a megabyte of one record's text.
  SKIDWAY_TRY(file->read(0, buffer.first(std::min<size_t>(buffer.size(), 1))));
  const bool starts_with_zero = start > 0 && text.front() == '\0';
  text.resize(SKIDWAY_TRY(file->read(start, buffer)));
  if (starts_with_zero || text.contains('\0'))
    return fail(Failure::invalid, "{} is not text: a bundle takes only settings and what a node has printed",
                path);
  if (start > 0) text.erase(0, text.find('\n'));
  return text;
}

Json lines_without_secrets(const std::string& text, const std::vector<std::string>& secrets) {
  Json lines = Json::array();
  const std::vector<std::string> all = absl::StrSplit(text, '\n', absl::SkipEmpty());
  for (const std::string& line : all) {
    const bool doubtful =
        speaks_of_secrets(line) ||
        std::ranges::any_of(secrets, [&](const std::string& secret) { return line.contains(secret); });
    lines.push_back(doubtful ? hidden : line);
  }
  return lines;
}

// Adds to `list`, for each resource, those that are not defaults.
Task<> add_settings(rpc::Client& client, DescribeConfigsRequest request, Json list) {
  const auto answer = co_await client.call(request, request_timeout);
  if (!answer) co_return list.push_back(Json::object({{"error", answer.error().message}}));
  for (const auto& result : answer->results) {
    Json shown = Json::object();
    for (const auto& entry : result.configs) {
      const bool of_topic = result.resource_type == topic_resource;
      if (of_topic ? entry.config_source != set_on_the_topic : entry.config_source == built_in_default)
        continue;
      const std::string value = entry.value.value_or("");
      const auto* setting =
          of_topic ? config::find_topic_setting(entry.name) : config::find_for_any_listener(entry.name);
      if (setting != nullptr)
        shown.set(entry.name, !entry.is_sensitive && is_harmless(setting, value) ? value : hidden);
    }
    list.push_back(Json::object({{"name", result.resource_name}, {"settings", shown}}));
  }
}

Json features_of(const protocol::ApiVersionsResponse* versions) {
  Json levels = Json::object();
  if (versions == nullptr) return levels;
  for (const auto& feature : versions->finalized_features)
    levels.set(feature.name, feature.max_version_level);
  return levels;
}

}  // namespace

Result<Json> bundle_files(runtime::Disk& disk, const DoctorOptions& options) {
  Json files = Json::object();
  std::vector<std::string> secrets;
  for (const std::string& path : options.config_files) {
    const std::string text = SKIDWAY_TRY(end_of_text(disk, path));
    files.set(path, settings_without_secrets(SKIDWAY_TRY(config::parse_properties(text, path)), secrets));
  }
  for (const std::string& path : options.log_files)
    files.set(path, lines_without_secrets(SKIDWAY_TRY(end_of_text(disk, path)), secrets));
  return files;
}

Task<Json> bundle_cluster(runtime::Loop& loop, const Survey& survey, Endpoint entry) {
  Json cluster = status_as_json(survey);
  Json brokers = Json::array();
  for (const Survey::Broker& broker : survey.brokers) {
    if (!broker.answers()) continue;
    rpc::Client client(loop, broker.address, "skidway-cli");
    const DescribeConfigsRequest request{{{broker_resource, broker.id.to_string(), std::nullopt}}};
    co_await add_settings(client, request, brokers);
  }
  cluster.set("broker_settings", brokers);

  DescribeConfigsRequest request;
  Table partitions({"partition", "leader", "leader_epoch", "replicas", "isr"});
  for (const Survey::Partition& each : survey.partitions) {
    if (each.name.partition == 0)
      request.resources.push_back({topic_resource, each.name.topic, std::nullopt});
    partitions.add({each.name.to_string(), each.leader.value, each.epoch.value, ids_as_text(each.replicas),
                    ids_as_text(each.isr)});
  }
  rpc::Client client(loop, entry, "skidway-cli");
  const Json topics = Json::array();
  co_await add_settings(client, request, topics);
  cluster.set("topic_settings", topics);
  cluster.set("features", features_of(client.versions()));
  cluster.set("partitions", partitions.as_json());
  co_return cluster;
}

Json bundle_machine() {
  utsname system{};
  ::uname(&system);
  return Json::object({{"kernel", fmt::format("{} {} {}", system.sysname, system.release, system.machine)},
                       {"cores", linux::Process::usable_cores()},
                       {"memory_bytes", linux::Process::usable_memory_bytes()}});
}

}  // namespace skidway::cli
