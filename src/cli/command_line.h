// Reads the command line and runs the command that it names.
#pragma once

namespace skidway::cli {

// Returns the exit status: 0 done, 1 failed, 2 the command line is wrong, 3 no broker could be reached.
int run_command_line(int count, char** arguments);

}  // namespace skidway::cli
