#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

#include "sim/runtime/world.h"

namespace skidway::runtime {
namespace {

class Runtime : public testing::Test {
 protected:
  sim::World world{1};
  sim::Machine& machine = world.add_machine("a");
  Loop& loop = machine.add_loop();
};

TEST_F(Runtime, TimersFireInDeadlineOrderAndCancelledOnesNever) {
  std::deque<Timer> timers;
  std::vector<std::pair<Duration, int>> expected, fired;
  for (int i = 0; i < 500; ++i) {
    const Duration delay = Millis(world.random().below(50));
    timers.emplace_back(loop).start(delay, [&fired, delay, i] { fired.emplace_back(delay, i); });
    if (i % 3 != 0) expected.emplace_back(delay, i);
  }
  for (size_t i = 0; i < timers.size(); i += 3) timers[i].cancel();
  world.run_for(1s);
  std::ranges::sort(expected);
  EXPECT_EQ(fired, expected);
}

Task<int> add_later(Loop* loop, int left, int right) {
  co_await sleep(*loop, 1s);
  auto add = [left, right] { return left + right; };
  co_return co_await in_pool(*loop, add);
}

TEST_F(Runtime, ATaskWaitsForTimersAndThePool) {
  const Instant start = world.now();
  EXPECT_EQ(world.finish(add_later(&loop, 2, 3)), 5);
  EXPECT_GE(world.now() - start, 1s);
}

Task<> count_when_called(Job* call, std::shared_ptr<int> count) {
  const Future<> called;
  *call = called.callback();
  co_await called;
  ++*count;
}

TEST_F(Runtime, ACancelledTaskIsFreedAndNeverResumed) {
  const auto count = std::make_shared<int>(0);
  Job call;
  TaskScope scope;
  scope.spawn(count_when_called(&call, count));
  scope.cancel();
  EXPECT_EQ(count.use_count(), 1);
  call();
  EXPECT_EQ(*count, 0);

  scope.spawn(count_when_called(&call, count));
  call();
  EXPECT_EQ(*count, 1);
  EXPECT_TRUE(scope.empty());
}

TEST(SimulatedDisk, AReplacedFileSurvivesAPowerCutAndAnUnsyncedOneMayNot) {
  int lost = 0;
  for (uint64_t seed = 0; seed < 50; ++seed) {
    sim::SimDisk disk(seed);
    ASSERT_TRUE(disk.make_directories("/data/logs"));
    ASSERT_TRUE(disk.replace_file("/data/logs/kept", as_bytes("new")));
    ASSERT_TRUE(disk.open("/data/logs/loose", OpenMode::write).value()->write(0, as_bytes("text")));
    disk.cut_power();
    EXPECT_EQ(disk.read_file("/data/logs/kept").value().text(), "new");
    if (disk.read_file("/data/logs/loose").value_or(Bytes()).text() != "text") ++lost;
  }
  EXPECT_GT(lost, 0);
  EXPECT_LT(lost, 50);
}

}  // namespace
}  // namespace skidway::runtime
