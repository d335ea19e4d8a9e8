#include "cli/survey.h"

#include <absl/strings/numbers.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "cli/brokers.h"
#include "cli/config_resources.h"
#include "cli/together.h"
#include "metadata/image.h"
#include "protocol/messages/describe_balance_request.h"
#include "protocol/messages/describe_cluster_request.h"
#include "protocol/messages/describe_configs_request.h"
#include "protocol/messages/describe_log_dirs_request.h"
#include "protocol/messages/describe_quorum_request.h"
#include "protocol/messages/list_partition_reassignments_request.h"
#include "protocol/messages/metadata_request.h"
#include "raft/files.h"

namespace skidway::cli {
namespace {

using protocol::DescribeConfigsRequest;
using protocol::DescribeQuorumResponse;
using protocol::ErrorCode;
using runtime::Task;

// For answers that grow with the number of partitions.
constexpr Duration large_answer_timeout = 10s;
// Kafka's idle voters fetch every 500 ms, and it may take two fetches to show that one has caught up.
constexpr Duration voter_patience = 1500ms;
constexpr Duration voter_poll_interval = 50ms;

bool has(const std::vector<NodeId>& ids, NodeId id) { return std::ranges::count(ids, id) > 0; }

std::optional<int64_t> only_number(const protocol::DescribeConfigsResponse::DescribeConfigsResult& result) {
  int64_t number = 0;
  if (result.configs.size() != 1 || !absl::SimpleAtoi(result.configs[0].value.value_or(""), &number))
    return std::nullopt;
  return number;
}

Task<Result<DescribeQuorumResponse>> describe_quorum(rpc::Client& client) {
  const protocol::DescribeQuorumRequest request{{{std::string(raft::metadata_topic), {{0}}}}};
  auto answer = co_await client.call(request, prompt_timeout);
  if (!answer) co_return answer;
  ErrorCode code = answer->error_code;
  if (code == ErrorCode::none) {
    const bool is_empty = answer->topics.empty() || answer->topics[0].partitions.empty();
    code = is_empty ? ErrorCode::unknown_server_error : answer->topics[0].partitions[0].error_code;
  }
  if (code == ErrorCode::none) co_return answer;
  co_return fail(code == ErrorCode::cluster_authorization_failed ? Failure::unsupported : Failure::other,
                 "{}", code);
}

// `since_ms` is on the leader's clock.
Survey::Quorum quorum_of(const DescribeQuorumResponse& response, int64_t since_ms) {
  const auto& log = response.topics[0].partitions[0];
  std::map<NodeId, Endpoint> addresses;
  for (const auto& node : response.nodes) {
    if (!node.listeners.empty()) addresses[node.node_id] = {node.listeners[0].host, node.listeners[0].port};
  }
  const auto replica_of = [&](const DescribeQuorumResponse::ReplicaState& state) {
    Survey::Replica replica{state.replica_id, state.replica_directory_id};
    if (addresses.contains(replica.id)) replica.address = addresses[replica.id];
    if (state.log_end_offset.known())
      replica.lag = std::max<int64_t>(log.high_watermark - state.log_end_offset, 0);
    replica.caught_up = state.last_caught_up_timestamp > since_ms;
    return replica;
  };
  Survey::Quorum quorum{log.leader_id, log.leader_epoch, log.high_watermark};
  std::ranges::transform(log.current_voters, std::back_inserter(quorum.voters), replica_of);
  std::ranges::transform(log.observers, std::back_inserter(quorum.observers), replica_of);
  std::ranges::sort(quorum.voters, {}, &Survey::Replica::id);
  std::ranges::sort(quorum.observers, {}, &Survey::Replica::id);
  return quorum;
}

// A voter that died a moment ago still shows no lag, so each must be seen to fetch after the first look.
Task<Result<Survey::Quorum>> watch_quorum(runtime::Loop& loop, Endpoint entry) {
  rpc::Client client(loop, entry, "skidway-cli");
  LeaderEpoch epoch;
  int64_t since_ms = 0;
  const Instant last_start = loop.now() + voter_patience;
  for (Instant end = last_start;;) {
    const auto answer = co_await describe_quorum(client);
    if (!answer && (answer.error().kind != Failure::other || loop.now() >= end))
      co_return std::unexpected(answer.error());
    if (answer) {
      const auto& log = answer->topics[0].partitions[0];
      if (std::exchange(epoch, log.leader_epoch) != epoch) {
        // The leader's own entry holds its clock. The others are rounded.
        since_ms = 0;
        for (const auto& voter : log.current_voters)
          since_ms = std::max(since_ms, voter.last_fetch_timestamp + 1);
        end = std::min(loop.now(), last_start + prompt_timeout) + voter_patience;
      }
      Survey::Quorum quorum = quorum_of(*answer, since_ms);
      if (loop.now() >= end || std::ranges::all_of(quorum.voters, &Survey::Replica::caught_up))
        co_return quorum;
    }
    co_await runtime::sleep(loop, voter_poll_interval);
  }
}

Task<Result<std::vector<Survey::Disk>>> describe_disks(rpc::Client& client) {
  const protocol::DescribeLogDirsRequest request{std::nullopt};
  const auto answer = co_await client.call(request, large_answer_timeout);
  if (!answer) co_return std::unexpected(answer.error());
  if (answer->error_code != ErrorCode::none) co_return fail(Failure::other, "{}", answer->error_code);
  std::vector<Survey::Disk> disks;
  for (const auto& result : answer->results) {
    disks.push_back(
        {result.log_dir, result.error_code == ErrorCode::none, 0, result.total_bytes, result.usable_bytes});
    for (const auto& topic : result.topics) {
      for (const auto& partition : topic.partitions) disks.back().replica_bytes += partition.partition_size;
    }
  }
  std::ranges::sort(disks, {}, &Survey::Disk::path);
  co_return disks;
}

class Surveyor {
 public:
  Surveyor(runtime::Loop& loop, Endpoint entry)
      : loop_(loop), client_(loop, std::move(entry), "skidway-cli") {}

  Task<Result<Survey>> run() {
    const protocol::DescribeClusterRequest request{.include_fenced_brokers = true};
    const auto cluster = co_await client_.call(request, prompt_timeout);
    if (!cluster) co_return std::unexpected(cluster.error());
    if (cluster->error_code != ErrorCode::none) {
      co_return fail(Failure::other, "cannot describe the cluster: {}",
                     explain(cluster->error_code, cluster->error_message));
    }
    survey_.cluster_id = cluster->cluster_id;
    for (const auto& each : cluster->brokers)
      survey_.brokers.push_back(
          {each.broker_id, {each.host, static_cast<uint16_t>(each.port)}, each.rack, each.is_fenced});
    std::ranges::sort(survey_.brokers, {}, &Survey::Broker::id);

    Result<> described;
    std::vector<Task<>> tasks;
    tasks.push_back(store(watch_quorum(loop_, client_.endpoint()), survey_.quorum));
    tasks.push_back(store(describe_topics(), described));
    tasks.push_back(describe_duties());
    for (Survey::Broker& broker : survey_.brokers) {
      if (!broker.fenced) tasks.push_back(visit(broker));
    }
    co_await together(loop_, std::move(tasks));
    if (!described) co_return std::unexpected(described.error());

    for (auto& [name, partition] : partitions_) {
      if (const auto minimum = min_isrs_.find(name.topic); minimum != min_isrs_.end())
        partition.min_isr = std::min(minimum->second, partition.isr.size() + partition.missing().size());
      survey_.partitions.push_back(std::move(partition));
    }
    co_return std::move(survey_);
  }

 private:
  Task<Result<>> describe_topics() {
    const auto names = co_await add_view(client_);
    if (!names) co_return std::unexpected(names.error());
    DescribeConfigsRequest request;
    for (const std::string& name : *names)
      request.resources.push_back({topic_resource, name, {{"min.insync.replicas"}}});
    const auto settings = co_await client_.call(request, large_answer_timeout);
    if (!settings) co_return std::unexpected(settings.error());
    for (const auto& result : settings->results) {
      if (const auto number = only_number(result)) min_isrs_[result.resource_name] = *number;
    }

    // Without a quorum there is no answer, which the survey says elsewhere.
    const protocol::ListPartitionReassignmentsRequest all;
    const auto moves = co_await client_.call(all, prompt_timeout);
    if (!moves) co_return Result<>();
    for (const auto& topic : moves->topics) {
      for (const auto& move : topic.partitions) {
        const auto found = partitions_.find({topic.name, move.partition_index});
        if (found == partitions_.end()) continue;
        found->second.adding = move.adding_replicas;
        found->second.removing = move.removing_replicas;
      }
    }
    co_return Result<>();
  }

  // Kafka has none.
  Task<> describe_duties() {
    rpc::Client client(loop_, client_.endpoint(), "skidway-cli");
    const protocol::DescribeBalanceRequest request;
    const auto balance = co_await client.call(request, prompt_timeout);
    if (!balance) co_return;
    for (const auto& load : balance->brokers) {
      const auto broker = std::ranges::find(survey_.brokers, load.broker_id, &Survey::Broker::id);
      if (broker == survey_.brokers.end()) continue;
      broker->drained = metadata::Duty{load.duty} == metadata::Duty::drained;
      broker->leaving = metadata::Duty{load.duty} == metadata::Duty::leaving;
    }
  }

  // Returns the names of the topics.
  Task<Result<std::vector<std::string>>> add_view(rpc::Client& client) {
    const protocol::MetadataRequest request{.topics = std::nullopt, .allow_auto_topic_creation = false};
    const auto view = co_await client.call(request, large_answer_timeout);
    if (!view) co_return std::unexpected(view.error());
    std::vector<std::string> names;
    for (const auto& topic : view->topics) {
      names.push_back(topic.name.value_or(""));
      for (const auto& seen : topic.partitions) {
        const TopicPartition name{names.back(), seen.partition_index};
        const auto [place, is_new] = partitions_.try_emplace(name, Survey::Partition{name});
        Survey::Partition& known = place->second;
        if (is_new || seen.leader_epoch > known.epoch) {
          known.leader = seen.leader_id;
          known.epoch = seen.leader_epoch;
          known.replicas = seen.replica_nodes;
          known.isr = seen.isr_nodes;
        } else if (seen.leader_epoch == known.epoch) {
          std::erase_if(known.isr, [&](NodeId id) { return !has(seen.isr_nodes, id); });
        }
      }
    }
    co_return names;
  }

  Task<> visit(Survey::Broker& broker) {
    broker.listener = co_await probe(loop_, broker.address);
    if (!broker.answers()) co_return;
    if (broker.listener.cluster_id != survey_.cluster_id) {
      broker.impostor = fmt::format("a broker of another cluster, {}", broker.listener.cluster_id);
      co_return;
    }
    rpc::Client client(loop_, broker.address, "skidway-cli");
    Result<> heard = co_await identify(client, broker);
    if (heard && !broker.impostor) {
      const auto view = co_await add_view(client);
      if (!view) heard = std::unexpected(view.error());
    }
    if (!heard) broker.listener = {Listener::Kind::silent, heard.error().message};
    if (broker.answers()) broker.disks = co_await describe_disks(client);
  }

  // A broker describes its own settings, and refuses to describe another's.
  Task<Result<>> identify(rpc::Client& client, Survey::Broker& broker) {
    DescribeConfigsRequest request;
    for (const Survey::Broker& each : survey_.brokers)
      request.resources.push_back({broker_resource, each.id.to_string(), {{"log.dir.reserve.bytes"}}});
    DescribeConfigsRequest own{{{broker_resource, broker.id.to_string(), {{"log.dir.reserve.bytes"}}}}};
    auto answer = co_await client.call(own, prompt_timeout);
    if (!answer) co_return std::unexpected(answer.error());
    if (answer->results.empty()) co_return Result<>();
    if (answer->results[0].error_code != ErrorCode::invalid_request) {
      broker.reserve_bytes = only_number(answer->results[0]).value_or(-1);
      co_return Result<>();
    }
    broker.impostor = "another broker";
    answer = co_await client.call(request, prompt_timeout);
    if (!answer) co_return Result<>();
    for (const auto& result : answer->results) {
      if (result.error_code == ErrorCode::none) broker.impostor = "broker " + result.resource_name;
    }
    co_return Result<>();
  }

  runtime::Loop& loop_;
  rpc::Client client_;
  Survey survey_;
  std::map<TopicPartition, Survey::Partition> partitions_;
  std::map<std::string, size_t> min_isrs_;
};

}  // namespace

std::optional<int64_t> Survey::Disk::used_percent() const {
  if (total_bytes <= 0 || usable_bytes < 0) return std::nullopt;
  return static_cast<int64_t>(100 * static_cast<double>(total_bytes - usable_bytes) /
                              static_cast<double>(total_bytes));
}

std::vector<NodeId> Survey::Partition::missing() const {
  std::vector<NodeId> ids = replicas;
  std::erase_if(ids, [&](NodeId id) { return has(isr, id) || has(adding, id); });
  return ids;
}

const Survey::Broker* Survey::broker(NodeId id) const {
  const auto found = std::ranges::lower_bound(brokers, id, {}, &Broker::id);
  return found != brokers.end() && found->id == id ? &*found : nullptr;
}

Task<Result<Survey>> survey_cluster(runtime::Loop& loop, Endpoint entry) {
  Surveyor surveyor(loop, std::move(entry));
  co_return co_await surveyor.run();
}

std::string some_of(const std::vector<std::string>& names) {
  const auto shown = std::span(names).first(std::min<size_t>(names.size(), 3));
  const size_t rest = names.size() - shown.size();
  return fmt::format("{}{}", fmt::join(shown, ", "), rest > 0 ? fmt::format(" and {} more", rest) : "");
}

}  // namespace skidway::cli
