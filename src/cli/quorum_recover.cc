// `skidway cluster recover`: says what it has found and what may be lost, asks, and rebuilds the quorum.

#include <absl/time/time.h>

#include <set>

#include "cli/command_config.h"
#include "cli/confirm.h"
#include "cli/controllers.h"
#include "cli/output.h"
#include "linux/process.h"
#include "node/quorum_recovery.h"
#include "node/security_keeper.h"
#include "protocol/messages/describe_quorum_request.h"
#include "raft/files.h"
#include "rpc/client.h"

namespace skidway::cli {
namespace {

using node::MetadataCopy;
using node::QuorumRecovery;

constexpr Duration answer_timeout = 1s;

// A second quorum beside a living one would split the cluster.
runtime::Task<Result<>> check_nobody_leads(runtime::Loop* loop, std::set<Endpoint> controllers) {
  const protocol::DescribeQuorumRequest request{{{std::string(raft::metadata_topic), {{0}}}}};
  for (const Endpoint& controller : controllers) {
    rpc::Client client(*loop, controller, "skidway-cli");
    const auto answer = co_await client.call(request, answer_timeout);
    if (!answer || answer->topics.empty() || answer->topics[0].partitions.empty() ||
        answer->topics[0].partitions[0].error_code != protocol::ErrorCode::none) {
      continue;
    }
    co_return fail(
        Failure::in_use,
        "the controller at {} leads a quorum, so there is nothing to recover: start this node, empty if "
        "its disk is lost. If that is a new cluster which wiped controllers have formed, stop them and "
        "empty their directories",
        controller);
  }
  co_return Result<>();
}

std::set<Endpoint> known_controllers(const config::Settings& settings, const MetadataCopy& best) {
  std::set endpoints(settings.controller_quorum_bootstrap_servers.begin(),
                     settings.controller_quorum_bootstrap_servers.end());
  for (const auto& [id, endpoint] : settings.controller_quorum_voters) endpoints.insert(endpoint);
  for (const raft::Voter& voter : best.voters.voters) {
    if (voter.key.id != settings.node_id && !voter.endpoints.empty())
      endpoints.insert(voter.endpoints.front().endpoint);
  }
  return endpoints;
}

std::optional<std::string> time_of_last_record(const MetadataCopy& copy) {
  if (copy.last_record_ms < 0) return std::nullopt;
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixMillis(copy.last_record_ms),
                          absl::UTCTimeZone());
}

Table table_of(const std::vector<MetadataCopy>& copies) {
  Table table({"directory", "node", "epoch", "end_offset", "last_record", "topics", "damage"});
  for (const MetadataCopy& copy : copies) {
    table.add({copy.directory, copy.node_id.value, copy.end.epoch.value, copy.end.offset.value,
               time_of_last_record(copy), copy.image.topics.size(),
               copy.damage.empty() ? std::nullopt : std::optional(copy.damage)});
  }
  return table;
}

std::vector<std::string> risks_of(const QuorumRecovery& recovery) {
  const MetadataCopy& best = recovery.copies().front();
  std::vector<std::string> risks{
      fmt::format(
          "Whatever the quorum decided from offset {} on is lost: topics that were created or deleted, "
          "settings, and moves of replicas. A broker keeps the records of such a topic in folders that end "
          "in -stray. A retention or cleanup.policy that was in force before applies again, and may delete "
          "records at once.",
          best.end.offset),
      "A partition with several replicas has no leader until all of them are up, empty or not. Then the most "
      "complete one leads. In a topic that allows unclean elections, the first to be up leads instead. "
      "Records that were only on lost disks are lost."};
  if (const std::vector<NodeId> unheard = recovery.unheard_nodes(); !unheard.empty()) {
    risks.push_back(
        fmt::format("These nodes' copies were not compared, and may be newer: {}. Give those that "
                    "survive with --from, the brokers' too.",
                    ids_as_text(unheard)));
  }
  return risks;
}

std::string plan_as_text(const QuorumRecovery& recovery, NodeId self) {
  const MetadataCopy& best = recovery.copies().front();
  std::string text = fmt::format(
      "{}\nThe first is the best copy. Node {} would be the only voter of cluster {}.\n\nWhat may be lost:\n",
      table_of(recovery.copies()).as_text(), self, escape_control_characters(best.cluster_id));
  for (const std::string& risk : risks_of(recovery)) text += fmt::format("- {}\n", risk);
  return text;
}

Json plan_as_json(const QuorumRecovery& recovery) {
  Json risks = Json::array();
  for (const std::string& risk : risks_of(recovery)) risks.push_back(risk);
  return Json::object({{"cluster_id", recovery.copies().front().cluster_id},
                       {"copies", table_of(recovery.copies()).as_json()},
                       {"not_compared", ids_as_json(recovery.unheard_nodes())},
                       {"risks", risks}});
}

}  // namespace

Result<> recover_quorum(const ToolOptions& tool, const RecoverOptions& options) {
  linux::Process process(Severity::warning);
  runtime::Loop& loop = process.loop();
  config::Settings settings =
      SKIDWAY_TRY(config::Settings::from(SKIDWAY_TRY(config::read_properties(loop.disk(), options.file))));
  settings.set_host_name(loop.network().host_name());
  QuorumRecovery recovery = SKIDWAY_TRY(QuorumRecovery::plan(loop.disk(), settings, options.from));
  // It dials the other controllers as the node would.
  const node::Resources resources{.control_loop = loop, .java_options = java_options()};
  node::SecurityKeeper security(resources, settings);
  SKIDWAY_TRY(security.load());
  SKIDWAY_TRY(
      process.finish(check_nobody_leads(&loop, known_controllers(settings, recovery.copies().front()))));

  SKIDWAY_TRY(print(tool.json ? plan_as_json(recovery).line() : plan_as_text(recovery, settings.node_id)));
  if (options.dry_run) return {};
  std::vector<NodeId> missing = recovery.unheard_brokers();
  std::erase_if(missing, [&](NodeId id) { return std::ranges::count(options.lost, id.value) > 0; });
  if (!missing.empty()) {
    return fail(Failure::invalid,
                "without the copies of brokers {0}, an outdated retention could delete their records. Give "
                "each copy with --from, or, only if their disks are gone, add --lost {0}",
                ids_as_text(missing));
  }
  SKIDWAY_TRY(confirm(fmt::format("rebuild the quorum on node {}", settings.node_id), tool.yes));
  SKIDWAY_TRY(recovery.run(loop.random(), loop.wall_time_ms()));
  if (tool.json) return print(Json::object({{"voters", ids_as_json({settings.node_id})}}).line());
  return print(fmt::format(
      "\nRebuilt the quorum. Start node {} first, and then the others; do not recover on any of them.\n"
      "Make each other controller a voter with `skidway cluster add-controller ID`.\n",
      settings.node_id));
}

}  // namespace skidway::cli
