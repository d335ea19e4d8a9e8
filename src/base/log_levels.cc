#include "base/log_levels.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace skidway {
namespace {

constexpr std::array<std::string_view, 6> level_names{"TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"};

// The root, and every component that is given to `Loop::logger`.
constexpr std::string_view logger_names[] = {
    "root", "audit",   "config", "controller", "coordinator", "formation", "group",       "lifecycle",
    "log",  "network", "node",   "quorum",     "replication", "security",  "transaction",
};
static_assert(std::size(logger_names) <= LogLevels::capacity);

std::optional<size_t> position_of(std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional<size_t>(found - names.begin());
}

}  // namespace

std::string_view log_level_name(LogLevel level) { return level_names[std::to_underlying(level)]; }

std::optional<LogLevel> parse_log_level(std::string_view name) {
  const std::optional<size_t> position = position_of(level_names, name);
  return position ? std::optional(static_cast<LogLevel>(*position)) : std::nullopt;
}

std::span<const std::string_view> LogLevels::names() { return logger_names; }

std::optional<size_t> LogLevels::find(std::string_view name) { return position_of(names(), name); }

LogLevel LogLevels::of(size_t logger) const {
  const uint8_t own = levels_[logger].load(std::memory_order_relaxed);
  return static_cast<LogLevel>((own != 0 ? own : levels_[root].load(std::memory_order_relaxed)) - 1);
}

void LogLevels::set(size_t logger, LogLevel level) {
  levels_[logger].store(std::to_underlying(level) + 1, std::memory_order_relaxed);
}

void LogLevels::unset(size_t logger) {
  SKIDWAY_CHECK(logger != root, "the root logger has a level");
  levels_[logger].store(0, std::memory_order_relaxed);
}

}  // namespace skidway
