// What a loop shows to those that it dials.
#pragma once

#include <memory>

#include "config/properties.h"
#include "runtime/credentials.h"

namespace skidway::security {

class SaslClient;
struct TlsContext;

// For a node. Either may be null. A failure is logged when it is news, and again each minute that it lasts.
std::shared_ptr<runtime::Credentials> make_credentials(runtime::Loop& loop,
                                                       std::shared_ptr<const TlsContext> tls,
                                                       std::shared_ptr<const SaslClient> sasl);

// For a tool, from its --command-config file. It logs nothing, and is null for plaintext. It blocks.
Result<std::shared_ptr<runtime::Credentials>> load_tool_credentials(runtime::Loop& loop,
                                                                    const config::Properties& properties,
                                                                    std::string_view java_options);

}  // namespace skidway::security
