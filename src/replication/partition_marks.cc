// What replicas tell each other of their logs' beginnings: where they start, and how far they are compacted.

#include <algorithm>

#include "replication/partition.h"

namespace skidway::replication {

void Partition::raise_start(Offset offset) {
  log_->raise_start(std::min(offset, high_watermark_));
  SKIDWAY_CHECK(log_->start_offset() <= high_watermark_, "the log start never passes the high watermark");
}

void Partition::delete_records(Offset below, Duration timeout, runtime::Callback<AppendOutcome> done) {
  if (const ErrorCode error = check_leader(LeaderEpoch()); error != ErrorCode::none) return done({error});
  if (settings_->cleanup_compact && !settings_->cleanup_delete) return done({ErrorCode::policy_violation});
  // Its high watermark may not yet cover all that the last leader committed.
  if (high_watermark_ < epoch_start_offset_ && (below == Offset() || below > high_watermark_))
    return done({ErrorCode::leader_not_available});
  if (below == Offset()) below = high_watermark_;
  if (!below.known() || below > high_watermark_) return done({ErrorCode::offset_out_of_range});
  raise_start(below);
  const Offset start = log_->start_offset();
  wait(awaiting_deletion_,
       {{.last_offset = start - 1, .log_start_offset = start}, loop_.now() + timeout, std::move(done)});
  notify(Change::marks);
  release_deletions();
}

void Partition::release_deletions() {
  if (awaiting_deletion_.empty() || !is_leader()) return;
  Offset start = log_->durable_start_offset();
  for (const Follower& follower : followers_) {
    // Below min.insync.replicas, one that is away may be the next to lead.
    if (in_isr(follower.id) || host_.eligible_epoch(follower.id).known() || !enough_in_sync())
      start = std::min(start, follower.start_offset);
  }
  release(awaiting_deletion_, start, ErrorCode::none);
}

void Partition::set_moving(bool moving) {
  moving_ = moving;
  notify(Change::marks);
}

Offset Partition::compacted_by_all() const {
  Offset least = compacted_offset();
  if (!is_leader()) return host_.is_kafka(assignment_.leader) ? least : std::min(least, compacted_by_all_);
  for (const Follower& follower : followers_) {
    if (!host_.is_kafka(follower.id)) least = std::min(least, follower.compacted_offset);
  }
  return least;
}

void Partition::follow_marks(Offset leader_start, Offset compacted_by_all) {
  compacted_by_all_ = compacted_by_all;
  raise_start(leader_start);
}

}  // namespace skidway::replication
