// A broker's share of one loop: the replicas, groups and transactions that live there, and all that the
// handlers of the connections there can reach.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "broker/authorizer.h"
#include "config/settings.h"
#include "protocol/batch_validation.h"
#include "replication/replica_set.h"

namespace skidway::replication {
class FetchSessions;
class Housekeeper;
}  // namespace skidway::replication
namespace skidway::coordinator {
class Groups;
class Transactions;
}  // namespace skidway::coordinator

namespace skidway::broker {

using protocol::ErrorCode;

class Broker;
class ControllerLink;
class TransactionGate;
class TransactionLink;

// What all loops share. Only `kraft_version` changes once they serve.
struct BrokerNode {
  const config::Settings& settings;
  std::string cluster_id;
  ControllerLink& controller;
  // Both in the order of `replication::home_of`.
  std::vector<Broker*> brokers;
  std::vector<replication::ReplicaSet*> replica_sets;
  std::atomic<int16_t> kraft_version = 0;
};

class Broker {
 public:
  // `node.brokers` and `node.replica_sets` have their full size; this fills in its own place.
  Broker(runtime::Loop& loop, BrokerNode& node, replication::ReplicaSet::Setup setup);
  ~Broker();

  runtime::Loop& loop() const { return replicas_.loop(); }
  const config::Settings& settings() const { return node_.settings; }
  const std::string& cluster_id() const { return node_.cluster_id; }
  int16_t kraft_version() const { return node_.kraft_version; }
  const metadata::Image& image() const { return replicas_.image(); }
  ControllerLink& controller() const { return node_.controller; }
  Access access(const rpc::Request& request) { return {authorizer_, request}; }
  replication::ReplicaSet& replicas() { return replicas_; }
  replication::FetchSessions& fetch_sessions() { return *fetch_sessions_; }
  coordinator::Groups& groups() { return *groups_; }
  coordinator::Transactions& transactions() { return *transactions_; }
  TransactionGate& transaction_gate() { return *transaction_gate_; }
  protocol::BatchValidator& validator() { return validator_; }

  std::span<Broker* const> all() const { return node_.brokers; }
  Broker& home_of(std::string_view topic, int32_t partition) const {
    return *all()[replication::home_of(topic, partition, all().size())];
  }

  // Runs `work(there, answer)` on the loop of `there`, and `done` back here with what `answer` was given.
  // Where that is this loop, both may run within this call. `work` must own all that it touches.
  template <class Answer, class Work, class Done>
  void ask(Broker& there, Work work, Done done) {
    if (&there == this) return work(there, runtime::Callback<Answer>(std::move(done)));
    runtime::Callback<Answer> answer = runtime::return_to(loop(), std::move(done));
    there.loop().post([&there, work = std::move(work), answer = std::move(answer)]() mutable {
      work(there, std::move(answer));
    });
  }

 private:
  const BrokerNode& node_;
  size_t number_;
  replication::ReplicaSet replicas_;
  Authorizer authorizer_;
  protocol::BatchValidator validator_;
  std::unique_ptr<replication::FetchSessions> fetch_sessions_;
  std::unique_ptr<coordinator::Groups> groups_;
  std::unique_ptr<TransactionLink> transaction_link_;
  std::unique_ptr<coordinator::Transactions> transactions_;
  std::unique_ptr<TransactionGate> transaction_gate_;
  std::unique_ptr<replication::Housekeeper> housekeeper_;
};

}  // namespace skidway::broker
