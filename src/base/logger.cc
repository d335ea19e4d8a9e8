#include "base/logger.h"

namespace skidway {

std::string escape_control_characters(std::string_view text) {
  std::string escaped;
  escaped.reserve(text.size());
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    if (code < 0x20 || code == 0x7f) {
      escaped += fmt::format("\\x{:02x}", code);
    } else {
      escaped += character;
    }
  }
  return escaped;
}

void Logger::write(Severity severity, fmt::string_view message, fmt::format_args args) const {
  if (sink_->wants(severity)) {
    sink_->write(severity, component_, escape_control_characters(fmt::vformat(message, args)));
  }
}

}  // namespace skidway
