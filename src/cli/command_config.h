// Kafka's --command-config file, of which the tools use the settings of TLS and SASL.
#pragma once

#include "cli/commands.h"
#include "runtime/loop.h"

namespace skidway::cli {

// For every connection that the loop makes from now on.
Result<> apply_command_config(runtime::Loop& loop, const ToolOptions& tool);

// KAFKA_OPTS, which may name a JAAS file.
std::string java_options();

}  // namespace skidway::cli
