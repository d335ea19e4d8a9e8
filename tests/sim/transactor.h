// A transactional producer that commits, aborts and walks away, under either protocol. Some of its requests
// come again much later, and some records arrive after their transaction has ended.
//
// It takes the care that the older protocol needs: it has its epoch bumped if a request may still be under
// way.
#pragma once

#include <deque>

#include "coordinator/shard.h"
#include "protocol/messages/produce_request.h"
#include "sim/route.h"
#include "sim/transaction_ledger.h"

namespace skidway::sim {

constexpr Millis transaction_timeout = 6s;

class Transactor {
 public:
  Transactor(runtime::Loop& loop, const std::vector<Endpoint>& brokers, TransactionLedger& ledger,
             int32_t owner);

  // It takes the id from whoever has it, after a pause of up to `rest`, for as long as it runs.
  runtime::Task<> run(Duration rest);

 private:
  using ErrorCode = protocol::ErrorCode;

  // Until the answer is final.
  template <class Request, class ErrorOf>
  runtime::Task<typename Request::Response> ask(Route* route, Request request, int16_t version,
                                                bool may_repeat, ErrorOf error_of);
  template <class Request>
  runtime::Task<> send_late(Route route, Request request, int16_t version, Duration delay);

  // Each says whether the producer can go on.
  runtime::Task<bool> init(coordinator::Producer claimed);
  runtime::Task<bool> transact();
  runtime::Task<bool> add(int32_t partition);
  runtime::Task<bool> write(size_t number, bool overwrites);
  runtime::Task<bool> commit_offset(size_t number);
  runtime::Task<bool> abort_before_records(size_t number);
  runtime::Task<bool> end(bool commit);

  protocol::ProduceRequest records(size_t number, const TransactionLedger::Write& write);
  int32_t any_partition() { return static_cast<int32_t>(random_.below(transaction_partitions)); }

  runtime::Loop& loop_;
  runtime::Random& random_;
  TransactionLedger& ledger_;
  int32_t owner_;
  std::string id_;
  Route coordinator_, group_;
  std::deque<Route> leaders_;

  bool newer_protocol_ = false;
  coordinator::Producer producer_;
  std::map<int32_t, int32_t> sequences_;
  bool doubtful_ = false;
  size_t attempt_ = 0;
  runtime::TaskScope strays_;
};

}  // namespace skidway::sim
