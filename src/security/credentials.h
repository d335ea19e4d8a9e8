// What a loop shows to those that it dials.
#pragma once

#include <memory>

#include "runtime/credentials.h"

namespace skidway::security {

struct TlsContext;

// A failure is logged when it is news, and again each minute that it lasts.
std::shared_ptr<runtime::Credentials> make_credentials(runtime::Loop& loop,
                                                       std::shared_ptr<const TlsContext> tls);

}  // namespace skidway::security
