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
    if (row[0] == "aborts-end") marks.aborts_end = Offset(*number);
    if (row[0] == "aborts-checksum") marks.aborts_checksum = static_cast<uint32_t>(*number);
  }
  return marks;
}

Result<> Marks::write(runtime::Disk& disk, const std::string& folder) const {
  const std::string text = format_text_table(
      {fmt::format("start {}", start), fmt::format("compacted {}", compacted),
       fmt::format("tombstones-due {}", tombstones_due_ms), fmt::format("tombstones-end {}", tombstones_end),
       fmt::format("aborts-end {}", aborts_end), fmt::format("aborts-checksum {}", aborts_checksum)});
  return disk.replace_file(folder + marks_file, as_bytes(text));
}

Marks Marks::within(Offset end) const {
  const bool aborts_stay = aborts_end <= end;
  return {std::min(start, end),
          std::min(compacted, end),
          tombstones_due_ms,
          std::min(tombstones_end, end),
          aborts_stay ? aborts_end : Offset(0),
          aborts_stay ? aborts_checksum : 0};
}

void Marks::vouch_for(const Aborts& aborts) {
  const Aborts::Span all = aborts.between(start);
  aborts_end = all.empty() ? Offset(0) : all.back().marker_offset + 1;
  aborts_checksum = aborts.checksum(start, aborts_end);
}

}  // namespace skidway::log
