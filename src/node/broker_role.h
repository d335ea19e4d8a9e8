// The broker of a node, seen from the control loop: it recovers the log directories, sets a `Broker` up on
// each data loop, feeds them metadata and connections, and keeps the directories' checkpoints.
#pragma once

#include <memory>
#include <vector>

#include "broker/broker.h"
#include "broker/controller_link.h"
#include "broker/replica_reporter.h"
#include "node/node.h"
#include "node/storage.h"
#include "replication/isr_channel.h"
#include "runtime/task.h"

namespace skidway::node {

class BrokerRole {
 public:
  // The references outlive it. `on_failure` is called on the control loop.
  BrokerRole(const Resources& resources, const config::Settings& settings, const Storage& storage,
             raft::Quorum& quorum, runtime::Callback<Error> on_failure);

  // Recovers the logs, which may take long, and hands them to their loops.
  runtime::Task<Result<>> open();
  const std::vector<Uuid>& directory_ids() const { return directory_ids_; }
  BrokerEpoch previous_epoch() const { return previous_epoch_; }

  // `image` holds this incarnation's registration. Images before that are ignored.
  void begin(BrokerEpoch epoch, const std::shared_ptr<const metadata::Image>& image);
  void publish(const std::shared_ptr<const metadata::Image>& image, const metadata::Delta& delta);
  void set_in_contact(bool in_contact);
  // `report` is told every second whether all loops get their writes done.
  void watch_disks(runtime::Callback<bool> report) { tasks_.spawn(keep_watching_disks(std::move(report))); }
  void admit(const std::string& listener, std::unique_ptr<runtime::Socket> socket);

  // Closes the connections and the logs, and marks the directories as stopped cleanly.
  runtime::Task<Result<>> close();

 private:
  using Offsets = replication::ReplicaSet::Offsets;
  using Setup = replication::ReplicaSet::Setup;

  // Touched only on its loop, except to adopt a connection.
  struct Share {
    std::unique_ptr<broker::Broker> broker;
    std::unique_ptr<rpc::Sessions> sessions;
  };

  std::vector<Setup> share_out(std::vector<log::RecoveredDirectory> recovered);
  Setup setup_for(size_t number);
  runtime::Task<Result<Offsets>> gather_offsets(bool closing);
  runtime::Task<> keep_checkpoints();
  runtime::Task<> keep_watching_disks(runtime::Callback<bool> report);
  void ask_after_disk(size_t number);
  // Runs `write(disk, path, offsets)` for each directory, in the pool.
  template <class Write>
  runtime::Task<Result<>> write_each(Offsets offsets, Write write);

  const Resources& resources_;
  runtime::Loop& loop_;
  const config::Settings& settings_;
  const raft::Quorum& quorum_;
  runtime::Callback<Error> on_failure_;
  std::vector<Uuid> directory_ids_;
  BrokerEpoch previous_epoch_, epoch_;
  rpc::MemoryBudget budget_;
  broker::ControllerLink controller_;
  replication::IsrChannel isr_channel_;
  broker::BrokerNode shared_;
  broker::ReplicaReporter reporter_;
  std::vector<Share> shares_;
  // For each loop: how many checks ago it was asked after its disk, and what it last answered.
  struct DiskCheck {
    int unanswered = 0;
    Duration stall{};
  };
  std::vector<DiskCheck> disk_checks_;
  size_t next_share_ = 0;
  bool closing_ = false;
  runtime::Job interrupt_wait_;
  runtime::Future<> checkpoints_ended_;
  runtime::TaskScope tasks_;
};

}  // namespace skidway::node
