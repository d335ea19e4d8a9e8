// The node's log of events. There is no global logger: each component is handed one, so that the
// simulator can run many nodes in a process. An event is one line, whatever text a client put into it.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/format.h"
#include "base/log_levels.h"

namespace skidway {

enum class Severity : uint8_t { debug, info, warning, error };

// Called from any thread.
class LogSink {
 public:
  explicit LogSink(Severity least = Severity::debug);
  virtual ~LogSink() = default;

  LogLevels& levels() { return levels_; }
  // Asked about what the levels let through.
  virtual bool wants(Severity /*severity*/) const { return true; }
  virtual void write(Severity severity, std::string_view component, std::string_view line) = 0;

 private:
  LogLevels levels_;
};

// Spells control characters as escapes, so that text cannot forge a line or steer a terminal.
std::string escape_control_characters(std::string_view text);

class Logger {
 public:
  // `component` is a literal, and has a level of its own if it is among `LogLevels::names`.
  Logger(LogSink& sink, std::string_view component);

  template <class... Args>
  void debug(fmt::format_string<Args...> message, Args&&... args) const {
    write(Severity::debug, message, fmt::make_format_args(args...));
  }
  template <class... Args>
  void info(fmt::format_string<Args...> message, Args&&... args) const {
    write(Severity::info, message, fmt::make_format_args(args...));
  }
  template <class... Args>
  void warning(fmt::format_string<Args...> message, Args&&... args) const {
    write(Severity::warning, message, fmt::make_format_args(args...));
  }
  template <class... Args>
  void error(fmt::format_string<Args...> message, Args&&... args) const {
    write(Severity::error, message, fmt::make_format_args(args...));
  }

 private:
  void write(Severity severity, fmt::string_view message, fmt::format_args args) const;

  LogSink* sink_;
  std::string_view component_;
  size_t position_;  // In the sink's levels.
};

}  // namespace skidway
