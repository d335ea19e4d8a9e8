// How much each component logs. Any thread may read or change it, and a check costs two relaxed loads.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace skidway {

// Kafka's levels. Nothing is logged below `debug` or above `error`.
enum class LogLevel : uint8_t { trace, debug, info, warning, error, fatal };

// In Kafka's spelling, such as "WARN".
std::string_view log_level_name(LogLevel level);
std::optional<LogLevel> parse_log_level(std::string_view name);

// A logger is a position in `names()`. One without a level of its own has the root's.
class LogLevels {
 public:
  static constexpr size_t root = 0;
  static constexpr size_t capacity = 32;

  explicit LogLevels(LogLevel of_root) { set(root, of_root); }

  static std::span<const std::string_view> names();
  static std::optional<size_t> find(std::string_view name);

  LogLevel of(size_t logger) const;
  void set(size_t logger, LogLevel level);
  // Not for the root.
  void unset(size_t logger);

 private:
  // One more than the level, or 0 for none.
  std::array<std::atomic<uint8_t>, capacity> levels_{};
};

}  // namespace skidway
