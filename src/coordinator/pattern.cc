#include "coordinator/pattern.h"

#include <re2/re2.h>

#include <algorithm>
#include <iterator>

namespace skidway::coordinator {
namespace {

RE2::Options options() {
  RE2::Options options(RE2::Quiet);
  options.set_never_capture(true);
  // This is room for the longest list of names.
  options.set_max_mem(1 << 20);
  return options;
}

// Only counted repeats and Unicode classes compile to much more than their text.
bool is_plain(const std::string& pattern) {
  constexpr size_t longest_plain = 1024;
  return pattern.size() <= longest_plain && !pattern.contains('{') && !pattern.contains("\\p") &&
         !pattern.contains("\\P");
}

}  // namespace

void PatternChecker::check(std::string pattern, runtime::Callback<Result<>> done) {
  if (is_plain(pattern)) return done(check_pattern(pattern));
  costly_.emplace_back(std::move(pattern), std::move(done));
  if (costly_.size() == 1) check_next();
}

void PatternChecker::check_next() {
  loop_.compute([pattern = costly_.front().first] { return check_pattern(pattern); },
                lifetime_.guard([this](Result<> valid) {
                  auto done = std::move(costly_.front().second);
                  costly_.pop_front();
                  if (!costly_.empty()) check_next();
                  done(std::move(valid));
                }));
}

Result<> check_pattern(const std::string& pattern) {
  const RE2 compiled(pattern, options());
  if (compiled.ok()) return {};
  return fail(Failure::invalid, "'{:.200}' is not a regular expression of RE2: {:.200}.", pattern,
              compiled.error());
}

std::vector<std::string> names_matching(const std::string& pattern, const std::vector<std::string>& names) {
  const RE2 compiled(pattern, options());
  std::vector<std::string> matching;
  std::ranges::copy_if(names, std::back_inserter(matching),
                       [&](const std::string& name) { return RE2::FullMatch(name, compiled); });
  return matching;
}

}  // namespace skidway::coordinator
