// The broker of a node, seen from the control loop: it recovers the log directories, sets a `Broker` up on
// each data loop, and feeds them metadata and connections.
#pragma once

#include <memory>
#include <vector>

#include "broker/broker.h"
#include "broker/controller_link.h"
#include "broker/replica_reporter.h"
#include "broker/size_reporter.h"
#include "node/directory_keeper.h"
#include "node/node.h"
#include "node/rooms.h"
#include "node/storage.h"
#include "replication/isr_channel.h"
#include "runtime/task.h"

namespace skidway::node {

class BrokerRole {
 public:
  // The references outlive it. `on_failure` is called on the control loop.
  BrokerRole(const Resources& resources, const config::Settings& settings, const Storage& storage,
             Rooms& rooms, raft::Quorum& quorum, runtime::Callback<Error> on_failure);

  // Recovers the logs, which may take long, and hands them to their loops.
  runtime::Task<Result<>> open();
  // As `open` found them.
  const std::vector<Uuid>& online_directories() const { return online_directories_; }
  BrokerEpoch previous_epoch() const { return previous_epoch_; }

  // `image` holds this incarnation's registration. Images before that are ignored.
  void begin(BrokerEpoch epoch, const std::shared_ptr<const metadata::Image>& image,
             DirectoryKeeper::Events events);
  void publish(const std::shared_ptr<const metadata::Image>& image, const metadata::Delta& delta);
  void report_sizes();
  void set_in_contact(bool in_contact);
  void admit(const std::string& listener, std::unique_ptr<runtime::Socket> socket,
             std::shared_ptr<const rpc::Gate> gate);

  // Closes the connections and the logs, and marks the directories as stopped cleanly.
  runtime::Task<Result<>> close();

 private:
  using Setup = replication::ReplicaSet::Setup;

  // Touched only on its loop, except to adopt a connection.
  struct Share {
    std::unique_ptr<broker::Broker> broker;
    std::unique_ptr<rpc::Sessions> sessions;
  };

  std::vector<Setup> share_out(std::vector<replication::LogDirectory> directories);
  Setup setup_for(size_t number);

  const Resources& resources_;
  runtime::Loop& loop_;
  const config::Settings& settings_;
  const Storage& storage_;
  Rooms& rooms_;
  const raft::Quorum& quorum_;
  std::vector<Uuid> online_directories_;
  BrokerEpoch previous_epoch_, epoch_;
  rpc::MemoryBudget budget_;
  broker::ControllerLink controller_;
  replication::IsrChannel isr_channel_;
  broker::BrokerNode shared_;
  broker::ReplicaReporter reporter_;
  broker::SizeReporter size_reporter_;
  std::shared_ptr<replication::Throttles> throttles_ = std::make_shared<replication::Throttles>();
  std::vector<Share> shares_;
  size_t next_share_ = 0;
  bool closing_ = false;
  DirectoryKeeper directories_;
};

}  // namespace skidway::node
