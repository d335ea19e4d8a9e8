#include "linux/event_loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <random>

#include "linux/network.h"

namespace skidway::linux {
namespace {

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): `post` must know who is sending.
thread_local EventLoop* current_loop = nullptr;

uint64_t fresh_seed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace

EventLoop::EventLoop(runtime::Disk& disk, Pool& pool, LogSink& log_sink)
    : disk_(disk),
      pool_(pool),
      log_sink_(log_sink),
      random_(fresh_seed()),
      epoll_(::epoll_create1(EPOLL_CLOEXEC)),
      wake_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      network_(make_network(*this)) {
  // Every write to an eventfd is a new edge, so it never needs to be read.
  add_to_epoll(wake_.get(), *this, EPOLLIN);
  read_clocks();
}

EventLoop::~EventLoop() = default;

void EventLoop::run() {
  current_loop = this;
  std::array<epoll_event, 256> events;
  ready_ = events.data();
  for (running_ = true; running_;) {
    ready_count_ = ::epoll_wait(epoll_.get(), ready_, events.size(), sleep_limit_ms());
    sleeping_.store(false, std::memory_order_relaxed);
    read_clocks();
    for (int i = 0; i < ready_count_; ++i) {
      if (auto* watcher = static_cast<Watcher*>(ready_[i].data.ptr)) watcher->on_events(ready_[i].events);
    }
    ready_count_ = 0;
    run_mail();
    timers().fire_due(now_);
    // Other loops can start on their share while this one writes its own.
    send_outboxes();
    while (!deferred_.empty()) run_all(deferred_);
    send_outboxes();
  }
  ready_ = nullptr;
  current_loop = nullptr;
}

void EventLoop::stop() {
  post([this] { running_ = false; });
}

bool EventLoop::drop_jobs() {
  const std::array dropped{std::exchange(deferred_, {}), std::exchange(own_mail_, {}),
                           std::exchange(mail_, {})};
  return !std::ranges::all_of(dropped, &Jobs::empty);
}

int EventLoop::sleep_limit_ms() {
  if (!own_mail_.empty() || !deferred_.empty()) return 0;
  // Announce first and look second; `deliver` does the reverse, so one of the two sees the other.
  sleeping_.store(true);
  if (has_mail_.load()) return 0;
  const std::optional<Instant> deadline = timers().next_deadline();
  if (!deadline) return -1;
  const Duration left = *deadline - std::chrono::steady_clock::now();
  return static_cast<int>(std::clamp<int64_t>(std::chrono::ceil<Millis>(left).count(), 0, INT_MAX));
}

void EventLoop::read_clocks() {
  now_ = std::chrono::steady_clock::now();
  wall_time_ms_ = to_millis(std::chrono::system_clock::now().time_since_epoch());
}

void EventLoop::run_all(Jobs& jobs) {
  batch_.swap(jobs);
  for (runtime::Job& job : batch_) std::exchange(job, nullptr)();
  batch_.clear();
}

void EventLoop::run_mail() {
  if (has_mail_.load(std::memory_order_relaxed)) {
    const std::lock_guard lock(mail_mutex_);
    has_mail_.store(false, std::memory_order_relaxed);
    std::ranges::move(mail_, std::back_inserter(own_mail_));
    mail_.clear();
  }
  run_all(own_mail_);
}

void EventLoop::post(runtime::Job job) {
  if (current_loop == nullptr) return deliver({&job, 1});
  (current_loop == this ? own_mail_ : current_loop->outbox_for(*this)).push_back(std::move(job));
}

EventLoop::Jobs& EventLoop::outbox_for(EventLoop& loop) {
  const auto outbox = std::ranges::find(outboxes_, &loop, &Outbox::to);
  return outbox != outboxes_.end() ? outbox->jobs : outboxes_.emplace_back(Outbox{&loop, {}}).jobs;
}

void EventLoop::send_outboxes() {
  for (Outbox& outbox : outboxes_) {
    if (outbox.jobs.empty()) continue;
    outbox.to->deliver(outbox.jobs);
    outbox.jobs.clear();
  }
}

void EventLoop::deliver(std::span<runtime::Job> jobs) {
  {
    const std::lock_guard lock(mail_mutex_);
    std::ranges::move(jobs, std::back_inserter(mail_));
    has_mail_.store(true);
  }
  if (sleeping_.exchange(false)) ::eventfd_write(wake_.get(), 1);
}

void EventLoop::offload(runtime::Job work, runtime::Job done) {
  pool_.submit([this, work = std::move(work), done = std::move(done)]() mutable {
    std::exchange(work, nullptr)();
    post(std::move(done));
  });
}

void EventLoop::watch(int descriptor, Watcher& watcher) {
  add_to_epoll(descriptor, watcher, EPOLLIN | EPOLLOUT | EPOLLRDHUP);
}

void EventLoop::add_to_epoll(int descriptor, Watcher& watcher, uint32_t events) {
  epoll_event interest{.events = events | EPOLLET, .data = {.ptr = &watcher}};
  SKIDWAY_CHECK(::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &interest) == 0,
                "epoll takes a descriptor");
}

void EventLoop::unwatch(int descriptor) { ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr); }

void EventLoop::forget(const Watcher& watcher) {
  for (int i = 0; i < ready_count_; ++i) {
    if (ready_[i].data.ptr == &watcher) ready_[i].data.ptr = nullptr;
  }
}

}  // namespace skidway::linux
