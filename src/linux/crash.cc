#include "linux/crash.h"

#include <absl/debugging/failure_signal_handler.h>
#include <absl/debugging/stacktrace.h>
#include <absl/debugging/symbolize.h>
#include <execinfo.h>

#include <algorithm>
#include <csignal>

namespace skidway::linux {
namespace {

// Abseil's own follows frame pointers, which optimised code lacks. glibc's reads the unwind tables.
int unwind(void** addresses, int* frame_sizes, int most, int skipped, const void* /*context*/, int* dropped) {
  const int found = ::backtrace(addresses, most);
  const int kept = std::max(found - skipped, 0);
  std::copy_n(addresses + found - kept, kept, addresses);
  if (frame_sizes != nullptr) std::fill_n(frame_sizes, kept, 0);
  if (dropped != nullptr) *dropped = 0;
  return kept;
}

}  // namespace

void print_backtrace_on_crash(const char* program) {
  // The first call loads a library, which a signal handler must not do.
  void* address = nullptr;
  ::backtrace(&address, 1);
  absl::InitializeSymbolizer(program);
  absl::SetStackUnwinder(unwind);

  // Abseil takes SIGTERM for a crash too.
  struct sigaction on_terminate{};
  ::sigaction(SIGTERM, nullptr, &on_terminate);
  absl::InstallFailureSignalHandler({.alarm_on_failure_secs = 10});
  ::sigaction(SIGTERM, &on_terminate, nullptr);
}

}  // namespace skidway::linux
