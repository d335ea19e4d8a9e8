#include "cli/progress.h"

#include <gtest/gtest.h>

namespace skidway::cli {
namespace {

TEST(ProgressBar, WithoutATerminalPrintsALineForEachNewPercent) {
  testing::internal::CaptureStderr();
  ProgressBar bar("Moving", "bytes", false);
  bar.update(0, 3 << 20);
  bar.update(1, 3 << 20);
  bar.update(3 << 19, 3 << 20, "2 left");
  bar.update(0, 0);
  EXPECT_EQ(
      testing::internal::GetCapturedStderr(),
      "Moving: 0% (0 B of 3.0 MiB)\nMoving: 50% (1.5 MiB of 3.0 MiB, 2 left)\nMoving: 100% (0 B of 0 B)\n");
}

TEST(ProgressBar, PrintsJsonLines) {
  testing::internal::CaptureStdout();
  ProgressBar("Moving", "partitions", true).update(1, 4);
  EXPECT_EQ(testing::internal::GetCapturedStdout(),
            R"({"progress":{"title":"Moving","done":1,"total":4,"unit":"partitions","detail":""}})"
            "\n");
}

}  // namespace
}  // namespace skidway::cli
