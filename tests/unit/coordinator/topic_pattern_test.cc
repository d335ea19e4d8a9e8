#include <gtest/gtest.h>

#include "coordinator/pattern.h"
#include "sim/runtime/world.h"

namespace skidway::coordinator {
namespace {

TEST(PatternChecker, CostlyExpressionsTakeTurnsAwayFromTheLoopAndPlainOnesPassThem) {
  sim::World world{1};
  PatternChecker checker(world.add_machine("broker").add_loop());
  std::vector<std::pair<std::string, bool>> verdicts;
  const auto check = [&](const std::string& pattern) {
    checker.check(pattern,
                  [&, pattern](const Result<>& valid) { verdicts.emplace_back(pattern, valid.has_value()); });
  };
  const std::string long_one(5000, 'a');
  for (const std::string pattern : {"\\pL{1000}", "orders-.*", "a{2}", long_one.c_str(), "(", "\\PL"})
    check(pattern);
  decltype(verdicts) expected{{"orders-.*", true}, {"(", false}};
  EXPECT_EQ(verdicts, expected);

  expected.insert(expected.end(), {{"\\pL{1000}", false}, {"a{2}", true}, {long_one, true}, {"\\PL", true}});
  EXPECT_TRUE(world.run_until([&] { return verdicts.size() == expected.size(); }));
  EXPECT_EQ(verdicts, expected);
}

}  // namespace
}  // namespace skidway::coordinator
