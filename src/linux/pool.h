// Threads for work that blocks. They start as work needs them, so an idle node has few.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/callback.h"

namespace skidway::linux {

class Pool {
 public:
  ~Pool() { stop(); }

  void submit(runtime::Job job);
  // Waits for the jobs that are running, and drops the others.
  void stop();

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<runtime::Job> jobs_;
  std::vector<std::thread> threads_;
  size_t idle_ = 0;
  bool stopping_ = false;
};

}  // namespace skidway::linux
