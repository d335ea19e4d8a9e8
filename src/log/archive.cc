#include "log/archive.h"

#include <algorithm>

#include "log/folder.h"

namespace skidway::log {

Result<SegmentSummary> SegmentSummary::of(runtime::Disk& disk, const Segment& segment) {
  SegmentSummary summary{segment.base_offset(), segment.max_timestamp_ms(), segment.size()};
  summary.timeless = summary.newest_ms < 0;
  summary.surveyed = true;
  if (summary.timeless) {
    const bool written = segment.written_size() > 0 && segment.unwritten().empty();
    // An empty one stands in the way of nothing.
    summary.newest_ms = segment.size() == 0 ? 0
                        : written           ? SKIDWAY_TRY(disk.status(segment.path())).modified_ms
                                            : INT64_MAX;
  }
  return summary;
}

Result<Segment> load_archived(runtime::Disk& disk, const std::string& folder, Offset base_offset,
                              std::string_view suffix) {
  Segment segment(disk, folder, base_offset, suffix);
  if (!disk.exists(segment.path())) return damage_error(segment.path(), 0, "the file is missing");
  SKIDWAY_TRY(segment.load(Offset(INT64_MAX), true));
  return segment;
}

Result<> check_end(runtime::Disk& disk, const Segment& segment, Offset next_base, bool may_have_gaps) {
  if (const auto& damage = segment.damage())
    return damage_error(segment.path(), damage->position, damage->reason);
  if (!ends_early(disk, segment.path(), segment.base_offset(), segment.end_offset(), next_base,
                  may_have_gaps))
    return {};
  return damage_error(segment.path(), segment.size(), "the records end there, too early");
}

Archive::Archive(runtime::Disk& disk, const std::string& folder, std::span<const Offset> bases)
    : disk_(disk), folder_(folder) {
  summaries_.reserve(bases.size());
  for (const Offset base : bases) summaries_.push_back({base});
}

size_t Archive::count_before(Offset offset) const {
  return std::ranges::lower_bound(summaries_, offset, {}, &SegmentSummary::base_offset) - summaries_.begin();
}

uint64_t Archive::size_bytes() const {
  uint64_t size = 0;
  for (const SegmentSummary& summary : summaries_) {
    size += summary.surveyed ? summary.size
                             : disk_.status(offset_file(folder_, summary.base_offset, ".log"))
                                   .value_or(runtime::FileStatus())
                                   .size;
  }
  return size;
}

Result<Segment*> Archive::open(size_t index) {
  const Offset base = summaries_[index].base_offset;
  if (open_ && open_->base_offset() == base) return open_.get();
  Segment segment = SKIDWAY_TRY(load_archived(disk_, folder_, base, base == swapped_ ? swap_suffix : ""));

  if (const auto lent = lent_.find(base); lent != lent_.end()) segment.share_file(lent->second.lock());
  keep(std::make_unique<Segment>(std::move(segment)));
  return open_.get();
}

void Archive::keep(std::unique_ptr<Segment> segment) {
  if (const std::unique_ptr<Segment> last = std::exchange(open_, std::move(segment))) remember_file(*last);
  std::erase_if(lent_, [](const auto& lent) { return lent.second.expired(); });
}

void Archive::remember_file(const Segment& segment) {
  if (const auto file = segment.file_if_open()) lent_[segment.base_offset()] = file;
}

void Archive::note(const SegmentSummary& summary) {
  const size_t index = count_before(summary.base_offset);
  if (index < size() && summaries_[index].base_offset == summary.base_offset &&
      summaries_[index].newest_ms < 0)
    summaries_[index] = summary;
}

void Archive::forget_indexes(Offset base_offset) {
  keep(nullptr);
  const size_t index = count_before(base_offset);
  if (index < size() && summaries_[index].newest_ms < 0) summaries_[index].surveyed = false;
}

void Archive::push(const Segment& segment, SegmentSummary summary) {
  summaries_.push_back(summary);
  keep(nullptr);
  remember_file(segment);
}

void Archive::erase(size_t first, size_t last) {
  keep(nullptr);
  for (size_t i = first; i < last; ++i) {
    lent_.erase(summaries_[i].base_offset);
    if (summaries_[i].base_offset == swapped_) swapped_ = Offset();
  }
  summaries_.erase(summaries_.begin() + static_cast<ptrdiff_t>(first),
                   summaries_.begin() + static_cast<ptrdiff_t>(last));
}

void Archive::begin_swap(SegmentSummary replacement, Offset end) {
  const size_t first = count_before(replacement.base_offset);
  erase(first, count_before(end));
  summaries_.insert(summaries_.begin() + static_cast<ptrdiff_t>(first), replacement);
  swapped_ = replacement.base_offset;
}

Result<> Archive::finish_swap() {
  keep(nullptr);
  return rename_segment(disk_, folder_, std::exchange(swapped_, Offset()), swap_suffix, "");
}

void Archive::close_file() {
  if (open_) open_->close_file();
}

}  // namespace skidway::log
