// How far a long job has come. On a terminal it is a bar that is drawn over itself, and elsewhere a line for
// each whole percent, both on standard error. With --json those lines are {"progress": {...}} on standard
// output.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace skidway::cli {

class ProgressBar {
 public:
  // `unit` is what is counted, as "partitions". "bytes" are shown as KiB, MiB and so on.
  ProgressBar(std::string title, std::string unit, bool json);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { finish(); }

  // Call it as often as you like. `detail` is a few words more.
  void update(int64_t done, int64_t total, std::string_view detail = {});
  // Ends the bar's line. Call it before printing anything else.
  void finish();

 private:
  std::string title_, unit_;
  bool json_, on_terminal_;
  bool is_drawn_ = false;
  int64_t percent_shown_ = -1;
};

}  // namespace skidway::cli
