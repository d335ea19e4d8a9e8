#include "controller/balancer.h"

#include "controller/partitions.h"
#include "controller/reassignment.h"
#include "controller/term.h"

namespace skidway::controller {
namespace {

using metadata::Image;
using runtime::Task;

constexpr const char* running_key = "balancer.running";
// A run goes further than it takes to start one, and sizes jump by whole segments, so one run does not call
// for the next.
constexpr Tolerance of_a_run{0.05, 1 << 20};
constexpr Tolerance of_a_check{0.10, 2LL << 30};

constexpr Duration round_interval = 200ms;
constexpr Duration hindered_interval = 2s;
constexpr Duration longest_survey = 2s;
// What one broker copies at a time. Two moves are allowed at any size.
constexpr int64_t most_incoming_moves = 200;
constexpr int64_t most_incoming_bytes = 1 << 30;
constexpr size_t most_changes_per_round = 1000;

bool concerns_balance(const metadata::Record& record) {
  if (const auto* setting = std::get_if<protocol::ConfigRecord>(&record))
    return setting->resource_type == metadata::ConfigResource::broker;
  if (const auto* created = std::get_if<protocol::PartitionRecord>(&record))
    return created->wanted_replicas > 0;
  if (const auto* change = std::get_if<protocol::PartitionChangeRecord>(&record))
    return change->wanted_replicas > 0 || change->replicas;
  return std::holds_alternative<protocol::BrokerRegistrationChangeRecord>(record);
}

protocol::DescribeBalanceResponse description(const Image& image, BalancePlan plan, bool running) {
  protocol::DescribeBalanceResponse response{.running = running, .obstacle = plan.obstacle};
  for (const auto& [id, broker] : image.brokers) {
    const Load& now = plan.present[id];
    const Load& then = plan.planned[id];
    response.brokers.push_back({id, static_cast<int8_t>(broker.duty), static_cast<int32_t>(now.leaders),
                                static_cast<int32_t>(now.replicas), now.bytes,
                                static_cast<int32_t>(then.leaders), static_cast<int32_t>(then.replicas),
                                then.bytes});
  }
  for (Move& move : plan.moves) {
    int64_t bytes = 0;
    for (const auto& [broker, share] : move.bytes_to_copy) bytes += share;
    const metadata::Partition& partition = *image.partition(move.topic, move.index);
    response.moves.push_back({std::move(move.topic), move.index,
                              without(partition.replicas, partition.adding_replicas), std::move(move.target),
                              bytes, move.begun, move.necessary || (move.begun && !partition.paced)});
  }
  return response;
}

protocol::DescribeBalanceResponse refusal() { return {not_active().code, not_active().message}; }

bool only_reorders(const Move& move) { return std::ranges::is_permutation(move.replicas, move.target); }

// The moves of a plan that can begin now. Mere changes of order come last, once it is settled where replicas
// are.
std::vector<const Move*> next_moves(const BalancePlan& plan) {
  std::map<NodeId, Load> incoming;
  const auto occupy = [&](const Move& move) {
    for (const auto& [broker, bytes] : move.bytes_to_copy) {
      ++incoming[broker].replicas;
      incoming[broker].bytes += bytes;
    }
  };
  const auto has_slot = [&](const auto& gain) {
    const Load& load = incoming[gain.first];
    return load.replicas < 2 ||
           (load.replicas < most_incoming_moves && load.bytes + gain.second <= most_incoming_bytes);
  };
  for (const Move& move : plan.moves) {
    if (move.begun) occupy(move);
  }
  const bool settled =
      std::ranges::all_of(plan.moves, [](const Move& move) { return !move.begun && only_reorders(move); });
  std::vector<const Move*> next;
  for (const Move& move : plan.moves) {
    if (next.size() == most_changes_per_round) break;
    if (move.begun || (only_reorders(move) && !settled && !move.necessary) ||
        !std::ranges::all_of(move.bytes_to_copy, has_slot))
      continue;
    occupy(move);
    next.push_back(&move);
  }
  return next;
}

}  // namespace

Balancer::Balancer(runtime::Loop& loop, const config::Settings& settings, Term& term)
    : loop_(loop), settings_(settings), term_(term), look_timer_(loop), check_timer_(loop) {}

void Balancer::begin() { look_in(round_interval); }

void Balancer::observe(const metadata::Records& records) {
  if (std::ranges::any_of(records, concerns_balance)) look_in(round_interval);
}

void Balancer::end() {
  task_.cancel();

  for (auto* askers : {&served_, &queued_}) {
    for (auto& [even_out, asker] : std::exchange(*askers, {})) asker(refusal());
  }
}

void Balancer::describe(bool even_out, Asker asker) {
  queued_.emplace_back(even_out, std::move(asker));
  look_in(0s);
}

void Balancer::take(const protocol::ReportSizesRequest& report) {
  if (!has_epoch(term_.image(), report.broker_id, report.broker_epoch) ||
      awaited_.erase(report.broker_id) == 0)
    return;
  // So that sums of them cannot overflow.
  const auto sane = [](int64_t bytes, int bits) { return std::clamp<int64_t>(bytes, 0, int64_t{1} << bits); };
  DiskUse use{sane(report.total_bytes, 60), sane(report.free_bytes, 60)};
  for (const auto& log : report.logs) use.logs[{log.topic_id, log.partition_index}] = sane(log.bytes, 44);
  survey_[report.broker_id] = std::make_shared<const DiskUse>(std::move(use));
  if (awaited_.empty()) survey_done_();
}

bool Balancer::is_running() const {
  const config::Properties& cluster = term_.image().cluster_configs();
  const auto setting = cluster.find(running_key);
  return setting != cluster.end() && setting->second == "true";
}

void Balancer::set_running(Draft& draft, bool running) {
  draft.add(protocol::ConfigRecord{metadata::ConfigResource::broker, "", running_key,
                                   running ? std::optional<std::string>("true") : std::nullopt});
  draft.note("{}", running ? "the cluster is uneven, so the balancer begins" : "the cluster is balanced");
}

void Balancer::look_in(Duration delay) {
  if (look_timer_.pending() && look_timer_.deadline() <= loop_.now() + delay) return;
  look_timer_.start(delay, [this] {
    look_again_ = true;
    if (task_.empty()) task_.spawn(work());
  });
}

void Balancer::schedule_check() {
  const config::Settings settings = settings_.with_dynamic(term_.image().broker_configs(settings_.node_id),
                                                           term_.image().cluster_configs());
  const std::optional<Millis> interval =
      settings.balancer_continuous_enable ? std::optional(settings.balancer_check_interval) : std::nullopt;
  if (std::exchange(check_interval_, interval) != interval) check_timer_.cancel();
  if (!interval || check_timer_.pending()) return;
  check_timer_.start(*interval, [this] {
    check_due_ = true;
    look_in(0s);
  });
}

Task<> Balancer::work() {
  while (std::exchange(look_again_, false)) {
    schedule_check();
    if (!queued_.empty() || check_due_ || is_running() || has_necessary_moves(term_.image()))
      co_await round();
  }
  survey_.clear();
}

Task<> Balancer::take_survey() {
  for (const auto& [id, broker] : term_.image().brokers) {
    if (broker.active() && broker.is_skidway()) awaited_.insert(id);
  }
  if (awaited_.empty()) co_return;
  const runtime::Future<> done;
  survey_done_ = done.callback();
  runtime::Timer patience(loop_);
  patience.start(longest_survey, done.callback());
  co_await done;
}

Task<BalancePlan> Balancer::plan(Image image, std::optional<Tolerance> tolerance) {
  auto planning = [image = std::move(image), survey = survey_, tolerance] {
    return plan_balance(image, survey, tolerance);
  };
  Task<BalancePlan> planned = runtime::in_pool(loop_, std::move(planning));
  BalancePlan plan = co_await planned;
  co_return plan;
}

Task<> Balancer::round() {
  served_ = std::exchange(queued_, {});
  co_await take_survey();
  const std::set<NodeId> silent = std::exchange(awaited_, {});
  const Image image = term_.image();
  const bool running = is_running();
  // What is necessary does not wait for sizes.
  BalancePlan current =
      co_await plan(image, running && silent.empty() ? std::optional(of_a_run) : std::nullopt);
  if (!silent.empty() && !current.obstacle)
    current.obstacle = fmt::format("broker {} has not reported its sizes", *silent.begin());

  if (image.brokers != term_.image().brokers || running != is_running()) {
    look_in(round_interval);
  } else {
    act_on(current, running);
  }
  if (std::exchange(check_due_, false) && !running && silent.empty() && current.moves.empty()) {
    const BalancePlan rough = co_await plan(image, of_a_check);
    Draft draft = term_.draft();
    if (!rough.moves.empty() && !rough.obstacle) set_running(draft, true);
    std::ignore = term_.adopt(draft);
  }

  BalancePlan possible;
  if (!running && std::ranges::any_of(served_, [](const auto& entry) { return entry.first; }))
    possible = co_await plan(image, of_a_run);
  // What it shows may not be committed yet.
  for (auto& [even_out, asker] : std::exchange(served_, {})) {
    term_.await_commit([response = description(image, even_out && !running ? possible : current, running),
                        asker = std::move(asker)](bool committed) mutable {
      asker(committed ? std::move(response) : refusal());
    });
  }
}

void Balancer::act_on(const BalancePlan& plan, bool running) {
  Draft draft = term_.draft();
  const Image before = draft.image();
  for (const Move* move : next_moves(plan)) {
    // The user may have been quicker.
    const metadata::Topic* topic = before.topic(move->topic_id);
    const metadata::Partition* partition = topic != nullptr ? topic->partition(move->index) : nullptr;
    if (partition != nullptr && partition->replicas == move->replicas &&
        partition->wanted_replicas == move->wanted_replicas)
      reassign(draft, *topic, move->index, move->target, Author::balancer);
  }
  if (running && plan.moves.empty() && !plan.obstacle) {
    std::set<NodeId> brokers;
    for (const auto& [id, broker] : before.brokers) brokers.insert(id);
    return_to_preferred_leaders(draft, brokers);
    if (draft.records().empty()) set_running(draft, false);
  }
  if (std::exchange(obstacle_, plan.obstacle) != plan.obstacle && plan.obstacle)
    draft.note("the balancer waits: {}", *plan.obstacle);
  std::ignore = term_.adopt(draft);
  // The end of a move begins the next round by itself.
  look_in(draft.records().empty() ? hindered_interval : round_interval);
}

}  // namespace skidway::controller
