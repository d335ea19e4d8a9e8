// The real loop: one thread over epoll. It sleeps whenever it has nothing to do.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "linux/descriptor.h"
#include "linux/pool.h"
#include "runtime/loop.h"

struct epoll_event;

namespace skidway::linux {

class Watcher {
 public:
  virtual ~Watcher() = default;
  virtual void on_events(uint32_t events) = 0;
};

class EventLoop final : public runtime::Loop, Watcher {
 public:
  EventLoop(runtime::Disk& disk, Pool& pool, LogSink& log_sink);
  ~EventLoop() override;

  // Takes turns on the calling thread until `stop`, which may come from any thread. It can run again.
  void run();
  void stop();
  // Destroys the jobs that never ran, and says whether there were any. Only while no loop runs.
  bool drop_jobs();

  // Edge-triggered. Closing the descriptor ends the watch; `forget` must be called as well.
  void watch(int descriptor, Watcher& watcher);
  void unwatch(int descriptor);
  void forget(const Watcher& watcher);

  Instant now() const override { return now_; }
  int64_t wall_time_ms() const override { return wall_time_ms_; }
  runtime::Random& random() override { return random_; }
  runtime::Network& network() override { return *network_; }
  runtime::Disk& disk() override { return disk_; }
  LogSink& log_sink() override { return log_sink_; }
  void post(runtime::Job job) override;
  void defer(runtime::Job job) override { deferred_.push_back(std::move(job)); }
  void offload(runtime::Job work, runtime::Job done) override;

 private:
  using Jobs = std::vector<runtime::Job>;
  struct Outbox {
    EventLoop* to;
    Jobs jobs;
  };

  void on_events(uint32_t /*events*/) override {}
  void add_to_epoll(int descriptor, Watcher& watcher, uint32_t events);
  void read_clocks();
  int sleep_limit_ms();
  void run_all(Jobs& jobs);
  void run_mail();
  Jobs& outbox_for(EventLoop& loop);
  void send_outboxes();
  void deliver(std::span<runtime::Job> jobs);

  runtime::Disk& disk_;
  Pool& pool_;
  LogSink& log_sink_;
  runtime::Random random_;
  Descriptor epoll_;
  Descriptor wake_;
  std::unique_ptr<runtime::Network> network_;
  Instant now_;
  int64_t wall_time_ms_ = 0;
  bool running_ = false;

  epoll_event* ready_ = nullptr;
  int ready_count_ = 0;
  Jobs deferred_, own_mail_, batch_;
  std::vector<Outbox> outboxes_;

  // What other threads touch. Senders wake the loop only if it sleeps.
  alignas(64) std::mutex mail_mutex_;
  Jobs mail_;
  std::atomic<bool> has_mail_ = false;
  std::atomic<bool> sleeping_ = false;
};

}  // namespace skidway::linux
