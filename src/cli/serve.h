// `skidway serve`: runs a node on the real runtime until it is told to stop.
#pragma once

#include "base/result.h"
#include "config/settings.h"

namespace skidway::cli {

// The error says why the node could not start or go on.
Result<> serve(config::Settings settings);

}  // namespace skidway::cli
