#include "base/logger.h"

#include <utility>

namespace skidway {
namespace {

constexpr LogLevel level_of(Severity severity) {
  return static_cast<LogLevel>(std::to_underlying(severity) + 1);
}
static_assert(level_of(Severity::debug) == LogLevel::debug && level_of(Severity::error) == LogLevel::error);

}  // namespace

LogSink::LogSink(Severity least) : levels_(level_of(least)) {}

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

Logger::Logger(LogSink& sink, std::string_view component)
    : sink_(&sink), component_(component), position_(LogLevels::find(component).value_or(LogLevels::root)) {}

void Logger::write(Severity severity, fmt::string_view message, fmt::format_args args) const {
  if (level_of(severity) >= sink_->levels().of(position_) && sink_->wants(severity)) {
    sink_->write(severity, component_, escape_control_characters(fmt::vformat(message, args)));
  }
}

}  // namespace skidway
