#include "log/marks.h"

#include <algorithm>

#include "log/text_table.h"

namespace skidway::log {
namespace {

constexpr const char* marks_file = "/skidway-marks";

}  // namespace

Result<Marks> Marks::read(runtime::Disk& disk, const std::string& folder) {
  Marks marks;
  if (!disk.exists(folder + marks_file)) return marks;
  const Bytes contents = SKIDWAY_TRY(disk.read_file(folder + marks_file));
  for (const TextRow& row : parse_text_table(contents.text(), 2).value_or(std::vector<TextRow>())) {
    const std::optional<int64_t> number = parse_number<int64_t>(row[1]);
    if (!number || *number < 0) continue;
    if (row[0] == "start") marks.start = Offset(*number);
    if (row[0] == "compacted") marks.compacted = Offset(*number);
    if (row[0] == "tombstones-due") marks.tombstones_due_ms = *number;
    if (row[0] == "tombstones-end") marks.tombstones_end = Offset(*number);
  }
  return marks;
}

Result<> Marks::write(runtime::Disk& disk, const std::string& folder) const {
  const std::string text =
      format_text_table({fmt::format("start {}", start), fmt::format("compacted {}", compacted),
                         fmt::format("tombstones-due {}", tombstones_due_ms),
                         fmt::format("tombstones-end {}", tombstones_end)});
  return disk.replace_file(folder + marks_file, as_bytes(text));
}

Marks Marks::within(Offset end) const {
  return {std::min(start, end), std::min(compacted, end), tombstones_due_ms, std::min(tombstones_end, end)};
}

}  // namespace skidway::log
