// Carries out the plans of balance_plan.h for as long as its controller is active. In each round it asks the
// brokers for their sizes, plans in the pool, and begins as many moves as the brokers have slots for. With
// nothing to do it has no round.
//
// All that it is to do is in the metadata: the brokers' duties, the partitions' wanted replica counts, and
// the cluster's setting `balancer.running`, which it clears once the cluster is even.
#pragma once

#include <set>

#include "controller/balance_plan.h"
#include "controller/draft.h"
#include "protocol/messages/describe_balance_request.h"
#include "protocol/messages/report_sizes_request.h"
#include "runtime/task.h"

namespace skidway::controller {

class Term;

class Balancer {
 public:
  using Asker = runtime::Callback<protocol::DescribeBalanceResponse>;

  Balancer(runtime::Loop& loop, const config::Settings& settings, Term& term);

  // At the start of the term, and with each draft that it adopts.
  void begin();
  void observe(const metadata::Records& records);
  // Answers all who wait that the controller is no longer active.
  void end();

  // With `even_out`, the plan is that of a run, even if none has been asked for.
  void describe(bool even_out, Asker asker);

  // For the answer to its heartbeat.
  bool wants_sizes_of(NodeId broker) const { return awaited_.contains(broker); }
  void take(const protocol::ReportSizesRequest& report);

 private:
  bool is_running() const;
  void look_in(Duration delay);
  void schedule_check();
  runtime::Task<> work();
  runtime::Task<> take_survey();
  runtime::Task<BalancePlan> plan(metadata::Image image, std::optional<Tolerance> tolerance);
  runtime::Task<> round();
  void act_on(const BalancePlan& plan, bool running);
  void set_running(Draft& draft, bool running);

  runtime::Loop& loop_;
  const config::Settings& settings_;
  Term& term_;
  Survey survey_;
  std::set<NodeId> awaited_;
  runtime::Job survey_done_;
  // Those that the round under way will answer, and those that came after it began.
  std::vector<std::pair<bool, Asker>> served_, queued_;
  std::optional<std::string> obstacle_;
  bool look_again_ = false;
  bool check_due_ = false;
  std::optional<Millis> check_interval_;
  runtime::Timer look_timer_, check_timer_;
  runtime::TaskScope task_;
};

}  // namespace skidway::controller
