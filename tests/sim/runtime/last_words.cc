#include "sim/runtime/last_words.h"

#include <unistd.h>

#include <csignal>
#include <tuple>

namespace skidway::sim {
namespace {

std::string& last_words() {
  static std::string words;
  return words;
}

void speak_and_die(int signal) {
  std::ignore = write(STDERR_FILENO, last_words().data(), last_words().size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void say_on_crash(const std::string& words) {
  last_words() = words + "\n";
  std::signal(SIGABRT, speak_and_die);
  // The address sanitizer has more to say of this one.
#ifndef __SANITIZE_ADDRESS__
  std::signal(SIGSEGV, speak_and_die);
#endif
}

}  // namespace skidway::sim
