#include "protocol/api_key.h"

namespace skidway::protocol {
namespace {

struct Api {
  std::string_view name;
  int first_flexible_version;
};

constexpr Api unknown_api{"Unknown", INT16_MAX + 1};

Api describe(ApiKey key) {
  switch (key) {
#define SKIDWAY_API(enumerator, name, first_flexible_version) \
  case ApiKey::enumerator:                                    \
    return {name, first_flexible_version};
#include "protocol/messages/api_table.inc"
#undef SKIDWAY_API
  }
  return unknown_api;
}

}  // namespace

bool has_schema(ApiKey key) { return describe(key).first_flexible_version <= INT16_MAX; }

std::string_view api_name(ApiKey key) { return describe(key).name; }

int16_t request_header_version(ApiKey key, int16_t version) {
  return version >= describe(key).first_flexible_version ? 2 : 1;
}

int16_t response_header_version(ApiKey key, int16_t version) {
  // A client reads this reply before it knows what the server speaks.
  if (key == ApiKey::api_versions) return 0;
  return version >= describe(key).first_flexible_version ? 1 : 0;
}

}  // namespace skidway::protocol
