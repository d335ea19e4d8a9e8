#include "cli/serve.h"

#include <algorithm>
#include <cstdlib>

#include "cli/command_config.h"
#include "linux/process.h"
#include "node/node.h"

namespace skidway::cli {

Result<> serve(config::Settings settings) {
  linux::Process process(std::getenv("SKIDWAY_DEBUG") != nullptr ? Severity::debug : Severity::info);
  node::Resources resources{.control_loop = process.loop(),
                            .memory_bytes = linux::Process::usable_memory_bytes(),
                            .open_files = linux::Process::raise_open_file_limit(),
                            .java_options = java_options()};
  // One core is left to the control loop, the pool and the kernel.
  const int loops = settings.num_event_loops > 0 ? settings.num_event_loops
                                                 : std::max(linux::Process::usable_cores() - 1, 1);
  for (int number = 0; settings.is_broker && number < loops; ++number) {
    resources.data_loops.push_back(&process.add_loop(fmt::format("loop-{}", number)));
  }

  Result<> outcome;
  std::optional<node::Node> node;
  process.on_stop_signal([&] {
    if (node) node->stop();
  });
  process.loop().post([&] {
    node.emplace(std::move(resources), std::move(settings), [&](Result<> ended) {
      outcome = std::move(ended);
      process.stop();
    });
  });
  process.run();
  // The pool may still be writing, and the directories stay locked for as long as the node exists.
  process.stop_pool();
  return outcome;
}

}  // namespace skidway::cli
