// Who may change the shape of the cluster.

#include "broker/access/amending.h"
#include "protocol/messages/add_raft_voter_request.h"
#include "protocol/messages/alter_partition_reassignments_request.h"
#include "protocol/messages/alter_replica_log_dirs_request.h"
#include "protocol/messages/describe_quorum_request.h"
#include "protocol/messages/elect_leaders_request.h"
#include "protocol/messages/remove_raft_voter_request.h"
#include "protocol/messages/set_broker_duty_request.h"
#include "protocol/messages/set_replica_count_request.h"
#include "protocol/messages/unregister_broker_request.h"
#include "protocol/messages/unregister_controller_request.h"
#include "protocol/messages/update_features_request.h"

namespace skidway::broker {

using namespace protocol;

namespace {

template <class Request>
bool require_altering(const Access& access, Exchange<Request>& exchange) {
  return require(access, exchange, Operation::alter, Resource::cluster);
}

}  // namespace

// Brokers ask it too, to learn how far their metadata has to get.
template <>
bool permit(const Access& access, Exchange<DescribeQuorumRequest>& exchange) {
  return (!exchange.peer().forwarder && access.allows(Operation::cluster_action, Resource::cluster)) ||
         require(access, exchange, Operation::describe, Resource::cluster);
}

template <>
bool permit(const Access& access, Exchange<AlterReplicaLogDirsRequest>& exchange) {
  using Answer = AlterReplicaLogDirsResponse::AlterReplicaLogDirTopicResult;
  if (access.demand(Operation::alter, Resource::cluster)) {
    return audit(access, exchange, exchange.request.dirs, [](const auto& directory) {
      std::string text = "to " + directory.path;
      for (const auto& topic : directory.topics | std::views::take(50)) text += ", " + topic.name;
      return text;
    });
  }
  AlterReplicaLogDirsResponse refusal;
  for (const auto& directory : exchange.request.dirs) {
    for (const auto& topic : directory.topics)
      refusal.results.push_back(
          fail_partitions(Answer{topic.name}, topic.partitions, ErrorCode::cluster_authorization_failed));
  }
  exchange.reply(refusal);
  return false;
}

template <>
bool permit(const Access& access, Exchange<ElectLeadersRequest>& exchange) {
  const ElectLeadersRequest& request = exchange.request;
  const char* kind = request.election_type == 0 ? "preferred" : "unclean";
  if (access.demand(Operation::alter, Resource::cluster)) {
    if (!request.topic_partitions)
      return audit(access, exchange, fmt::format("{}, for all partitions", kind));
    return audit(access, exchange, *request.topic_partitions, [kind](const auto& topic) {
      return fmt::format("{}, for {} {}", kind, topic.topic, topic.partitions);
    });
  }
  ElectLeadersResponse refusal{.error_code = ErrorCode::cluster_authorization_failed};
  for (size_t i = 0; request.topic_partitions && i < request.topic_partitions->size(); ++i) {
    const auto& [name, indexes] = (*request.topic_partitions)[i];
    refusal.replica_election_results.push_back({name});
    for (const int32_t index : indexes)
      refusal.replica_election_results.back().partition_result.push_back(
          {index, refusal.error_code, denial_message});
  }
  exchange.reply(refusal);
  return false;
}

template <>
bool permit(const Access& access, Exchange<AlterPartitionReassignmentsRequest>& exchange) {
  return require_altering(access, exchange) &&
         audit(access, exchange, exchange.request.topics, [](const auto& topic) {
           std::string text = topic.name;
           for (const auto& [index, replicas] : topic.partitions | std::views::take(50))
             text += replicas
                         ? fmt::format(", {} to {}", index, fmt::join(*replicas | std::views::take(10), ","))
                         : fmt::format(", {} cancelled", index);
           return text;
         });
}

template <>
bool permit(const Access& access, Exchange<UpdateFeaturesRequest>& exchange) {
  return require_altering(access, exchange) &&
         audit(access, exchange, exchange.request.feature_updates, [](const auto& update) {
           return fmt::format("{}={}", update.feature, update.max_version_level);
         });
}

template <>
bool permit(const Access& access, Exchange<UnregisterBrokerRequest>& exchange) {
  return require_altering(access, exchange) &&
         audit(access, exchange, fmt::format("broker {}", exchange.request.broker_id));
}

template <>
bool permit(const Access& access, Exchange<UnregisterControllerRequest>& exchange) {
  return require_altering(access, exchange) &&
         audit(access, exchange, fmt::format("controller {}", exchange.request.controller_id));
}

template <>
bool permit(const Access& access, Exchange<AddRaftVoterRequest>& exchange) {
  return require_altering(access, exchange) &&
         audit(access, exchange, fmt::format("controller {}", exchange.request.voter_id));
}

template <>
bool permit(const Access& access, Exchange<RemoveRaftVoterRequest>& exchange) {
  return require_altering(access, exchange) &&
         audit(access, exchange, fmt::format("controller {}", exchange.request.voter_id));
}

template <>
bool permit(const Access& access, Exchange<SetBrokerDutyRequest>& exchange) {
  const auto duty = static_cast<metadata::Duty>(exchange.request.duty);
  const char* verb = duty == metadata::Duty::full      ? "resume"
                     : duty == metadata::Duty::drained ? "drain"
                                                       : "decommission";
  return require_altering(access, exchange) &&
         audit(access, exchange, fmt::format("{} broker {}", verb, exchange.request.broker_id));
}

template <>
bool permit(const Access& access, Exchange<SetReplicaCountRequest>& exchange) {
  return require_altering(access, exchange) &&
         audit(access, exchange, fmt::format("{} to {}", exchange.request.topic, exchange.request.count));
}

}  // namespace skidway::broker
