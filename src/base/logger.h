// The node's log of events. There is no global logger: each component is handed one, so that the
// simulator can run many nodes in a process. An event is one line, whatever text a client put into it.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/format.h"

namespace skidway {

enum class Severity : uint8_t { debug, info, warning, error };

// Called from any thread.
class LogSink {
 public:
  virtual ~LogSink() = default;
  virtual bool wants(Severity severity) const = 0;
  virtual void write(Severity severity, std::string_view component, std::string_view line) = 0;
};

// Spells control characters as escapes, so that text cannot forge a line or steer a terminal.
std::string escape_control_characters(std::string_view text);

class Logger {
 public:
  // `component` is a literal.
  Logger(LogSink& sink, std::string_view component) : sink_(&sink), component_(component) {}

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
};

}  // namespace skidway
