// Compaction: removes each record that a later one with the same key supersedes, the records of aborted
// transactions, and the tombstones and markers that have done their work. Offsets, timestamps, producers and
// codecs stay as they were.
//
// A pass first maps the keys from where the last one ended, as far as memory allows. Then it rewrites the
// segments up to there, oldest first, and joins those that fit into one. A batch whose records all go leaves
// its header if it is a producer's last, an epoch's first, or the last of a new segment, so that no segment
// ends early.
#pragma once

#include <memory>

#include "config/topic_settings.h"
#include "log/chore.h"
#include "log/pace.h"

namespace skidway::log {

struct CompactionOptions {
  config::TopicSettings settings;
  // That of the chore, which is not above the last stable offset.
  Offset end;
  // Every replica has compacted this far, so the tombstones and markers below it cancel nothing any more.
  Offset settled;
  size_t key_map_bytes = 0;
  double key_map_load_factor = 0.9;
  double bytes_per_second = Pace::unlimited;
};

struct CompactionReport {
  Offset end;
  uint64_t bytes_before = 0;
  uint64_t bytes_after = 0;
};

// After a failure the log is whole, and as far compacted as it got.
runtime::Task<Result<CompactionReport>> compact(std::unique_ptr<Chore> chore, CompactionOptions options);

}  // namespace skidway::log
