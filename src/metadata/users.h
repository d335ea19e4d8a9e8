// The users who log in by SCRAM, and what a server keeps to recognise them (RFC 5802).
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "metadata/shared_map.h"

namespace skidway::metadata {

// Kafka's numbers.
enum class ScramMechanism : int8_t { sha_256 = 1, sha_512 };

struct ScramCredential {
  std::string salt;
  std::string stored_key;
  std::string server_key;
  int32_t iterations = 0;

  bool operator==(const ScramCredential&) const = default;
};

// By name. Each user has at least one credential.
using Users = SharedMap<std::string, std::map<ScramMechanism, ScramCredential>>;

}  // namespace skidway::metadata
