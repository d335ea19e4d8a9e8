// The flags of the commands that look after a whole cluster. Each family has a function here, and its options
// in a header of its own.

#include "cli/flags.h"

namespace skidway::cli {

void add_cluster_commands(Commands& commands, CLI::App& app) {
  CLI::App& cluster = *app.add_subcommand("cluster", "See and change a cluster's brokers and controllers");
  cluster.require_subcommand(1);
  std::ignore = commands;
}

}  // namespace skidway::cli
