// Log levels are the settings of the resource BROKER_LOGGER.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>

#include "base/logger.h"

namespace skidway {
namespace {

TEST(LogLevels, AComponentHasItsOwnOrTheRoots) {
  struct Lines : LogSink {
    Lines() : LogSink(Severity::info) {}
    void write(Severity, std::string_view, std::string_view line) override { all += line; }
    std::string all;
  } lines;
  const auto written = [&, quorum = Logger(lines, "quorum"), other = Logger(lines, "unlisted")] {
    quorum.debug("a");
    quorum.error("b");
    other.debug("c");
    other.info("d");
    return std::exchange(lines.all, "");
  };
  const size_t quorum = LogLevels::find("quorum").value();
  EXPECT_EQ(written(), "bd");
  lines.levels().set(quorum, LogLevel::trace);
  lines.levels().set(LogLevels::root, LogLevel::fatal);
  EXPECT_EQ(written(), "ab");
  lines.levels().unset(quorum);
  EXPECT_EQ(written(), "");
}

TEST(LogLevels, TheLoggersAreTheComponentsOfTheSource) {
  constexpr std::string_view call = "logger(\"";
  std::set<std::string> components{"root"};
  for (const auto& entry : std::filesystem::recursive_directory_iterator(SKIDWAY_SOURCE_DIR "/src")) {
    if (!entry.is_regular_file()) continue;
    std::ifstream file(entry.path());
    const std::string text(std::istreambuf_iterator<char>(file), {});
    for (size_t at = text.find(call); at != std::string::npos; at = text.find(call, at)) {
      at += call.size();
      components.insert(text.substr(at, text.find('"', at) - at));
    }
  }
  EXPECT_EQ(components, std::set<std::string>(LogLevels::names().begin(), LogLevels::names().end()))
      << "bring the list in src/base/log_levels.cc up to date";
}

}  // namespace
}  // namespace skidway
