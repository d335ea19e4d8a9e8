// Where a mechanism finds its part of JAAS.
#pragma once

#include "config/security.h"
#include "runtime/disk.h"
#include "security/jaas.h"

namespace skidway::security {

// From the mechanism's own sasl.jaas.config, or else the file that -Djava.security.auth.login.config names
// among `java_options`, or else any sasl.jaas.config. It has no class name if none of them has a module for
// it.
Result<LoginModule> login_module_for(runtime::Disk& disk, const config::SecuritySettings& settings,
                                     const std::string& mechanism, std::string_view java_options);

// Fails for one that skidway lacks. `key` is the setting that names it.
Result<> check_mechanism(const config::SecuritySettings& settings, std::string_view key,
                         const std::string& mechanism);

}  // namespace skidway::security
