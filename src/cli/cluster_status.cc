#include "cli/cluster_status.h"

#include <algorithm>
#include <map>

#include "cli/brokers.h"

namespace skidway::cli {
namespace {

using runtime::Task;

// Of each list of partitions, in text.
constexpr size_t most_rows = 20;

Table::Cell cell_of(const std::vector<NodeId>& ids) {
  Table::Cell cell(ids_as_text(ids));
  cell.json = ids_as_json(ids);
  return cell;
}

Table::Cell size_cell(std::optional<int64_t> bytes) {
  if (bytes < 0) bytes.reset();
  Table::Cell cell(bytes);
  if (bytes) cell.text = readable_size(*bytes);
  return cell;
}

std::optional<std::string> text_of(const std::optional<Endpoint>& address) {
  return address ? std::optional(address->to_string()) : std::nullopt;
}

std::string_view state_of(const Survey::Broker& broker) {
  if (broker.fenced) return "fenced";
  if (!broker.answers()) return "unreachable";
  if (broker.leaving) return "leaving";
  return broker.drained ? "drained" : "up";
}

Table nodes_of(const Survey& survey) {
  struct Node {
    const Survey::Replica* voter = nullptr;
    int64_t leaders = 0, replicas = 0;
  };
  std::map<NodeId, Node> nodes;
  for (const Survey::Broker& broker : survey.brokers) nodes[broker.id];
  if (survey.quorum) {
    for (const Survey::Replica& voter : survey.quorum->voters) nodes[voter.id].voter = &voter;
  }
  for (const Survey::Partition& partition : survey.partitions) {
    if (!partition.is_offline()) ++nodes[partition.leader].leaders;
    for (const NodeId id : partition.replicas) ++nodes[id].replicas;
  }
  Table table({"node", "roles", "address", "rack", "state", "leaders", "replicas", "bytes"});
  for (const auto& [id, node] : nodes) {
    const Survey::Broker* broker = survey.broker(id);
    const bool is_broker = broker != nullptr || node.replicas > 0;
    const std::string_view roles = !node.voter ? "broker" : is_broker ? "broker,controller" : "controller";
    std::string_view state = !is_broker && node.voter && node.voter->caught_up ? "up" : "down";
    std::optional<Endpoint> address = node.voter ? node.voter->address : std::nullopt;
    std::optional<int64_t> bytes;
    if (broker != nullptr) {
      state = state_of(*broker);
      address = broker->address;
    }
    if (broker != nullptr && broker->answers() && broker->disks) {
      bytes = 0;
      for (const Survey::Disk& disk : *broker->disks) *bytes += disk.replica_bytes;
    }
    table.add({id.value, roles, text_of(address), broker ? broker->rack : std::nullopt, state, node.leaders,
               node.replicas, size_cell(bytes)});
  }
  return table;
}

Table voters_of(const Survey::Quorum& quorum) {
  Table table({"voter", "address", "state", "lag"});
  for (const Survey::Replica& voter : quorum.voters) {
    const std::string_view state = voter.id == quorum.leader ? "leader"
                                   : voter.caught_up         ? "follower"
                                                             : "behind";
    table.add({voter.id.value, text_of(voter.address), state, voter.lag});
  }
  return table;
}

Table disks_of(const Survey& survey) {
  Table table({"node", "directory", "state", "bytes", "free", "total", "used_percent"});
  for (const Survey::Broker& broker : survey.brokers) {
    if (!broker.disks) continue;
    for (const Survey::Disk& disk : *broker.disks) {
      table.add({broker.id.value, disk.path, std::string_view(disk.online ? "online" : "offline"),
                 size_cell(disk.replica_bytes), size_cell(disk.usable_bytes), size_cell(disk.total_bytes),
                 disk.used_percent()});
    }
  }
  return table;
}

struct Partitions {
  size_t offline = 0, short_of_replicas = 0, moving = 0;
  Table troubled{{"topic", "partition", "state", "leader", "replicas", "isr"}};
  Table reassignments{{"topic", "partition", "replicas", "adding", "removing"}};
};

Partitions partitions_of(const Survey& survey, size_t most) {
  Partitions found;
  std::vector<const Survey::Partition*> troubled;
  for (const Survey::Partition& each : survey.partitions) {
    if (each.is_offline() || !each.missing().empty()) {
      ++(each.is_offline() ? found.offline : found.short_of_replicas);
      troubled.push_back(&each);
    }
    if ((!each.adding.empty() || !each.removing.empty()) && ++found.moving <= most) {
      found.reassignments.add({each.name.topic, each.name.partition, cell_of(each.replicas),
                               cell_of(each.adding), cell_of(each.removing)});
    }
  }
  std::ranges::stable_sort(troubled, {}, [](const auto* each) {
    return std::pair(!each->is_offline(), !each->is_below_minimum());
  });
  troubled.resize(std::min(troubled.size(), most));
  for (const Survey::Partition* each : troubled) {
    const std::string_view state = each->is_offline()         ? "offline"
                                   : each->is_below_minimum() ? "below-min-isr"
                                                              : "short";
    const auto leader = each->is_offline() ? std::nullopt : std::optional(each->leader.value);
    found.troubled.add(
        {each->name.topic, each->name.partition, state, leader, cell_of(each->replicas), cell_of(each->isr)});
  }
  return found;
}

std::string rows_as_text(const Table& table, size_t count) {
  if (count == 0) return "";
  return "\n" + table.as_text() +
         (count > most_rows ? fmt::format("and {} more, which --json lists\n", count - most_rows) : "");
}

std::string status_as_text(const Survey& survey) {
  std::string text = fmt::format("Cluster {}\n\n{}\n", escape_control_characters(survey.cluster_id),
                                 nodes_of(survey).as_text());
  if (const auto& quorum = survey.quorum) {
    text += fmt::format("Quorum: leader {}, epoch {}, high watermark {}\n{}\n", quorum->leader, quorum->epoch,
                        quorum->high_watermark, voters_of(*quorum).as_text());
  } else {
    text +=
        fmt::format("Quorum: no leader answers ({})\n\n", escape_control_characters(quorum.error().message));
  }
  const Partitions partitions = partitions_of(survey, most_rows);
  return text +
         fmt::format("{}\nPartitions: {} in all, {} offline, {} short of replicas, {} being reassigned\n{}{}",
                     disks_of(survey).as_text(), survey.partitions.size(), partitions.offline,
                     partitions.short_of_replicas, partitions.moving,
                     rows_as_text(partitions.troubled, partitions.offline + partitions.short_of_replicas),
                     rows_as_text(partitions.reassignments, partitions.moving));
}

Task<Result<>> status(Brokers& brokers, bool json) {
  const Result<Survey> survey = co_await survey_cluster(brokers.loop(), brokers.any().endpoint());
  if (!survey) co_return std::unexpected(survey.error());
  co_return print(json ? status_as_json(*survey).line() : status_as_text(*survey));
}

}  // namespace

Json status_as_json(const Survey& survey) {
  Json quorum;
  if (survey.quorum) {
    std::vector<NodeId> observers;
    for (const Survey::Replica& observer : survey.quorum->observers) observers.push_back(observer.id);
    quorum = Json::object({{"leader", survey.quorum->leader.value},
                           {"epoch", survey.quorum->epoch.value},
                           {"high_watermark", survey.quorum->high_watermark.value},
                           {"voters", voters_of(*survey.quorum).as_json()},
                           {"observers", ids_as_json(observers)}});
  }
  const Partitions partitions = partitions_of(survey, SIZE_MAX);
  return Json::object({{"cluster_id", survey.cluster_id},
                       {"nodes", nodes_of(survey).as_json()},
                       {"quorum", quorum},
                       {"disks", disks_of(survey).as_json()},
                       {"partitions", survey.partitions.size()},
                       {"troubled_partitions", partitions.troubled.as_json()},
                       {"reassignments", partitions.reassignments.as_json()}});
}

Result<> show_status(const ToolOptions& tool, const StatusOptions& /*options*/) {
  return with_brokers(tool, [&](Brokers& brokers) { return status(brokers, tool.json); });
}

}  // namespace skidway::cli
