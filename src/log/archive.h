// A log's old segments: those that are full, synced, and unknown to the journal. They change only by being
// removed or replaced whole. Each costs a few numbers, and no file is looked at until it is needed.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "log/aborts.h"
#include "log/segment.h"

namespace skidway::log {

struct SegmentSummary {
  static Result<SegmentSummary> of(runtime::Disk& disk, const Segment& segment);

  Offset base_offset;
  // The rest is known only once it has been `surveyed`.
  // Its largest timestamp or, if it is `timeless`, when its file last changed. Negative if it is damaged.
  int64_t newest_ms = -1;
  uint32_t size = 0;
  bool timeless = false;
  bool surveyed = false;
};

// A new segment, for those from its base up to `end`.
struct Replacement {
  SegmentSummary segment;
  Offset end;
  std::vector<AbortedTransaction> aborts;
};

// Loads a segment of an archive. It blocks, and changes no file.
Result<Segment> load_archived(runtime::Disk& disk, const std::string& folder, Offset base_offset,
                              std::string_view suffix = {});

// An error that names file and position unless the segment is whole to its end.
Result<> check_end(runtime::Disk& disk, const Segment& segment, Offset next_base, bool may_have_gaps);

class Archive {
 public:
  Archive(runtime::Disk& disk, const std::string& folder, std::span<const Offset> bases);

  std::span<const SegmentSummary> summaries() const { return summaries_; }
  size_t size() const { return summaries_.size(); }
  // How many of the segments start before `offset`.
  size_t count_before(Offset offset) const;
  uint64_t size_bytes() const;

  // Good until the next call that is not const.
  Result<Segment*> open(size_t index);
  // It does nothing if that segment has gone, or is known already.
  void note(const SegmentSummary& summary);
  void forget_indexes(Offset base_offset);

  void push(const Segment& segment, SegmentSummary summary);
  void erase(size_t first, size_t last);
  // For those below `end` that start where it does or later. Its files have the suffix of a swap until
  // `finish_swap` has renamed them.
  void begin_swap(SegmentSummary replacement, Offset end);
  Result<> finish_swap();
  bool swapping() const { return swapped_.known(); }

  void close_file();
  void rest() { keep(nullptr); }

 private:
  void keep(std::unique_ptr<Segment> segment);
  void remember_file(const Segment& segment);

  runtime::Disk& disk_;
  const std::string& folder_;
  std::vector<SegmentSummary> summaries_;
  std::unique_ptr<Segment> open_;
  // Files of which slices may still be on their way to a socket, and must notice a truncation.
  std::map<Offset, std::weak_ptr<runtime::File>> lent_;
  Offset swapped_;
};

}  // namespace skidway::log
