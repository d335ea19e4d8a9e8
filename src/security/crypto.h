// The primitives that stores and SASL mechanisms are made of. Binary values are strings.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace skidway::security {

enum class Hash : uint8_t { sha_1, sha_256, sha_512 };

std::string digest(Hash hash, std::string_view data);
std::string hmac(Hash hash, std::string_view key, std::string_view data);
// As long as one digest. It takes milliseconds, so not on a loop.
std::string pbkdf2(Hash hash, std::string_view password, std::string_view salt, int32_t iterations);
// The time does not depend on where they differ, nor on whether their lengths do.
bool same_secret(std::string_view one, std::string_view other);
// From the system, and not from a loop's generator, which a seed can replay.
std::string secret_bytes(size_t count);

std::string to_base64(std::string_view bytes);
// White space does not matter.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace skidway::security
