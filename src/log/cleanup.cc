#include "log/cleanup.h"

#include <algorithm>

namespace skidway::log {

Offset start_after_retention(const Log& log, const config::TopicSettings& settings, Offset committed,
                             int64_t now_ms) {
  const std::vector<SegmentSummary> segments = log.summaries();
  int64_t remaining = 0;
  for (const SegmentSummary& segment : segments) remaining += segment.size;
  Offset start = log.start_offset();
  for (size_t i = 0; i < segments.size() && segments[i].surveyed; ++i) {
    const SegmentSummary& segment = segments[i];
    const Offset end = i + 1 < segments.size() ? segments[i + 1].base_offset : log.end_offset();
    remaining -= segment.size;
    if (end > committed) break;
    // One that cannot be read goes with the next.
    if (end <= start || segment.newest_ms < 0) continue;
    const bool too_old = settings.retention_ms >= 0 && now_ms - segment.newest_ms > settings.retention_ms;
    const bool too_much = settings.retention_bytes >= 0 && remaining >= settings.retention_bytes;
    if (!too_old && !too_much) break;
    start = end;
  }
  return start;
}

std::optional<CompactionNeed> compaction_need(Log& log, const config::TopicSettings& settings,
                                              Offset committed, Offset settled, int64_t now_ms) {
  const auto overdue_from = [&](Offset offset) {
    if (settings.max_compaction_lag_ms >= now_ms) return false;
    const int64_t timestamp_ms = log.timestamp_at(offset).value_or(-1);
    return timestamp_ms >= 0 && now_ms - timestamp_ms > settings.max_compaction_lag_ms;
  };
  const std::vector<SegmentSummary> segments = log.summaries();
  if (overdue_from(std::max(segments.back().base_offset, log.start_offset()))) log.roll();

  const Marks& marks = log.marks();
  const Offset first_dirty = std::max(marks.compacted, log.start_offset());
  Offset end = log.start_offset();
  double clean_bytes = 0;
  double dirty_bytes = 0;
  for (size_t i = 0; i + 1 < segments.size(); ++i) {
    const SegmentSummary& segment = segments[i];
    const Offset next = segments[i + 1].base_offset;
    if (next <= end) continue;
    const bool dirty = next > first_dirty;
    const bool too_new =
        settings.min_compaction_lag_ms > 0 && segment.newest_ms > now_ms - settings.min_compaction_lag_ms;
    if (next > std::min(committed, log.archive_end()) || !segment.surveyed || (dirty && too_new)) break;
    (dirty ? dirty_bytes : clean_bytes) += segment.size;
    end = next;
  }
  if (end <= log.start_offset()) return std::nullopt;

  const double ratio = dirty_bytes / std::max(clean_bytes + dirty_bytes, 1.0);
  if (dirty_bytes > 0 && overdue_from(first_dirty)) return CompactionNeed{end, 1 + ratio};
  // A pass that ran out of memory for keys ends within a segment, and the next one finishes its work.
  const bool unfinished =
      first_dirty == marks.compacted && first_dirty < end && marks.compacted > log.start_offset() &&
      !std::ranges::binary_search(segments, first_dirty, {}, &SegmentSummary::base_offset);
  const bool tombstones_due = marks.tombstones_due_ms >= 0 && now_ms >= marks.tombstones_due_ms &&
                              marks.tombstones_end <= std::min({settled, marks.compacted, end});
  if (ratio <= settings.min_cleanable_dirty_ratio && !unfinished && !tombstones_due) return std::nullopt;
  return CompactionNeed{end, ratio};
}

}  // namespace skidway::log
