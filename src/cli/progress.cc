#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/logger.h"
#include "cli/output.h"

namespace skidway::cli {
namespace {

constexpr int64_t bar_width = 25;

size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressBar::ProgressBar(std::string title, std::string unit, bool json)
    : title_(std::move(title)),
      unit_(std::move(unit)),
      json_(json),
      on_terminal_(!json && ::isatty(STDERR_FILENO) != 0) {}

void ProgressBar::update(int64_t done, int64_t total, std::string_view detail) {
  const int64_t percent =
      done >= total ? 100 : std::max<int64_t>(done, 0) * 100 / std::max<int64_t>(total, 1);
  if (std::exchange(percent_shown_, percent) == percent && !on_terminal_) return;
  if (json_) {
    const Json progress = Json::object(
        {{"title", title_}, {"done", done}, {"total", total}, {"unit", unit_}, {"detail", detail}});
    // The job goes on without a reader.
    std::ignore = print(Json::object({{"progress", progress}}).line());
    return;
  }
  const std::string title = escape_control_characters(title_);
  std::string amount = unit_ == "bytes" ? fmt::format("{} of {}", readable_size(done), readable_size(total))
                                        : fmt::format("{} of {} {}", done, total, unit_);
  if (!detail.empty()) amount += ", " + escape_control_characters(detail);
  if (!on_terminal_) {
    std::fputs(fmt::format("{}: {}% ({})\n", title, percent, amount).c_str(), stderr);
    return;
  }
  const std::string filled(percent * bar_width / 100, '#');
  const std::string line = fmt::format("{} [{:.<{}}] {:3}% {}", title, filled, bar_width, percent, amount);
  // A line that wraps could not be drawn over.
  std::fputs(fmt::format("\r{}\033[K", line.substr(0, terminal_width() - 1)).c_str(), stderr);
  is_drawn_ = true;
}

void ProgressBar::finish() {
  if (std::exchange(is_drawn_, false)) std::fputs("\n", stderr);
}

}  // namespace skidway::cli
