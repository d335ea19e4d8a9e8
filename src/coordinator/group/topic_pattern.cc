#include "coordinator/group/topic_pattern.h"

#include <re2/re2.h>

#include <algorithm>
#include <iterator>

namespace skidway::coordinator {
namespace {

RE2::Options options() {
  RE2::Options options(RE2::Quiet);
  options.set_never_capture(true);
  // Bounds the time that compiling takes on a loop, and is room for the longest list of names.
  options.set_max_mem(1 << 20);
  return options;
}

}  // namespace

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
