// What a test program prints if it crashes, when its framework no longer can.
#pragma once

#include <string>

namespace skidway::sim {

void say_on_crash(const std::string& words);

}  // namespace skidway::sim
