// Key stores and trust stores: PEM, PKCS12 and JKS. The contents say which it is, whatever was declared.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace skidway::security {

// Everything is DER.
struct Store {
  std::string key;                        // The first one, if it was asked for and there is one.
  std::vector<std::string> certificates;  // All of them, in any order.
  std::vector<std::string> trusted;       // Those that count where it is a trust store.
};

struct StorePasswords {
  std::string store;               // Without one, a store's seal is not checked, as in Java.
  std::optional<std::string> key;  // Without one, keys are passed over. Empty means the store's.
};

// An error's message is the cause alone, and never shows a password.
Result<Store> parse_store(std::string_view bytes, const StorePasswords& passwords);

}  // namespace skidway::security
