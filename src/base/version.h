#pragma once

#include <string_view>

namespace skidway {

constexpr std::string_view skidway_version = "0.1.0";

}  // namespace skidway
