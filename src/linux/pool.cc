#include "linux/pool.h"

#include <pthread.h>

namespace skidway::linux {
namespace {

// These threads wait for disks, so their number follows what a disk can do at once, not the cores.
constexpr size_t most_threads = 16;

}  // namespace

void Pool::submit(runtime::Job job) {
  {
    const std::lock_guard lock(mutex_);
    if (stopping_) return;
    jobs_.push_back(std::move(job));
    if (jobs_.size() > idle_ && threads_.size() < most_threads) threads_.emplace_back(&Pool::serve, this);
  }
  wake_.notify_one();
}

void Pool::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
  jobs_.clear();
}

void Pool::serve() {
  ::pthread_setname_np(::pthread_self(), "pool");
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_;
    wake_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    --idle_;
    if (stopping_) return;
    runtime::Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
  }
}

}  // namespace skidway::linux
