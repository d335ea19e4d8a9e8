// A leader's view of its followers: who is in sync, and how far the high watermark may go.

#include <algorithm>

#include "replication/partition.h"

namespace skidway::replication {
namespace {

// Under steady load a follower outside the ISR would never be seen at the high watermark, so the high
// watermark waits for one that was at the leader's end this recently.
constexpr Duration joining_grace = 500ms;
constexpr Duration pause_after_refusal = 100ms;

}  // namespace

bool Partition::enough_in_sync() const {
  return assignment_.isr.size() >= assignment_.least_isr(settings_->min_insync_replicas);
}

bool Partition::eligible(const Follower& follower) const {
  const BrokerEpoch current = host_.eligible_epoch(follower.id);
  return current.known() && (!follower.broker_epoch.known() || follower.broker_epoch == current);
}

bool Partition::may_be_deposed() const {
  const std::optional<Instant> since = host_.followers_needed_since();
  if (!since || followers_.empty()) return false;
  const auto silent_member = [&](const Follower& follower) {
    const auto shows_fetch = [&](const PartitionWatcher* watcher) {
      return watcher->shows_fetch(follower.id, *since);
    };
    return in_isr(follower.id) && follower.fetched_at < *since &&
           std::ranges::none_of(watchers_, shows_fetch);
  };
  return assignment_.isr.size() == 1 || std::ranges::any_of(followers_, silent_member);
}

void Partition::track_followers() {
  std::erase_if(followers_,
                [this](const Follower& follower) { return !assignment_.has_replica(follower.id); });
  for (const NodeId replica : assignment_.replicas) {
    if (replica == self_ || std::ranges::find(followers_, replica, &Follower::id) != followers_.end())
      continue;
    followers_.push_back({.id = replica, .caught_up_at = in_isr(replica) ? loop_.now() : Instant()});
  }
  start_watching_lag();
}

void Partition::start_watching_lag() {
  if (!followers_.empty() && !std::exchange(lag_watched_, true)) host_.watch_lag(shared_from_this());
}

// An idle partition has no place in a fetch, so a follower that was at the end counts as caught up until now.
void Partition::note_append(Offset previous_end) {
  for (Follower& follower : followers_) {
    if (follower.end_offset == previous_end && in_isr(follower.id)) follower.caught_up_at = loop_.now();
  }
  start_watching_lag();
}

void Partition::note_fetch(const Reader& reader, const FetchPosition& position) {
  if (check_position(reader, position).needs_action()) return;
  Follower& follower = *std::ranges::find(followers_, reader.id, &Follower::id);
  if (reader.broker_epoch.known() && reader.broker_epoch < follower.broker_epoch) return;
  if (position.offset == log_->end_offset()) {
    follower.caught_up_at = loop_.now();
  } else if (position.offset >= follower.leader_end_when_fetched) {
    follower.caught_up_at = std::max(follower.caught_up_at, follower.fetched_at);
  }
  follower.broker_epoch = reader.broker_epoch;
  follower.end_offset = position.offset;
  follower.fetched_at = loop_.now();
  follower.leader_end_when_fetched = log_->end_offset();
  if (std::exchange(follower.start_offset, position.log_start_offset) != position.log_start_offset)
    release_deletions();
  if (std::exchange(follower.compacted_offset, position.compacted_offset) != position.compacted_offset)
    notify(Change::marks);

  const bool has_all_committed = position.offset >= std::max(high_watermark_, epoch_start_offset_);
  if (!in_isr(follower.id) && has_all_committed && eligible(follower)) {
    std::vector<NodeId> isr = assignment_.isr;
    isr.push_back(follower.id);
    propose(std::move(isr));
  }
  advance_high_watermark();
}

bool Partition::check_lag(Duration longest_lag) {
  std::vector<NodeId> isr = assignment_.isr;
  lag_watched_ = false;
  for (const Follower& follower : followers_) {
    if (follower.end_offset == log_->end_offset() || !holds_high_watermark(follower)) continue;
    lag_watched_ = true;
    if (loop_.now() - follower.caught_up_at > longest_lag) std::erase(isr, follower.id);
  }
  if (isr.size() < assignment_.isr.size()) propose(std::move(isr));
  const bool still_behind = lag_watched_;
  if (is_leader()) advance_high_watermark();
  return still_behind;
}

bool Partition::holds_high_watermark(const Follower& follower) const {
  if (in_isr(follower.id) || (proposed_isr_ && std::ranges::count(*proposed_isr_, follower.id) > 0))
    return true;
  return follower.end_offset >= high_watermark_ && loop_.now() - follower.caught_up_at <= joining_grace &&
         eligible(follower);
}

void Partition::advance_high_watermark() {
  if (!enough_in_sync()) {
    release(awaiting_commit_, Offset(INT64_MAX), ErrorCode::not_enough_replicas_after_append);
    return;
  }
  Offset reached = log_->durable_offset();
  for (const Follower& follower : followers_) {
    if (follower.end_offset < reached && holds_high_watermark(follower)) reached = follower.end_offset;
  }
  if (reached <= high_watermark_) return;
  set_high_watermark(reached);
  notify(Change::committed);
  release(awaiting_commit_, high_watermark_, ErrorCode::none);
}

void Partition::propose(std::vector<NodeId> isr) {
  if (proposed_isr_ || loop_.now() < next_proposal_) return;
  IsrProposal proposal{topic_id_, name_.partition, leader_epoch(), assignment_.partition_epoch};
  for (const NodeId member : isr) {
    const auto follower = std::ranges::find(followers_, member, &Follower::id);
    proposal.isr.emplace_back(
        member, follower == followers_.end() ? host_.registered_epoch(member) : follower->broker_epoch);
  }
  proposed_isr_ = std::move(isr);
  host_.propose(std::move(proposal),
                [weak = weak_from_this(),
                 epochs = std::pair(leader_epoch(), assignment_.partition_epoch)](const IsrVerdict& verdict) {
                  const std::shared_ptr<Partition> self = weak.lock();
                  if (self && self->is_leader() &&
                      std::pair(self->leader_epoch(), self->assignment_.partition_epoch) == epochs) {
                    self->on_verdict(verdict);
                  }
                });
}

void Partition::on_verdict(const IsrVerdict& verdict) {
  if (verdict.error == ErrorCode::none && verdict.partition_epoch > assignment_.partition_epoch) {
    // The same decision may have changed the replicas or the eligible ones, which only the metadata tells.
    if (assignment_.is_reassigning()) return;
    Assignment changed = assignment_;
    changed.partition_epoch = verdict.partition_epoch;
    changed.isr = verdict.isr;
    changed.leader_recovering = false;
    return assign(std::move(changed));
  }
  // Any other answer may mean that an earlier attempt went through, and only newer metadata can tell.
  if (verdict.error == ErrorCode::none || verdict.error == ErrorCode::ineligible_replica ||
      verdict.error == ErrorCode::operation_not_attempted) {
    proposed_isr_.reset();
    next_proposal_ = loop_.now() + pause_after_refusal;
    advance_high_watermark();
  }
}

}  // namespace skidway::replication
