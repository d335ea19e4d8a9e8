// Clients' regular expressions, in RE2's syntax. An expression must match a whole name.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "base/result.h"
#include "runtime/loop.h"

namespace skidway::coordinator {

// Compiling an expression, or finding that it is too large, can take seconds. One that might is checked in
// the pool, and one at a time, so that neither the loop nor the syncs wait for it.
class PatternChecker {
 public:
  explicit PatternChecker(runtime::Loop& loop) : loop_(loop) {}

  // For a plain expression, `done` is called within this call.
  void check(std::string pattern, runtime::Callback<Result<>> done);

 private:
  void check_next();

  runtime::Loop& loop_;
  // The first is in the pool.
  std::deque<std::pair<std::string, runtime::Callback<Result<>>>> costly_;
  runtime::Lifetime lifetime_;
};

Result<> check_pattern(const std::string& pattern);
// None if the pattern is not valid.
std::vector<std::string> names_matching(const std::string& pattern, const std::vector<std::string>& names);

}  // namespace skidway::coordinator
