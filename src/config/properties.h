// Files of keys and values, read as Java reads properties: '=', ':' or a space between key and value, '#' and
// '!' comments, continued lines, escapes, any line ending. A byte-order mark and the spaces around a value do
// not matter. Text is UTF-8. The last line for a key wins.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace skidway::runtime {
class Disk;
}

namespace skidway::config {

using Properties = std::map<std::string, std::string>;

// Errors name `file` and the line.
Result<Properties> parse_properties(std::string_view text, std::string_view file);
Result<Properties> read_properties(runtime::Disk& disk, const std::string& path);

// Sets one "key=value" of a command line. No escapes apply.
Result<> assign_property(Properties& properties, std::string_view assignment);

// The items of a comma-separated value, without their spaces. Empty items are left out.
std::vector<std::string> split_list(std::string_view value);

}  // namespace skidway::config
