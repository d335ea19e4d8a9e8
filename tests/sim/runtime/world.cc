#include "sim/runtime/world.h"

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "sim/runtime/fabric.h"

namespace skidway::sim {
namespace {

// Events fall on ticks, so that several meet in one turn as they do under load.
constexpr Duration tick = 50us;
constexpr int64_t wall_time_at_zero_ms = 1'700'000'000'000;

Instant on_tick(Instant time) { return Instant((time.time_since_epoch() + tick - 1ns) / tick * tick); }

void run_due(std::multimap<Instant, runtime::Job>& jobs, Instant now) {
  while (!jobs.empty() && jobs.begin()->first <= now) jobs.extract(jobs.begin()).mapped()();
}

}  // namespace

// A stopped loop stays in memory and drops what it is given, so that late packets harm nothing.
class SimLoop final : public runtime::Loop, runtime::Network, LogSink {
 public:
  explicit SimLoop(Machine& machine) : machine_(machine), random_(world().random().next()) {}

  Instant now() const override { return world().now(); }
  int64_t wall_time_ms() const override { return machine_.disk().wall_time_ms(); }
  runtime::Random& random() override { return random_; }
  runtime::Network& network() override { return *this; }
  runtime::Disk& disk() override { return machine_.disk(); }
  LogSink& log_sink() override { return *this; }

  void post(runtime::Job job) override { after(1ns, std::move(job)); }
  void defer(runtime::Job job) override {
    if (running_) deferred_.push_back(std::move(job));
  }
  void offload(runtime::Job work, runtime::Job done) override {
    after_pool_delay([this, work = std::move(work), done = std::move(done)]() mutable {
      machine_.disk().take_hang();
      std::exchange(work, nullptr)();
      finish_offloaded(machine_.disk().take_hang(), std::move(done));
    });
  }

  bool running() const { return running_; }
  void stop() { running_ = false; }
  void drop_jobs() {
    jobs_.clear();
    deferred_.clear();
  }

  Instant next_turn() {
    if (!deferred_.empty()) return now();
    const Instant timer = timers().next_deadline().value_or(Instant::max());
    return jobs_.empty() ? timer : std::min(timer, jobs_.begin()->first);
  }

  void turn() {
    run_due(jobs_, now());
    timers().fire_due(now());
    while (!deferred_.empty()) {
      runtime::Job job = std::move(deferred_.front());
      deferred_.pop_front();
      job();
    }
  }

 private:
  World& world() const { return machine_.world(); }
  void after_pool_delay(runtime::Job job) {
    hold(std::move(job), now() + world().random().between(1ns, machine_.pool_delay));
  }
  void finish_offloaded(const SimDisk::Volume* synced, runtime::Job done) {
    if (synced == nullptr || !synced->hanging) return after_pool_delay(std::move(done));
    after(250ms,
          [this, synced, done = std::move(done)]() mutable { finish_offloaded(synced, std::move(done)); });
  }
  // A long wait goes in steps, so that it ends soon after the disk has been mended.
  void hold(runtime::Job job, Instant until) {
    constexpr Duration step = 250ms;
    const Duration left =
        std::clamp<Duration>(until - now(), 1ns, std::max<Duration>(machine_.pool_delay, 1ns));
    if (left <= step) return after(left, std::move(job));
    after(step, [this, until, job = std::move(job)]() mutable { hold(std::move(job), until); });
  }
  void after(Duration delay, runtime::Job job) {
    if (running_) jobs_.emplace(on_tick(now() + delay), std::move(job));
  }

  Result<std::unique_ptr<runtime::Listener>> listen(
      const Endpoint& endpoint, runtime::Callback<std::unique_ptr<runtime::Socket>> on_accept) override {
    return world().fabric().listen(machine_, *this, endpoint.port, std::move(on_accept));
  }
  void dial(const Endpoint& endpoint,
            runtime::Callback<Result<std::unique_ptr<runtime::Socket>>> done) override {
    world().fabric().dial(machine_, *this, endpoint, std::move(done));
  }
  std::string host_name() override { return machine_.host(); }

  bool wants(Severity /*severity*/) const override { return running_; }
  void write(Severity severity, std::string_view component, std::string_view line) override {
    const auto since_start = std::chrono::duration<double>(now() - Instant(1h));
    world().log(severity,
                fmt::format("{:10.4f} {} {}: {}", since_start.count(), machine_.host(), component, line));
  }

  Machine& machine_;
  runtime::Random random_;
  bool running_ = true;
  std::multimap<Instant, runtime::Job> jobs_;
  std::deque<runtime::Job> deferred_;
};

Machine::Machine(World& world, std::string host)
    : world_(world), host_(std::move(host)), disk_(world.random().next()) {
  disk_.wall_time_ms = [this] {
    return wall_time_at_zero_ms + to_millis(world_.now().time_since_epoch() + clock_error);
  };
}

Machine::~Machine() = default;

runtime::Loop& Machine::add_loop() {
  powered_ = true;
  return *loops_.emplace_back(std::make_unique<SimLoop>(*this));
}

void Machine::kill(const std::function<void()>& destroy) {
  const bool was_failing = std::exchange(disk_.failing, true);
  for (const auto& loop : loops_) loop->stop();
  destroy();
  for (const auto& loop : loops_) loop->drop_jobs();
  std::ranges::move(std::exchange(loops_, {}), std::back_inserter(stopped_loops_));
  frozen = false;
  ++run_;
  disk_.failing = was_failing;
}

void Machine::cut_power(const std::function<void()>& destroy) {
  powered_ = false;
  kill(destroy);
  disk_.cut_power();
}

World::World(uint64_t seed) : random_(seed), fabric_(std::make_unique<Fabric>(*this)) {}

World::~World() {
  for (const auto& machine : machines_) machine->cut_power([] {});
  events_.clear();
}

Machine& World::add_machine(std::string host) {
  Machine& machine = *machines_.emplace_back(std::make_unique<Machine>(*this, std::move(host)));
  fabric_->add(machine);
  return machine;
}

void World::after(Duration delay, runtime::Job event) {
  events_.emplace(on_tick(now_ + delay), std::move(event));
}

bool World::step(Instant deadline) {
  std::vector<SimLoop*> loops;
  loops.reserve(4 * machines_.size());
  Instant next = events_.empty() ? Instant::max() : events_.begin()->first;
  for (const auto& machine : machines_) {
    for (const auto& loop : machine->loops_) {
      if (machine->frozen) continue;
      loops.push_back(loop.get());
      next = std::min(next, loop->next_turn());
    }
  }
  now_ = std::max(now_, std::min(next, deadline));
  if (next > deadline) return false;
  run_due(events_, now_);
  const size_t first = random_.below(loops.size() + 1);
  for (size_t i = 0; i < loops.size(); ++i) {
    SimLoop& loop = *loops[(first + i) % loops.size()];
    if (loop.running() && loop.next_turn() <= now_) loop.turn();
  }
  return true;
}

bool World::run_until(const std::function<bool()>& condition, Duration limit) {
  const Instant deadline = now_ + limit;
  while (!condition()) {
    if (!step(deadline)) return condition();
  }
  return true;
}

void World::run_for(Duration duration) {
  run_until([] { return false; }, duration);
}

void World::cut(const std::string& host, const std::string& other) {
  cut_one_way(host, other);
  cut_one_way(other, host);
}

void World::cut_one_way(const std::string& from, const std::string& to) { fabric_->cut(from, to); }

void World::reset_connections(const std::string& host) { fabric_->reset(host); }

void World::heal() {
  fabric_->heal();
  longest_latency = usual_longest_latency;
}

void World::record(ByteSpan bytes) {
  const uint64_t digest = std::hash<std::string_view>()(as_text(bytes));
  fingerprint_ = runtime::Random(fingerprint_ ^ digest ^ now_.time_since_epoch().count()).next();
}

std::ptrdiff_t World::times_logged(std::string_view text) const {
  return std::ranges::count_if(log_lines_, [&](const std::string& line) { return line.contains(text); });
}

void World::log(Severity severity, std::string line) {
  record(as_bytes(line));
  if (std::getenv("SKIDWAY_SIM_LOG") != nullptr) fmt::print(stderr, "{}\n", line);
  if (severity >= Severity::info) log_lines_.push_back(std::move(line));
}

}  // namespace skidway::sim
