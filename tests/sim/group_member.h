// A simulated consumer. It lives one life after another, each under a new id, and ends each by leaving, by
// vanishing, or by stalling past its session. Now and then it tries to commit for what it has lost.
//
// A deposed coordinator may show an old offset for a while, so a member that finds a commit undone commits
// nothing until it is back. A real loss therefore stops that partition for good.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "sim/group_ledger.h"
#include "sim/route.h"

namespace skidway::sim {

constexpr Millis group_session = 3s;

struct SimulatedGroup {
  enum class Protocol : uint8_t { classic, consumer, either };

  std::string id;
  Protocol protocol = Protocol::classic;
  GroupLedger ledger;
};

class GroupMember {
 public:
  GroupMember(runtime::Loop& loop, const std::vector<Endpoint>& brokers, SimulatedGroup& group,
              std::optional<std::string> instance_id)
      : loop_(loop),
        route_(loop, brokers),
        port_(brokers.front().port),
        group_(group),
        instance_id_(std::move(instance_id)) {}

  runtime::Task<> run();

 private:
  // Asks the coordinator once.
  template <class Request>
  runtime::Task<rpc::Client::Answer<Request>> ask(Request request);
  // Returns whether there is none.
  bool note_error(protocol::ErrorCode error);

  runtime::Task<> beat_as_consumer();
  runtime::Task<> beat_as_classic();
  runtime::Task<> join_and_sync();
  runtime::Task<> leave(bool classic);
  runtime::Task<> check_and_commit(Tenure* tenure);
  runtime::Task<> commit(Tenure* tenure);
  void own(const std::vector<int32_t>& partitions, int32_t epoch);
  void lose_all();

  runtime::Loop& loop_;
  Route route_;
  decltype(Endpoint::port) port_;
  SimulatedGroup& group_;
  std::optional<std::string> instance_id_;
  std::unique_ptr<rpc::Client> coordinator_;
  Uuid topic_id_;

  std::string id_;
  int32_t epoch_ = 0;  // 0 while it has to join.
  bool by_pattern_ = false;
  std::map<int32_t, Tenure> tenures_;
  std::vector<Tenure> former_;
};

}  // namespace skidway::sim
