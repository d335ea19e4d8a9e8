#include <algorithm>

#include "cli/brokers.h"
#include "cli/cluster_status.h"

namespace skidway::cli {
namespace {

using runtime::Task;
using Reasons = std::vector<std::string>;

constexpr Duration poll_interval = 250ms;

bool holds(const Survey::Partition& partition, NodeId node) {
  return std::ranges::count(partition.replicas, node) > 0;
}
bool is_among(const std::vector<Survey::Replica>& replicas, NodeId node) {
  return std::ranges::count(replicas, node, &Survey::Replica::id) > 0;
}

bool is_known(const Survey& survey, NodeId node) {
  // Without a quorum a controller cannot be told from a wrong id, and the answer is no for both.
  return !survey.quorum || survey.broker(node) != nullptr || is_among(survey.quorum->voters, node) ||
         is_among(survey.quorum->observers, node) ||
         std::ranges::any_of(survey.partitions, [&](const auto& each) { return holds(each, node); });
}

std::optional<std::string> reason_of_quorum(const Result<Survey::Quorum>& quorum, NodeId node) {
  if (!quorum) return fmt::format("no leader of the quorum answers ({})", quorum.error().message);
  if (!is_among(quorum->voters, node)) return std::nullopt;
  size_t left = 0;
  std::vector<NodeId> behind;
  for (const Survey::Replica& voter : quorum->voters) {
    if (voter.id == node) continue;
    if (voter.caught_up) ++left;
    if (!voter.caught_up) behind.push_back(voter.id);
  }
  if (left >= quorum->majority()) return std::nullopt;
  return fmt::format("the quorum would lose its majority: it needs {} of its {}, and {} would be left{}",
                     quorum->majority(), counted(std::ssize(quorum->voters), "voter", "voters"), left,
                     behind.empty() ? "" : fmt::format(" (not caught up: {})", ids_as_text(behind)));
}

Task<Result<Reasons>> look(Brokers& brokers, NodeId node) {
  // This finds another broker if the last one has gone.
  const auto reached = co_await brokers.topics({});
  if (!reached) co_return std::unexpected(reached.error());
  const Result<Survey> survey = co_await survey_cluster(brokers.loop(), brokers.any().endpoint());
  if (!survey) co_return std::unexpected(survey.error());
  if (!is_known(*survey, node))
    co_return fail(Failure::not_found, "the cluster has no node {}. See `skidway cluster status`", node);
  co_return reasons_not_to_stop(*survey, node);
}

std::string verdict(NodeId node, const Reasons& reasons, bool json) {
  Json list = Json::array();
  std::string text = fmt::format(reasons.empty() ? fmt::runtime("Node {} is safe to stop.\n")
                                                 : fmt::runtime("Node {} is not safe to stop:\n"),
                                 node);
  for (const std::string& reason : reasons) {
    list.push_back(reason);
    text += fmt::format("- {}.\n", escape_control_characters(reason));
  }
  return json ? Json::object({{"node", node.value}, {"safe", reasons.empty()}, {"reasons", list}}).line()
              : text;
}

Task<Result<bool>> check(Brokers& brokers, StopOptions options, bool json) {
  const NodeId node(options.node);
  const Instant end = brokers.loop().now() + Millis(options.wait ? options.timeout_ms : 0);
  Result<Reasons> reasons = co_await look(brokers, node);
  for (bool has_spoken = json; brokers.loop().now() < end;) {
    if (reasons ? reasons->empty() : reasons.error().kind == Failure::not_found) break;
    if (!std::exchange(has_spoken, true))
      print_error("waiting, since " + (reasons ? reasons->front() : reasons.error().message));
    co_await runtime::sleep(brokers.loop(), poll_interval);
    reasons = co_await look(brokers, node);
  }
  if (!reasons) co_return std::unexpected(reasons.error());
  if (const Result<> printed = print(verdict(node, *reasons, json)); !printed)
    co_return std::unexpected(printed.error());
  co_return reasons->empty();
}

}  // namespace

Reasons reasons_not_to_stop(const Survey& survey, NodeId node) {
  Reasons reasons;
  if (const auto reason = reason_of_quorum(survey.quorum, node)) reasons.push_back(*reason);
  std::vector<std::string> lone, offline, never_enough, below_minimum, unknown;
  for (const Survey::Partition& each : survey.partitions) {
    const bool only_being_added = std::ranges::count(each.adding, node) > std::ranges::count(each.isr, node);
    if (!holds(each, node) || only_being_added) continue;
    // A broker that is gone stays in the ISRs until that is noticed.
    const size_t left = std::ranges::count_if(each.isr, [&](NodeId id) {
      return id != node && survey.broker(id) != nullptr && survey.broker(id)->answers();
    });
    if (left == 0) {
      (each.replicas.size() == 1 ? lone : offline).push_back(each.name.to_string());
    } else if (!each.min_isr) {
      unknown.push_back(each.name.to_string());
    } else if (left < *each.min_isr) {
      (each.replicas.size() == each.min_isr ? never_enough : below_minimum).push_back(each.name.to_string());
    }
  }
  const auto add = [&](const std::vector<std::string>& names, std::string_view what) {
    if (!names.empty())
      reasons.push_back(fmt::format("{} {}: {}", counted(std::ssize(names), "partition", "partitions"), what,
                                    some_of(names)));
  };
  add(lone, "would go offline, having no other copy");
  add(offline, "would be offline, having no other replica in sync");
  add(never_enough, "would be below min.insync.replicas, which asks for every replica");
  add(below_minimum, "would be below min.insync.replicas");
  add(unknown, "cannot be judged, since min.insync.replicas could not be read");
  return reasons;
}

Result<bool> check_safe_to_stop(const ToolOptions& tool, const StopOptions& options) {
  return with_brokers(tool, [&](Brokers& brokers) { return check(brokers, options, tool.json); });
}

}  // namespace skidway::cli
