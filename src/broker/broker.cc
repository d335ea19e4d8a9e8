#include "broker/broker.h"

#include "broker/transaction_gate.h"
#include "broker/transaction_link.h"
#include "coordinator/group/groups.h"
#include "replication/fetch_sessions.h"
#include "replication/housekeeper.h"

namespace skidway::broker {

Broker::Broker(runtime::Loop& loop, BrokerNode& node, replication::ReplicaSet::Setup setup)
    : node_(node),
      number_(setup.loop_number),
      replicas_(loop, node.settings, std::move(setup)),
      authorizer_(loop, node.settings.given, [this]() -> const metadata::Image& { return image(); }),
      fetch_sessions_(
          std::make_unique<replication::FetchSessions>(replicas_, node.replica_sets, node.settings)),
      groups_(std::make_unique<coordinator::Groups>(replicas_, node.settings)),
      transaction_link_(std::make_unique<TransactionLink>(*this)),
      transactions_(
          std::make_unique<coordinator::Transactions>(replicas_, *transaction_link_, node.settings)),
      transaction_gate_(std::make_unique<TransactionGate>(replicas_, *transaction_link_)),
      housekeeper_(
          std::make_unique<replication::Housekeeper>(replicas_, node.settings, node.brokers.size())) {
  node.brokers[number_] = this;
  node.replica_sets[number_] = &replicas_;
}

Broker::~Broker() = default;

}  // namespace skidway::broker
