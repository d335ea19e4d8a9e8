// A file descriptor that closes itself, and system errors as `Error`s.
#pragma once

#include <string_view>
#include <utility>

#include "base/result.h"

namespace skidway::linux {

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  bool valid() const { return number_ >= 0; }

 private:
  int number_;
};

// "cannot <action> <subject>: <what the system says>"
std::unexpected<Error> system_error(int code, std::string_view action, std::string_view subject);

}  // namespace skidway::linux
