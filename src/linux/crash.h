// A crash says where it happened.
#pragma once

namespace skidway::linux {

// From then on a fault, a failed check or an uncaught exception prints a backtrace with function names on
// standard error. The process still ends with its signal.
void print_backtrace_on_crash(const char* program);

}  // namespace skidway::linux
