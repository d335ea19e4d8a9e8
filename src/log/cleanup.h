// What retention and compaction have to do to a log, judged by the summaries of its segments.
#pragma once

#include <optional>

#include "config/topic_settings.h"
#include "log/log.h"

namespace skidway::log {

// Both are for a log that has been surveyed, and leave alone what is not below `committed`.

// Where the log should start.
Offset start_after_retention(const Log& log, const config::TopicSettings& settings, Offset committed,
                             int64_t now_ms);

struct CompactionNeed {
  Offset end;
  // Above 1 if it has been promised by a time.
  double urgency = 0;
};
// `settled` is how far all replicas have compacted. A log whose last segment is overdue is rolled.
std::optional<CompactionNeed> compaction_need(Log& log, const config::TopicSettings& settings,
                                              Offset committed, Offset settled, int64_t now_ms);

}  // namespace skidway::log
