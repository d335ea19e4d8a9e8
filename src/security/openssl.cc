#include "security/openssl.h"

#include <openssl/err.h>

namespace skidway::security {

std::string take_openssl_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "OpenSSL gives no reason";
}

}  // namespace skidway::security
