// Callbacks, and the guard that keeps one from reaching an object that has gone.
#pragma once

#include <functional>
#include <memory>
#include <utility>

namespace skidway::runtime {

template <class... Args>
using Callback = std::move_only_function<void(Args...)>;
using Job = Callback<>;

// A member of whatever hands `this` to a callback that may outlive it. Guarded callbacks may be carried
// anywhere, but must be called on their owner's loop.
class Lifetime {
 public:
  Lifetime() = default;
  Lifetime(const Lifetime&) = delete;
  Lifetime& operator=(const Lifetime&) = delete;
  ~Lifetime() { *alive_ = false; }

  // `function`, made to do nothing once the owner is destroyed or `renew` is called.
  template <class Function>
  auto guard(Function function) const {
    return [alive = alive_, function = std::move(function)](auto&&... args) mutable {
      if (*alive) function(std::forward<decltype(args)>(args)...);
    };
  }

  // For code that calls out and must then know whether the owner is still there.
  std::shared_ptr<const bool> watch() const { return alive_; }

  // Disarms every callback guarded so far.
  void renew() { *std::exchange(alive_, std::make_shared<bool>(true)) = false; }

 private:
  std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);
};

}  // namespace skidway::runtime
