// The bytes that requests hold in a node, counted across all its loops. When the budget is used up, no
// further large request is read, while fetches, commits and all small ones go on.
#pragma once

#include <atomic>
#include <cstdint>

namespace skidway::rpc {

class MemoryBudget {
 public:
  // Smaller requests are neither counted nor held back.
  static constexpr size_t large_request_bytes = size_t{8} * 1024;

  explicit MemoryBudget(int64_t limit_bytes) : limit_(limit_bytes), left_(limit_bytes) {}

  int64_t limit() const { return limit_; }
  bool used_up() const { return left_.load(std::memory_order_relaxed) <= 0; }
  // A negative count gives bytes back.
  void take(int64_t bytes) {
    if (bytes != 0) left_.fetch_sub(bytes, std::memory_order_relaxed);
  }

 private:
  int64_t limit_;
  std::atomic<int64_t> left_;
};

}  // namespace skidway::rpc
