#include "cli/command_config.h"

#include <cstdlib>

#include "security/credentials.h"

namespace skidway::cli {

Result<> apply_command_config(runtime::Loop& loop, const ToolOptions& tool) {
  if (!tool.command_config) return {};
  const config::Properties properties =
      SKIDWAY_TRY(config::read_properties(loop.disk(), *tool.command_config));
  auto credentials = security::load_tool_credentials(loop, properties, java_options());
  if (!credentials)
    return fail(Failure::invalid, "{}: {}", *tool.command_config, credentials.error().message);
  loop.network().set_credentials(std::move(*credentials));
  return {};
}

std::string java_options() {
  const char* options = std::getenv("KAFKA_OPTS");
  return options != nullptr ? options : "";
}

}  // namespace skidway::cli
