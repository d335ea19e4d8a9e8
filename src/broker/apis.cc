#include "broker/apis.h"

#include <algorithm>
#include <array>

#include "broker/access/rules.h"
#include "broker/control_plane.h"
#include "broker/controller_link.h"
#include "broker/handlers.h"
#include "controller/controller.h"
#include "protocol/messages/add_offsets_to_txn_request.h"
#include "protocol/messages/add_partitions_to_txn_request.h"
#include "protocol/messages/add_raft_voter_request.h"
#include "protocol/messages/allocate_producer_ids_request.h"
#include "protocol/messages/alter_configs_request.h"
#include "protocol/messages/alter_partition_reassignments_request.h"
#include "protocol/messages/alter_partition_request.h"
#include "protocol/messages/alter_replica_log_dirs_request.h"
#include "protocol/messages/api_versions_request.h"
#include "protocol/messages/assign_replicas_to_dirs_request.h"
#include "protocol/messages/begin_quorum_epoch_request.h"
#include "protocol/messages/broker_heartbeat_request.h"
#include "protocol/messages/broker_registration_request.h"
#include "protocol/messages/consumer_group_describe_request.h"
#include "protocol/messages/consumer_group_heartbeat_request.h"
#include "protocol/messages/controller_registration_request.h"
#include "protocol/messages/create_acls_request.h"
#include "protocol/messages/create_partitions_request.h"
#include "protocol/messages/create_topics_request.h"
#include "protocol/messages/delete_acls_request.h"
#include "protocol/messages/delete_groups_request.h"
#include "protocol/messages/delete_records_request.h"
#include "protocol/messages/delete_topics_request.h"
#include "protocol/messages/describe_acls_request.h"
#include "protocol/messages/describe_balance_request.h"
#include "protocol/messages/describe_cluster_request.h"
#include "protocol/messages/describe_configs_request.h"
#include "protocol/messages/describe_groups_request.h"
#include "protocol/messages/describe_log_dirs_request.h"
#include "protocol/messages/describe_producers_request.h"
#include "protocol/messages/describe_quorum_request.h"
#include "protocol/messages/describe_topic_partitions_request.h"
#include "protocol/messages/describe_transactions_request.h"
#include "protocol/messages/describe_user_scram_credentials_request.h"
#include "protocol/messages/elect_leaders_request.h"
#include "protocol/messages/end_quorum_epoch_request.h"
#include "protocol/messages/end_txn_request.h"
#include "protocol/messages/envelope_request.h"
#include "protocol/messages/fetch_request.h"
#include "protocol/messages/fetch_snapshot_request.h"
#include "protocol/messages/find_coordinator_request.h"
#include "protocol/messages/found_cluster_request.h"
#include "protocol/messages/heartbeat_request.h"
#include "protocol/messages/incremental_alter_configs_request.h"
#include "protocol/messages/init_producer_id_request.h"
#include "protocol/messages/join_group_request.h"
#include "protocol/messages/leave_group_request.h"
#include "protocol/messages/list_config_resources_request.h"
#include "protocol/messages/list_groups_request.h"
#include "protocol/messages/list_offsets_request.h"
#include "protocol/messages/list_partition_reassignments_request.h"
#include "protocol/messages/list_transactions_request.h"
#include "protocol/messages/metadata_request.h"
#include "protocol/messages/offset_commit_request.h"
#include "protocol/messages/offset_delete_request.h"
#include "protocol/messages/offset_fetch_request.h"
#include "protocol/messages/offset_for_leader_epoch_request.h"
#include "protocol/messages/produce_request.h"
#include "protocol/messages/remove_raft_voter_request.h"
#include "protocol/messages/report_log_ends_request.h"
#include "protocol/messages/report_sizes_request.h"
#include "protocol/messages/sasl_authenticate_request.h"
#include "protocol/messages/sasl_handshake_request.h"
#include "protocol/messages/set_broker_duty_request.h"
#include "protocol/messages/set_replica_count_request.h"
#include "protocol/messages/sync_group_request.h"
#include "protocol/messages/txn_offset_commit_request.h"
#include "protocol/messages/unregister_broker_request.h"
#include "protocol/messages/update_raft_voter_request.h"
#include "protocol/messages/vote_request.h"
#include "protocol/messages/write_txn_markers_request.h"
#include "raft/leader_channel.h"

namespace skidway::broker {
namespace {

// A `screening` handler answers part of a request, and forwards the rest.
enum class By : uint8_t { nobody, handler, screening, forwarding, quorum, controller };

// What the sender must be allowed. The middle three are operations on the cluster, and `own_rule` is in
// access/. A forwarded request is judged by the controller, and the quorum serves only nodes unless its API
// has a rule.
enum class Needs : uint8_t { nothing, in_handler, cluster_action, describe, describe_configs, own_rule };

template <By by, Needs needs, class Server, class Request>
bool is_permitted(Server& server, Exchange<Request>& exchange) {
  if constexpr (needs == Needs::nothing || by == By::forwarding ||
                (needs == Needs::in_handler && by == By::handler)) {
    return true;
  } else if constexpr (needs == Needs::own_rule) {
    return permit(server.access(exchange.raw), exchange);
  } else {
    constexpr Operation operation = needs == Needs::describe           ? Operation::describe
                                    : needs == Needs::describe_configs ? Operation::describe_configs
                                                                       : Operation::cluster_action;
    return require(server.access(exchange.raw), exchange, operation, Resource::cluster);
  }
}

template <class Request, By by, Needs needs, class Server>
void serve(Server& server, rpc::Request raw) {
  // ApiVersions answers a version that it lacks, and whose fields it therefore cannot read.
  Result<Request> request =
      raw.version() > Request::max_version ? Request() : protocol::decode<Request>(raw.body, raw.version());
  if (!request) return raw.reply(rpc::Reply::refuse(std::move(request.error().message)));
  Exchange<Request> exchange{std::move(*request), std::move(raw)};
  if (!is_permitted<by, needs>(server, exchange)) return;
  if constexpr (by == By::handler || by == By::screening) {
    handle(server, std::move(exchange));
  } else if constexpr (by == By::forwarding) {
    server.controller().forward(server.loop(), std::move(exchange.raw));
  } else if constexpr (by == By::quorum) {
    server.quorum.handle(std::move(exchange.request), exchange.version(), exchange.take_reply());
  } else {
    const int16_t version = exchange.version();
    server.controller.handle(
        std::move(exchange.request), version,
        [version, send = std::move(exchange.raw.reply)](const typename Request::Response& response) mutable {
          rpc::Reply reply = rpc::Reply::of(protocol::encode(response, version));
          reply.misdirected = raft::not_controller(response);
          send(std::move(reply));
        });
  }
}

template <class Request, By on_broker, By on_controller, Needs needs>
constexpr Api row() {
  Api api{Request::api_key,
          Request::min_version,
          Request::max_version,
          nullptr,
          nullptr,
          on_broker == By::forwarding || on_broker == By::screening};
  if constexpr (on_broker != By::nobody) api.on_broker = serve<Request, on_broker, needs, Broker>;
  if constexpr (on_controller != By::nobody)
    api.on_controller = serve<Request, on_controller, needs, ControlPlane>;
  return api;
}

// The request, who serves it on a broker's listener and who on a controller's, and for whom.
constexpr std::array table{
    row<protocol::ProduceRequest, By::handler, By::nobody, Needs::in_handler>(),
    row<protocol::FetchRequest, By::handler, By::quorum, Needs::in_handler>(),
    row<protocol::ListOffsetsRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::MetadataRequest, By::handler, By::nobody, Needs::in_handler>(),
    row<protocol::OffsetCommitRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::OffsetFetchRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::FindCoordinatorRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::JoinGroupRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::HeartbeatRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::LeaveGroupRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::SyncGroupRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::DescribeGroupsRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::ListGroupsRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::SaslHandshakeRequest, By::handler, By::handler, Needs::nothing>(),
    row<protocol::ApiVersionsRequest, By::handler, By::handler, Needs::nothing>(),
    row<protocol::CreateTopicsRequest, By::forwarding, By::controller, Needs::own_rule>(),
    row<protocol::DeleteTopicsRequest, By::forwarding, By::controller, Needs::own_rule>(),
    row<protocol::DeleteRecordsRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::InitProducerIdRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::OffsetForLeaderEpochRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::AddPartitionsToTxnRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::AddOffsetsToTxnRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::EndTxnRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::WriteTxnMarkersRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::TxnOffsetCommitRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::DescribeAclsRequest, By::handler, By::handler, Needs::describe>(),
    row<protocol::CreateAclsRequest, By::forwarding, By::controller, Needs::own_rule>(),
    row<protocol::DeleteAclsRequest, By::forwarding, By::controller, Needs::own_rule>(),
    row<protocol::DescribeConfigsRequest, By::handler, By::handler, Needs::own_rule>(),
    row<protocol::AlterConfigsRequest, By::screening, By::handler, Needs::own_rule>(),
    row<protocol::AlterReplicaLogDirsRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::DescribeLogDirsRequest, By::handler, By::nobody, Needs::describe>(),
    row<protocol::SaslAuthenticateRequest, By::handler, By::handler, Needs::nothing>(),
    row<protocol::CreatePartitionsRequest, By::forwarding, By::controller, Needs::own_rule>(),
    row<protocol::DeleteGroupsRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::ElectLeadersRequest, By::forwarding, By::controller, Needs::own_rule>(),
    row<protocol::IncrementalAlterConfigsRequest, By::screening, By::handler, Needs::own_rule>(),
    row<protocol::AlterPartitionReassignmentsRequest, By::forwarding, By::controller, Needs::own_rule>(),
    row<protocol::ListPartitionReassignmentsRequest, By::forwarding, By::controller, Needs::describe>(),
    row<protocol::OffsetDeleteRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::DescribeUserScramCredentialsRequest, By::handler, By::handler, Needs::own_rule>(),
    row<protocol::AlterUserScramCredentialsRequest, By::forwarding, By::controller, Needs::own_rule>(),
    row<protocol::VoteRequest, By::nobody, By::quorum, Needs::cluster_action>(),
    row<protocol::BeginQuorumEpochRequest, By::nobody, By::quorum, Needs::cluster_action>(),
    row<protocol::EndQuorumEpochRequest, By::nobody, By::quorum, Needs::cluster_action>(),
    row<protocol::DescribeQuorumRequest, By::forwarding, By::quorum, Needs::own_rule>(),
    row<protocol::AlterPartitionRequest, By::nobody, By::controller, Needs::cluster_action>(),
    row<protocol::UpdateFeaturesRequest, By::forwarding, By::controller, Needs::own_rule>(),
    row<protocol::EnvelopeRequest, By::nobody, By::handler, Needs::cluster_action>(),
    row<protocol::FetchSnapshotRequest, By::nobody, By::quorum, Needs::cluster_action>(),
    row<protocol::DescribeClusterRequest, By::handler, By::handler, Needs::in_handler>(),
    row<protocol::DescribeProducersRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::BrokerRegistrationRequest, By::nobody, By::controller, Needs::cluster_action>(),
    row<protocol::BrokerHeartbeatRequest, By::nobody, By::controller, Needs::cluster_action>(),
    row<protocol::UnregisterBrokerRequest, By::forwarding, By::controller, Needs::own_rule>(),
    row<protocol::DescribeTransactionsRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::ListTransactionsRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::AllocateProducerIdsRequest, By::nobody, By::controller, Needs::cluster_action>(),
    row<protocol::ConsumerGroupHeartbeatRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::ConsumerGroupDescribeRequest, By::handler, By::nobody, Needs::own_rule>(),
    row<protocol::ControllerRegistrationRequest, By::nobody, By::controller, Needs::cluster_action>(),
    row<protocol::AssignReplicasToDirsRequest, By::nobody, By::controller, Needs::cluster_action>(),
    row<protocol::ListConfigResourcesRequest, By::handler, By::nobody, Needs::describe_configs>(),
    row<protocol::DescribeTopicPartitionsRequest, By::handler, By::nobody, Needs::in_handler>(),
    row<protocol::AddRaftVoterRequest, By::forwarding, By::quorum, Needs::own_rule>(),
    row<protocol::RemoveRaftVoterRequest, By::forwarding, By::quorum, Needs::own_rule>(),
    row<protocol::UpdateRaftVoterRequest, By::nobody, By::quorum, Needs::cluster_action>(),
    row<protocol::UnregisterControllerRequest, By::forwarding, By::controller, Needs::own_rule>(),
    row<protocol::FoundClusterRequest, By::nobody, By::handler, Needs::cluster_action>(),
    row<protocol::ReportLogEndsRequest, By::nobody, By::controller, Needs::cluster_action>(),
    row<protocol::DescribeBalanceRequest, By::forwarding, By::controller, Needs::describe>(),
    row<protocol::SetBrokerDutyRequest, By::forwarding, By::controller, Needs::own_rule>(),
    row<protocol::SetReplicaCountRequest, By::forwarding, By::controller, Needs::own_rule>(),
    row<protocol::ReportSizesRequest, By::nobody, By::controller, Needs::cluster_action>(),
};

template <class Server>
void dispatch_to(Server& server, void (*Api::*column)(Server&, rpc::Request), std::string_view listener,
                 rpc::Request request) {
  const Api* api = find_api(request.api_key());
  if (api == nullptr || api->*column == nullptr) {
    return request.reply(rpc::Reply::refuse(
        fmt::format("it sent a request with API key {} ({}), which {} listener does not serve",
                    request.header.request_api_key, api_name(request.api_key()), listener)));
  }
  if (!api->serves(request.version()) && api->key != protocol::ApiKey::api_versions) {
    return request.reply(rpc::Reply::refuse(
        fmt::format("it sent version {} of {}, and only {} to {} are served", request.version(),
                    api_name(api->key), api->min_version, api->max_version)));
  }
  (api->*column)(server, std::move(request));
}

}  // namespace

std::span<const Api> apis() { return table; }

const Api* find_api(protocol::ApiKey key) {
  const auto* found = std::ranges::find(table, key, &Api::key);
  return found == table.end() ? nullptr : found;
}

void dispatch(Broker& broker, rpc::Request request) {
  dispatch_to(broker, &Api::on_broker, "a broker's", std::move(request));
}

void dispatch(ControlPlane& plane, rpc::Request request) {
  dispatch_to(plane, &Api::on_controller, "a controller's", std::move(request));
}

}  // namespace skidway::broker
