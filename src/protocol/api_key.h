// The APIs that have a schema: `enum class ApiKey` is generated from them. Keys from 10000 up are private
// to skidway.
#pragma once

#include <cstdint>
#include <string_view>

#include "protocol/messages/api_keys.h"

namespace skidway::protocol {

constexpr int16_t first_private_api_key = 10000;

bool has_schema(ApiKey key);
// As Kafka spells it: "ListOffsets". "Unknown" for a key without a schema.
std::string_view api_name(ApiKey key);

// A key without a schema gets the oldest header, whose fields every later one starts with.
int16_t request_header_version(ApiKey key, int16_t version);
int16_t response_header_version(ApiKey key, int16_t version);

}  // namespace skidway::protocol
