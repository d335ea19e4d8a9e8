// The controller while it leads in one epoch: its state with the uncommitted records, the brokers' sessions,
// and the replies that wait. All of it goes when leadership does.
#pragma once

#include <deque>
#include <optional>

#include "controller/balancer.h"
#include "controller/draft.h"
#include "controller/log_ends.h"
#include "controller/probation.h"
#include "metadata/loader.h"
#include "raft/quorum.h"

namespace skidway::controller {

class Term {
 public:
  // Told whether what it waited for has come about. If not, the controller is no longer active.
  using Waiter = runtime::Callback<bool>;

  // Whether the cluster is about to have more active brokers.
  enum class Growth : uint8_t { none, brokers_starting, voters_missing };

  Term(runtime::Loop& loop, const config::Settings& settings, raft::Quorum& quorum,
       std::string_view cluster_id, LeaderEpoch epoch);

  // Takes over the committed state, aborts a transaction that is open, and bootstraps an empty log.
  Result<> begin(const metadata::Loader& loader, std::vector<Bytes> bootstrap_records);
  // Tells all waiters that they wait in vain.
  void end();

  LeaderEpoch epoch() const { return epoch_; }
  const metadata::Image& image() const { return image_; }
  LogEnds& log_ends() { return log_ends_; }
  Balancer& balancer() { return balancer_; }
  Draft draft();
  // Appends the draft's records, to commit all or none, and makes its image the state.
  Verdict<> adopt(const Draft& draft);

  // Until everything adopted so far is committed. It may be at once.
  void await_commit(Waiter waiter);
  void note_committed(Offset end_offset) { committed_ = end_offset; }
  void release_committed();

  void renew_session(NodeId broker, Offset metadata_offset, bool heard = true);
  // Keeps the session until everything adopted so far is committed, which is when its broker is answered.
  void hold_session(NodeId broker);
  void end_session(NodeId broker) { sessions_.end(broker); }

  // Ends its session and fences it. `reason` is for the log.
  void give_up_on(NodeId broker, std::string_view reason);

  Growth growth() const;
  // Until `count` brokers are active, no more are about to be, or the time is up. It may be at once.
  void await_brokers(size_t count, Duration patience, Waiter waiter);

 private:
  struct CommitWaiter {
    Offset end_offset;
    Waiter waiter;
  };
  struct BrokerWaiter {
    size_t count;
    Instant deadline;
    Waiter waiter;
  };

  Result<> bootstrap(std::vector<Bytes> values);
  Verdict<> write(std::vector<Bytes> values, std::optional<std::string> transaction_name);
  bool should_wait(size_t broker_count) const;
  void release_broker_waiters();
  void keep_ticking();
  void tick();
  void balance_leaders();

  runtime::Loop& loop_;
  const config::Settings& settings_;
  raft::Quorum& quorum_;
  std::string_view cluster_id_;
  LeaderEpoch epoch_;
  Logger log_;
  Instant began_;
  metadata::Image image_;
  Sessions sessions_;
  Probation probation_;
  LogEnds log_ends_;
  Instant next_balancing_;
  Offset written_;
  Offset committed_;
  Offset released_;
  bool deposed_ = false;
  std::deque<CommitWaiter> commit_waiters_;
  std::vector<BrokerWaiter> broker_waiters_;
  runtime::Timer tick_timer_;
  runtime::Timer release_timer_;
  Balancer balancer_{loop_, settings_, *this};
};

inline Refusal not_active() { return {ErrorCode::not_controller, "This node is not the active controller."}; }

}  // namespace skidway::controller
