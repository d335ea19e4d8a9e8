#include "linux/crash.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <stdexcept>
#include <thread>

#include "base/check.h"

namespace skidway::linux {
namespace {

[[gnu::noinline]] void break_an_invariant() { SKIDWAY_CHECK(false, "pigs do not fly"); }
[[gnu::noinline]] void throw_an_exception() { throw std::runtime_error("out of cheese"); }

void crash_on_a_thread(void (*how)()) {
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  print_backtrace_on_crash("unit_linux");
  std::thread(how).join();
}

TEST(CrashDeathTest, AFailedCheckNamesItsFunction) {
  EXPECT_EXIT(crash_on_a_thread(break_an_invariant), testing::KilledBySignal(SIGABRT),
              "pigs do not fly.*SIGABRT received.*break_an_invariant");
}

TEST(CrashDeathTest, AnUncaughtExceptionNamesTheFunctionThatThrewIt) {
  EXPECT_EXIT(crash_on_a_thread(throw_an_exception), testing::KilledBySignal(SIGABRT),
              "out of cheese.*SIGABRT received.*throw_an_exception");
}

}  // namespace
}  // namespace skidway::linux
