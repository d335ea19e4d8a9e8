#include "cli/command_line.h"
#include "linux/crash.h"

int main(int count, char** arguments) {
  skidway::linux::print_backtrace_on_crash(arguments[0]);
  return skidway::cli::run_command_line(count, arguments);
}
