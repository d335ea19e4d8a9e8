// Who sent a request to a group.
#pragma once

#include <cstdint>
#include <string>

namespace skidway::coordinator {

struct Caller {
  int16_t version = 0;
  std::string client_id;
  std::string host;
  std::string principal;
};

}  // namespace skidway::coordinator
