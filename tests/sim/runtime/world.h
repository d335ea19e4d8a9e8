// A simulated world: machines with disks and loops, a network between them, and one clock. Everything runs
// in the calling thread, in an order that only the seed decides.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/loop.h"
#include "runtime/task.h"
#include "sim/runtime/disk.h"

namespace skidway::sim {

class Fabric;
class SimLoop;
class World;

// A host that runs one process at a time. Its disk outlives the process.
class Machine {
 public:
  Machine(World& world, std::string host);
  ~Machine();

  const std::string& host() const { return host_; }
  World& world() const { return world_; }
  SimDisk& disk() { return disk_; }

  // Valid until the process ends.
  runtime::Loop& add_loop();

  // Ends the process as kill -9 does. `destroy` must destroy whatever uses the loops; nothing that it
  // writes reaches the disk.
  void kill(const std::function<void()>& destroy);
  // The same, but what was not synced is lost or torn, and peers hear nothing.
  void cut_power(const std::function<void()>& destroy);
  bool powered() const { return powered_; }
  // Counts the processes that have ended.
  int run() const { return run_; }

  // How long offloaded work waits before it runs, and its result before it arrives, at the most.
  static constexpr Duration usual_pool_delay = 2ms;
  Duration pool_delay = usual_pool_delay;
  // As by SIGSTOP: its loops stand still, while its kernel goes on taking packets.
  bool frozen = false;
  // Of the wall clock.
  Duration clock_error{};

 private:
  friend class World;

  World& world_;
  std::string host_;
  SimDisk disk_;
  bool powered_ = true;
  int run_ = 0;
  std::vector<std::unique_ptr<SimLoop>> loops_, stopped_loops_;
};

// Declare it before everything that uses its loops.
class World {
 public:
  explicit World(uint64_t seed);
  ~World();

  // Other machines reach it by `host`.
  Machine& add_machine(std::string host);

  Instant now() const { return now_; }
  runtime::Random& random() { return random_; }
  void after(Duration delay, runtime::Job event);

  // False if `limit` passes first.
  bool run_until(const std::function<bool()>& condition, Duration limit = 60s);
  void run_for(Duration duration);

  // Runs a task of one of this world's loops to its end.
  template <class T>
  T finish(runtime::Task<T> task, Duration limit = 600s) {
    std::optional<std::conditional_t<std::is_void_v<T>, bool, T>> result;
    runtime::TaskScope scope;
    scope.spawn(store(std::move(task), &result));
    SKIDWAY_CHECK(run_until([&] { return result.has_value(); }, limit), "the task ends in time");
    if constexpr (!std::is_void_v<T>) return std::move(*result);
  }

  // While two hosts are cut off from each other, their packets wait, as TCP's would.
  void cut(const std::string& host, const std::string& other);
  void cut_one_way(const std::string& from, const std::string& to);
  // Both ends of each find it closed, and what was under way is lost.
  void reset_connections(const std::string& host);
  // Mends all links, and makes them as fast as at first.
  void heal();
  Duration shortest_latency = 50us;
  static constexpr Duration usual_longest_latency = 500us;
  Duration longest_latency = usual_longest_latency;

  // A digest of every byte sent and every line logged, with their times.
  uint64_t fingerprint() const { return fingerprint_; }
  void record(ByteSpan bytes);
  // Every line logged at `info` or above. With SKIDWAY_SIM_LOG set, all lines are printed too.
  const std::vector<std::string>& log_lines() const { return log_lines_; }
  std::ptrdiff_t times_logged(std::string_view text) const;
  void log(Severity severity, std::string line);

  Fabric& fabric() { return *fabric_; }

 private:
  template <class T, class Stored>
  static runtime::Task<> store(runtime::Task<T> task, std::optional<Stored>* result) {
    if constexpr (std::is_void_v<T>) {
      co_await task;
      result->emplace(true);
    } else {
      result->emplace(co_await task);
    }
  }

  // Advances to the next thing that happens; false if that is after `deadline`.
  bool step(Instant deadline);

  runtime::Random random_;
  Instant now_{1h};
  uint64_t fingerprint_ = 0;
  std::vector<std::string> log_lines_;
  std::multimap<Instant, runtime::Job> events_;
  std::unique_ptr<Fabric> fabric_;
  std::vector<std::unique_ptr<Machine>> machines_;
};

}  // namespace skidway::sim
