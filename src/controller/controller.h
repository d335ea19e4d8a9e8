// The KRaft controller of one node, on the control loop. It is active while its node leads the quorum, and
// answers NOT_CONTROLLER otherwise.
//
// It decides on a state that includes its own uncommitted records, so every reply waits until all that came
// before it is committed, and has been published by the loader. Losing leadership drops that state.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "config/settings.h"
#include "controller/probes.h"
#include "metadata/loader.h"
#include "protocol/messages/allocate_producer_ids_request.h"
#include "protocol/messages/alter_configs_request.h"
#include "protocol/messages/alter_partition_reassignments_request.h"
#include "protocol/messages/alter_partition_request.h"
#include "protocol/messages/alter_user_scram_credentials_request.h"
#include "protocol/messages/assign_replicas_to_dirs_request.h"
#include "protocol/messages/broker_heartbeat_request.h"
#include "protocol/messages/broker_registration_request.h"
#include "protocol/messages/controller_registration_request.h"
#include "protocol/messages/create_acls_request.h"
#include "protocol/messages/create_partitions_request.h"
#include "protocol/messages/create_topics_request.h"
#include "protocol/messages/delete_acls_request.h"
#include "protocol/messages/delete_topics_request.h"
#include "protocol/messages/describe_balance_request.h"
#include "protocol/messages/elect_leaders_request.h"
#include "protocol/messages/incremental_alter_configs_request.h"
#include "protocol/messages/list_partition_reassignments_request.h"
#include "protocol/messages/report_log_ends_request.h"
#include "protocol/messages/report_sizes_request.h"
#include "protocol/messages/set_broker_duty_request.h"
#include "protocol/messages/set_replica_count_request.h"
#include "protocol/messages/unregister_broker_request.h"
#include "protocol/messages/unregister_controller_request.h"
#include "protocol/messages/update_features_request.h"
#include "raft/quorum.h"

namespace skidway::controller {

class Term;

// Give it to `Quorum::add_listener`, after the loader.
class Controller final : public raft::Listener {
 public:
  template <class Request>
  using Reply = runtime::Callback<typename Request::Response>;

  // `bootstrap_records` are the framed metadata records of bootstrap.checkpoint, with which an empty log is
  // begun. `on_failure` is called if they are needed and unusable. The references outlive the controller.
  Controller(runtime::Loop& loop, const config::Settings& settings, raft::Quorum& quorum,
             const metadata::Loader& loader, std::string cluster_id, std::vector<Bytes> bootstrap_records,
             runtime::Callback<Error> on_failure);
  ~Controller() override;

  bool active() const { return term_ != nullptr; }

  // A reply may come at once or later. CreateTopics with a replication factor of -1 gets the default count,
  // and may wait a few seconds for brokers that are starting.
  void handle(protocol::BrokerRegistrationRequest request, int16_t version,
              Reply<protocol::BrokerRegistrationRequest> reply);
  void handle(protocol::BrokerHeartbeatRequest request, int16_t version,
              Reply<protocol::BrokerHeartbeatRequest> reply);
  void handle(protocol::ControllerRegistrationRequest request, int16_t version,
              Reply<protocol::ControllerRegistrationRequest> reply);
  void handle(protocol::UnregisterControllerRequest request, int16_t version,
              Reply<protocol::UnregisterControllerRequest> reply);
  void handle(protocol::UpdateFeaturesRequest request, int16_t version,
              Reply<protocol::UpdateFeaturesRequest> reply);
  void handle(protocol::AllocateProducerIdsRequest request, int16_t version,
              Reply<protocol::AllocateProducerIdsRequest> reply);
  void handle(protocol::AlterPartitionRequest request, int16_t version,
              Reply<protocol::AlterPartitionRequest> reply);
  void handle(protocol::AssignReplicasToDirsRequest request, int16_t version,
              Reply<protocol::AssignReplicasToDirsRequest> reply);
  void handle(protocol::CreateTopicsRequest request, int16_t version,
              Reply<protocol::CreateTopicsRequest> reply);
  void handle(protocol::CreatePartitionsRequest request, int16_t version,
              Reply<protocol::CreatePartitionsRequest> reply);
  void handle(protocol::DeleteTopicsRequest request, int16_t version,
              Reply<protocol::DeleteTopicsRequest> reply);
  void handle(protocol::AlterConfigsRequest request, int16_t version,
              Reply<protocol::AlterConfigsRequest> reply);
  void handle(protocol::IncrementalAlterConfigsRequest request, int16_t version,
              Reply<protocol::IncrementalAlterConfigsRequest> reply);
  void handle(protocol::AlterUserScramCredentialsRequest request, int16_t version,
              Reply<protocol::AlterUserScramCredentialsRequest> reply);
  void handle(protocol::ElectLeadersRequest request, int16_t version,
              Reply<protocol::ElectLeadersRequest> reply);
  void handle(protocol::ListPartitionReassignmentsRequest request, int16_t version,
              Reply<protocol::ListPartitionReassignmentsRequest> reply);

  void handle(protocol::ReportLogEndsRequest request, int16_t version,
              Reply<protocol::ReportLogEndsRequest> reply);

  void handle(protocol::AlterPartitionReassignmentsRequest request, int16_t version,
              Reply<protocol::AlterPartitionReassignmentsRequest> reply);
  void handle(protocol::UnregisterBrokerRequest request, int16_t version,
              Reply<protocol::UnregisterBrokerRequest> reply);
  void handle(protocol::SetBrokerDutyRequest request, int16_t version,
              Reply<protocol::SetBrokerDutyRequest> reply);
  void handle(protocol::SetReplicaCountRequest request, int16_t version,
              Reply<protocol::SetReplicaCountRequest> reply);
  void handle(protocol::DescribeBalanceRequest request, int16_t version,
              Reply<protocol::DescribeBalanceRequest> reply);
  void handle(protocol::ReportSizesRequest request, int16_t version,
              Reply<protocol::ReportSizesRequest> reply);

  void handle(protocol::CreateAclsRequest request, int16_t version, Reply<protocol::CreateAclsRequest> reply);
  void handle(protocol::DeleteAclsRequest request, int16_t version, Reply<protocol::DeleteAclsRequest> reply);

  void on_snapshot(const raft::Snapshot& snapshot) override;
  void on_commit(const raft::CommittedBatch& batch) override;
  void on_caught_up() override;
  void on_leadership(raft::Leadership leadership) override;

 private:
  void fence_the_dead();

  runtime::Loop& loop_;
  const config::Settings& settings_;
  raft::Quorum& quorum_;
  const metadata::Loader& loader_;
  std::string cluster_id_;
  std::vector<Bytes> bootstrap_records_;
  runtime::Callback<Error> on_failure_;
  std::unique_ptr<Term> term_;
  Probes probes_;
};

}  // namespace skidway::controller
