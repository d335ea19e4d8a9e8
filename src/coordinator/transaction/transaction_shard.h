// The state machine of one partition of __transaction_state. It applies the rules of transaction.h, holds
// each answer back until what it rests on has committed, and sees every decided transaction to its end.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "config/settings.h"
#include "coordinator/shard.h"
#include "coordinator/transaction/host.h"
#include "coordinator/transaction/transaction.h"

namespace skidway::coordinator {

class TransactionShard final : public StateMachine {
 public:
  using Rule = std::move_only_function<Ruling(const Transaction&, const Circumstances&)>;
  // With who the producer is from now on, unless there is an error.
  using Reply = runtime::Callback<ErrorCode, Producer>;

  TransactionShard(Shard& shard, TransactionHost& host, const config::Settings& settings);

  Result<> replay(const StateRecord& record) override;
  void on_loaded() override;
  void on_unloaded() override;

  LeaderEpoch epoch() const { return shard_.epoch(); }
  // `reply` may be called within this call.
  void apply(std::string id, Rule rule, Reply reply);

  // Null if there is none.
  const Transaction* find(const std::string& id) const;
  void for_each(const std::function<void(const std::string&, const Transaction&)>& visit) const;

 private:
  struct Request {
    std::string id;
    Rule rule;
    Reply reply;
  };
  struct Entry {
    explicit Entry(runtime::Loop& loop) : timer(loop), patience(loop) {}

    Transaction transaction;
    // Of its last record.
    uint64_t batch = 0;
    // For the timeout, or for sending markers again.
    runtime::Timer timer;

    // Known while the markers are on their way.
    Offset decision;
    // The partitions without one, with the leader's epoch if a request is under way.
    std::map<TopicPartition, LeaderEpoch> unmarked;
    ErrorCode last_refusal = ErrorCode::none;
    Instant warn_at;
    std::vector<Request> parked;
    runtime::Timer patience;
  };
  using Entries = std::map<std::string, Entry>;

  int16_t level() const;
  void run(Request request);
  ErrorCode store(const std::string& id, Transaction next);
  void refuse(Request request, ErrorCode verdict);
  void park(Request request);
  void await_id(Request request);
  // Sets in motion what its state asks for.
  void watch(const std::string& id, Entry& entry);
  void abort_overdue(const std::string& id);
  void expire_from(const std::string& first);

  // Markers: transaction_shard_markers.cc.
  void begin_markers(const std::string& id, Entry& entry);
  void send_markers(const std::string& id, Entry& entry);
  void note_receipts(const std::string& id, const Markers& sent, const TransactionHost::Receipts& receipts);
  void finish(const std::string& id, Entry& entry);

  Shard& shard_;
  runtime::Loop& loop_;
  TransactionHost& host_;
  const config::Settings& settings_;
  Entries entries_;
  ProducerId spare_id_;
  // Each has asked the host for one id.
  Queue<Request> awaiting_id_;
  runtime::Timer expiry_;
  runtime::Lifetime lifetime_;
};

}  // namespace skidway::coordinator
