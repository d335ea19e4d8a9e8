#include "base/uuid.h"

#include <absl/strings/escaping.h>

#include "base/big_endian.h"

namespace skidway {

std::optional<Uuid> Uuid::parse(std::string_view text) {
  std::string raw;
  if (!absl::WebSafeBase64Unescape({text.data(), text.size()}, &raw) || raw.size() != 16) return std::nullopt;
  const auto* bytes = reinterpret_cast<const uint8_t*>(raw.data());
  return Uuid{load_big_endian<uint64_t>(bytes), load_big_endian<uint64_t>(bytes + 8)};
}

std::string Uuid::to_string() const {
  uint8_t bytes[16];
  store_big_endian(bytes, high);
  store_big_endian(bytes + 8, low);
  return absl::WebSafeBase64Escape({reinterpret_cast<const char*>(bytes), sizeof bytes});
}

}  // namespace skidway
