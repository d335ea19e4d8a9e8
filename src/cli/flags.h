// What the files that declare commands and flags share. Only they include CLI11, which is slow to compile.
#pragma once

#include <CLI/CLI.hpp>

#include <functional>
#include <memory>

#include "cli/commands.h"

namespace skidway::cli {

enum ExitStatus : uint8_t { done = 0, failed = 1, wrong_usage = 2, unreachable = 3 };

CLI::Validator not_empty();
CLI::Validator between(int64_t least, int64_t most);

class Commands {
 public:
  // Storage for a command's options, which lasts as long as this does.
  template <class Options>
  Options& options() {
    const auto made = std::make_shared<Options>();
    options_.push_back(made);
    return *made;
  }
  ToolOptions& tool() { return tool_; }

  // The action returns the exit status.
  CLI::App& add_command(CLI::App& parent, const char* name, const char* purpose, std::function<int()> action);

  // A command that talks to a cluster, with --bootstrap-server and --json. One that returns a `Result<bool>`
  // has printed its verdict, and false makes the exit status 1.
  template <class Options, class Value>
  CLI::App& add_tool(CLI::App& parent, const char* name, const char* purpose,
                     Result<Value> (*command)(const ToolOptions&, const Options&), const Options& options) {
    return add_judging_tool(parent, name, purpose, [this, command, &options]() -> Result<bool> {
      if constexpr (std::is_void_v<Value>) {
        SKIDWAY_TRY(command(tool_, options));
        return true;
      } else {
        return command(tool_, options);
      }
    });
  }

  // For a command that calls `confirm`. It sets `tool().yes`.
  void add_yes(CLI::App& command);
  // Prints the failure, if it is one.
  static int status_of(const Result<>& result, bool json);
  // Empty if the command line names no command.
  const std::function<int()>& chosen() const { return chosen_; }

 private:
  CLI::App& add_judging_tool(CLI::App& parent, const char* name, const char* purpose,
                             std::function<Result<bool>()> command);

  std::function<int()> chosen_;
  std::string servers_ = "localhost:9092";
  ToolOptions tool_;
  std::vector<std::shared_ptr<void>> options_;
};

void add_acl_commands(Commands& commands, CLI::App& app);
// `skidway cluster` and `skidway doctor`.
void add_cluster_commands(Commands& commands, CLI::App& app);

}  // namespace skidway::cli
