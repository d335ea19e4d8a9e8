#include "log/epoch_cache.h"

#include <algorithm>

#include "log/text_table.h"

namespace skidway::log {

std::optional<EpochCache> EpochCache::parse(std::string_view text) {
  const auto rows = parse_text_table(text, 2);
  if (!rows) return std::nullopt;
  EpochCache cache;
  for (const TextRow& row : *rows) {
    const auto epoch = parse_number<int32_t>(row[0]);
    const auto offset = parse_number<int64_t>(row[1]);
    if (!epoch || !offset || *offset < 0 || LeaderEpoch(*epoch) <= cache.last_epoch()) return std::nullopt;
    cache.assign(LeaderEpoch(*epoch), Offset(*offset));
  }
  cache.changed = false;
  return cache;
}

std::string EpochCache::to_string() const {
  std::vector<std::string> rows;
  for (const Start& start : starts_) rows.push_back(fmt::format("{} {}", start.epoch, start.offset));
  return format_text_table(rows);
}

void EpochCache::assign(LeaderEpoch epoch, Offset start) {
  if (!epoch.known() || (epoch == last_epoch() && start >= starts_.back().offset)) return;
  while (!starts_.empty() && (starts_.back().epoch >= epoch || starts_.back().offset >= start)) {
    // An epoch without records gave way to one that has some, and which goes on.
    if (starts_.back().epoch == epoch) start = std::min(start, starts_.back().offset);
    starts_.pop_back();
  }
  starts_.push_back({epoch, start});
  changed = true;
}

void EpochCache::truncate_from(Offset offset) {
  while (!starts_.empty() && starts_.back().offset >= offset) {
    starts_.pop_back();
    changed = true;
  }
}

LeaderEpoch EpochCache::epoch_of(Offset offset) const {
  const auto next = std::ranges::upper_bound(starts_, offset, {}, &Start::offset);
  return next == starts_.begin() ? LeaderEpoch() : std::prev(next)->epoch;
}

std::vector<Offset> EpochCache::changes() const {
  std::vector<Offset> offsets;
  for (size_t i = 1; i < starts_.size(); ++i) offsets.push_back(starts_[i].offset);
  return offsets;
}

EpochEnd EpochCache::end_of(LeaderEpoch epoch, Offset log_end) const {
  if (!epoch.known()) return {};
  if (epoch == last_epoch()) return {epoch, log_end};
  const auto next = std::ranges::upper_bound(starts_, epoch, {}, &Start::epoch);
  if (next == starts_.end()) return {};
  return {next == starts_.begin() ? epoch : std::prev(next)->epoch, next->offset};
}

}  // namespace skidway::log
