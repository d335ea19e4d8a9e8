#include "replication/partition.h"

#include <algorithm>

#include "metadata/topic_name.h"
#include "protocol/record_batch.h"

namespace skidway::replication {
namespace {

// How long after a batch those that were sent behind it may arrive.
constexpr Duration longest_pipeline = 5s;

}  // namespace

Partition::Partition(runtime::Loop& loop, PartitionHost& host, NodeId self, log::Log& log,
                     Offset high_watermark)
    : loop_(loop),
      host_(host),
      self_(self),
      name_(log.partition()),
      topic_id_(log.topic_id()),
      log_(&log),
      expiry_(loop) {
  set_high_watermark(std::clamp(high_watermark, log.start_offset(), log.end_offset()));
  count_new_producers(0);
  log.set_listener([this] { on_log_progress(); });
  log.set_suspicion_listener([this](Offset segment) { host_.suspect(shared_from_this(), segment); });
}

void Partition::configure(std::shared_ptr<const config::TopicSettings> settings) {
  const auto previous = std::exchange(settings_, std::move(settings));
  // Only replicas of a compacted topic tell each other how far they have got.
  if (previous && previous->cleanup_compact != settings_->cleanup_compact) notify(Change::marks);

  if (is_leader()) advance_high_watermark();
}

void Partition::assign(Assignment assignment) {
  if (!is_news(assignment)) return;
  const bool new_epoch = assignment.leader_epoch != assignment_.leader_epoch || !is_leader();
  if (new_epoch || assignment.partition_epoch > assignment_.partition_epoch) proposed_isr_.reset();
  // What a leader said holds through changes of the ISR, and it does not say it again for those.
  if (assignment.leader_epoch != assignment_.leader_epoch) compacted_by_all_ = Offset(0);
  assignment_ = std::move(assignment);
  if (new_epoch) followers_.clear();

  if (is_leader() && new_epoch) lead();
  notify(Change::assignment);
  if (!is_leader()) {
    followers_.clear();
    return fail_waiters(ErrorCode::not_leader_or_follower);
  }
  track_followers();
  if (assignment_.leader_recovering) propose(assignment_.isr);
  release_deletions();
  advance_high_watermark();
}

LeaderEpoch Partition::last_record_epoch() const { return log_->epoch_of(log_->end_offset() - 1); }

void Partition::lead() {
  epoch_start_offset_ = log_->end_offset();
  log_->assign_epoch(leader_epoch());
}

void Partition::stop() {
  log_->set_listener([] {});
  log_->set_suspicion_listener([](Offset /*segment*/) {});
  log_ = nullptr;
  assignment_.leader = NodeId();
  followers_.clear();
  notify(Change::assignment);
  fail_waiters(ErrorCode::not_leader_or_follower);
}

void Partition::notify(Change change) {
  for (PartitionWatcher* watcher : watchers_) watcher->on_change(change);
}

void Partition::set_high_watermark(Offset offset) {
  high_watermark_ = offset;
  log::ProducerState* producers = log_->producers();
  // A truncation may have opened any transaction again.
  const Offset unstable =
      producers != nullptr ? producers->first_unstable_offset(offset).value_or(offset) : Offset(0);
  last_stable_offset_ = std::min(unstable, offset);
}

void Partition::count_new_producers(size_t before) {
  if (log_->producer_count() > before) host_.note_new_producers(log_->producer_count() - before);
}

void Partition::await_disk(Offset previous_end) {
  if (log_->durable_offset() >= previous_end) disk_progress_at_ = loop_.now();
  if (!std::exchange(disk_watched_, true)) host_.watch_disk(shared_from_this());
}

std::optional<Duration> Partition::check_disk() {
  disk_watched_ = !stopped() && log_->durable_offset() < log_->end_offset();
  return disk_watched_ ? std::optional(loop_.now() - disk_progress_at_) : std::nullopt;
}

void Partition::on_log_progress() {
  if (log_->failure()) return fail_waiters(ErrorCode::kafka_storage_error);
  disk_progress_at_ = loop_.now();
  notify(Change::durable);
  // The state of the producers may be back after a truncation.
  if (const Offset before = last_stable_offset_; before < high_watermark_) {
    set_high_watermark(high_watermark_);
    if (last_stable_offset_ != before) notify(Change::committed);
  }
  if (std::exchange(told_marks_, log_->marks()) != log_->marks()) {
    notify(Change::marks);
    release_deletions();
  }
  release(awaiting_write_, log_->written_offset(), ErrorCode::none);
  if (is_leader()) advance_high_watermark();
}

bool Partition::admit(size_t bytes, bool from_coordinator) {
  return !appends_held_ &&
         (room_ == nullptr ||
          room_->admit(bytes, from_coordinator || metadata::is_internal_topic(name_.topic)));
}

void Partition::append(Bytes batch, Acks acks, Duration timeout, runtime::Callback<AppendOutcome> done,
                       log::Origin origin) {
  if (const ErrorCode error = check_leader(LeaderEpoch()); error != ErrorCode::none)
    return done({refuse_for_now(error)});
  if (may_be_deposed()) return done({refuse_for_now(ErrorCode::not_leader_or_follower)});
  if (acks == Acks::all && !enough_in_sync()) return done({refuse_for_now(ErrorCode::not_enough_replicas)});
  if (!admit(batch.size(), origin.coordinator)) return done({refuse_for_now(ErrorCode::kafka_storage_error)});
  const Offset previous_end = log_->end_offset();
  const ErrorCode refusal = recent_refusal(protocol::BatchView(batch.span()).producer_id());
  origin.after_refusal = refusal != ErrorCode::none;
  const size_t producers = log_->producer_count();
  const Result<log::Appended, ErrorCode> appended =
      log_->append_as_leader(std::move(batch), leader_epoch(), origin);
  if (!appended)
    return done({.error = explain(appended.error(), refusal), .log_start_offset = log_->start_offset()});
  if (!appended->duplicate) {
    count_new_producers(producers);
    await_disk(previous_end);
    note_append(previous_end);
    notify(Change::appended);
  }

  const AppendOutcome outcome{ErrorCode::none, appended->first_offset, appended->last_offset,
                              log_->start_offset()};
  const Offset reached = acks == Acks::all ? high_watermark_ : log_->written_offset();
  if (acks == Acks::none || outcome.last_offset < reached) return done(outcome);
  wait(acks == Acks::all ? awaiting_commit_ : awaiting_write_,
       {outcome, loop_.now() + timeout, std::move(done)});
  // The log writes at the end of this turn, but calls its listener only after the sync.
  if (acks == Acks::leader && !std::exchange(write_check_due_, true)) {
    loop_.defer([self = shared_from_this()] {
      self->write_check_due_ = false;
      if (!self->stopped()) release(self->awaiting_write_, self->log_->written_offset(), ErrorCode::none);
    });
  }
}

ErrorCode Partition::refuse_for_now(ErrorCode error) {
  refused_at_ = loop_.now();
  return last_refusal_ = error;
}

void Partition::refuse_for_now(ProducerId producer) {
  if (const Duration age = loop_.now() - refusals_since_; age >= longest_pipeline) {
    refused_earlier_ = std::exchange(refused_, {});
    if (age >= 2 * longest_pipeline) refused_earlier_.clear();
    refusals_since_ = loop_.now();
  }
  refused_.insert(producer);
}

ErrorCode Partition::recent_refusal(ProducerId producer) const {
  if (last_refusal_ != ErrorCode::none && loop_.now() - refused_at_ < longest_pipeline) return last_refusal_;
  const bool refused = loop_.now() - refusals_since_ < 2 * longest_pipeline &&
                       (refused_.contains(producer) || refused_earlier_.contains(producer));
  return refused ? ErrorCode::not_enough_replicas : ErrorCode::none;
}

// The batches that were sent behind a refused one find a gap of our own making. Told of a gap, librdkafka
// takes a new epoch and sends again all that is in doubt on any partition, which stores that twice. So they
// are refused in the same way; a gap that is real is still there afterwards.
ErrorCode Partition::explain(ErrorCode error, ErrorCode recent_refusal) {
  if (error == ErrorCode::not_leader_or_follower) return refuse_for_now(error);

  return error == ErrorCode::out_of_order_sequence_number && recent_refusal != ErrorCode::none
             ? recent_refusal
             : error;
}

void Partition::wait(Queue<Waiter>& queue, Waiter waiter) {
  if (!expiry_.pending() || waiter.deadline < expiry_.deadline()) {
    expiry_.start_at(waiter.deadline, [this] { expire_waiters(); });
  }
  // Only a duplicate belongs anywhere but at the end.
  auto place = queue.end();
  while (place != queue.begin() && std::prev(place)->outcome.last_offset > waiter.outcome.last_offset)
    --place;
  queue.insert(place, std::move(waiter));
}

void Partition::release(Queue<Waiter>& queue, Offset below, ErrorCode error) {
  while (!queue.empty() && queue.front().outcome.last_offset < below) {
    Waiter waiter = queue.pop_front();
    waiter.outcome.error = error;
    waiter.done(waiter.outcome);
  }
}

void Partition::fail_waiters(ErrorCode error) {
  expiry_.cancel();
  release(awaiting_write_, Offset(INT64_MAX), error);
  release(awaiting_commit_, Offset(INT64_MAX), error);
  release(awaiting_deletion_, Offset(INT64_MAX), error);
}

void Partition::expire_waiters() {
  Queue<Waiter> expired;
  Instant next = Instant::max();
  for (Queue<Waiter>* queue : {&awaiting_write_, &awaiting_commit_, &awaiting_deletion_}) {
    for (Waiter& waiter : std::exchange(*queue, {})) {
      const bool due = waiter.deadline <= loop_.now();
      if (!due) next = std::min(next, waiter.deadline);
      (due ? expired : *queue).push_back(std::move(waiter));
    }
  }
  // Not at every deadline, or a long queue would be walked once for each of its entries.
  if (next != Instant::max())
    expiry_.start_at(std::max(next, loop_.now() + 10ms), [this] { expire_waiters(); });
  release(expired, Offset(INT64_MAX), ErrorCode::request_timed_out);
}

ErrorCode Partition::check_leader(LeaderEpoch epoch, bool any_replica) const {
  if (stopped()) return ErrorCode::not_leader_or_follower;
  if (log_->failure()) return ErrorCode::kafka_storage_error;
  if (epoch.known() && epoch < leader_epoch()) return ErrorCode::fenced_leader_epoch;
  if (epoch > leader_epoch()) return ErrorCode::unknown_leader_epoch;
  return is_leader() || any_replica ? ErrorCode::none : ErrorCode::not_leader_or_follower;
}

// Only the leader may say that an offset is out of range, since a consumer acts on that.
bool Partition::serves_as_follower(const Reader& reader, Offset offset) const {
  return !reader.rack.empty() && !stopped() && assignment_.leader.known() && in_isr(self_) &&
         offset >= log_->start_offset() && offset <= log_->end_offset();
}

// The one that is furthest ahead, of those in sync that hold the offset.
NodeId Partition::refer(const Reader& reader, Offset offset) {
  if (reader.rack.empty() || host_.is_in_rack(self_, reader.rack)) return {};
  Follower* best = nullptr;
  for (Follower& follower : followers_) {
    const bool holds =
        in_isr(follower.id) && follower.start_offset <= offset && offset <= follower.end_offset;
    if (holds && host_.is_in_rack(follower.id, reader.rack) &&
        (best == nullptr || follower.end_offset > best->end_offset))
      best = &follower;
  }
  if (best == nullptr) return {};
  // Its fetch may be waiting here with an old high watermark. Watchers are in the middle of a read.
  if (!std::exchange(best->has_readers, true))
    loop_.defer([self = shared_from_this()] { self->notify(Change::committed); });
  return best->id;
}

bool Partition::awaits_marks(NodeId follower) const {
  const auto found = std::ranges::find(followers_, follower, &Follower::id);
  return found != followers_.end() && (found->has_readers || !awaiting_deletion_.empty());
}

PartitionRead Partition::check_position(const Reader& reader, const FetchPosition& position) const {
  const ErrorCode error =
      check_leader(position.current_leader_epoch,
                   reader.id == Reader::debugging || serves_as_follower(reader, position.offset));
  if (error != ErrorCode::none) return {error};
  if (reader.is_follower()) {
    if (std::ranges::find(followers_, reader.id, &Follower::id) == followers_.end()) {
      return {position.current_leader_epoch.known() ? ErrorCode::unknown_leader_epoch
                                                    : ErrorCode::not_leader_or_follower};
    }
    // An earlier incarnation's fetch says nothing about what the broker holds now.
    if (reader.broker_epoch.known() && reader.broker_epoch < host_.registered_epoch(reader.id)) {
      return {ErrorCode::not_leader_or_follower};
    }
  }
  PartitionRead checked{ErrorCode::none, high_watermark_, log_->start_offset()};
  checked.last_stable_offset = last_stable_offset();
  if (settings_->cleanup_compact && reader.is_follower()) checked.compacted_by_all = compacted_by_all();
  if (position.offset < log_->start_offset()) return {ErrorCode::offset_out_of_range};
  // A follower does not know where the newest epochs end.
  if (position.last_fetched_epoch.known() &&
      (is_leader() || position.last_fetched_epoch < log_->last_epoch())) {
    const log::EpochEnd end = log_->end_of_epoch(position.last_fetched_epoch);
    if (!end.epoch.known() || !end.end_offset.known()) return {ErrorCode::offset_out_of_range};
    if (end.epoch < position.last_fetched_epoch || end.end_offset < position.offset) {
      checked.diverging = end;
      return checked;
    }
  }
  if (position.offset > log_->end_offset()) return {ErrorCode::offset_out_of_range};
  return checked;
}

PartitionRead Partition::read(const Reader& reader, const FetchPosition& position, size_t max_bytes,
                              bool at_least_one) {
  PartitionRead result = check_position(reader, position);
  if (!result.needs_action()) result.nearer_replica = refer(reader, position.offset);
  if (result.needs_action()) return result;
  result.marks_are_awaited = reader.is_follower() && awaits_marks(reader.id);
  const bool to_the_end = reader.is_follower() || reader.id == Reader::debugging;
  const bool stable_only = reader.committed_only && !reader.is_follower();
  const Offset limit = stable_only ? last_stable_offset() : to_the_end ? log_->end_offset() : high_watermark_;
  result.more = position.offset < limit;
  if (!result.more || (max_bytes == 0 && !at_least_one)) return result;
  Result<log::Records> records = log_->read(position.offset, max_bytes, limit, at_least_one);
  if (records && stable_only) {
    auto aborted = log_->aborted_in(position.offset, *records);
    if (aborted) {
      result.aborted = std::move(*aborted);
    } else {
      records = std::unexpected(std::move(aborted).error());
    }
  }
  // With another copy to repair it from, the reader only has to try again.
  if (assignment_.replicas.size() > 1) result.damage_error = ErrorCode::kafka_storage_error;
  if (!records) {
    if (records.error().kind == Failure::corrupt) return {result.damage_error};
    loop_.logger("replication").error("Cannot read {}: {}", name_, records.error().message);
    return {ErrorCode::kafka_storage_error};
  }
  result.records = std::move(*records);
  return result;
}

Result<> Partition::append_from_leader(const Bytes& batches, Offset leader_high_watermark) {
  if (!batches.empty()) {
    await_disk(log_->end_offset());
    const size_t producers = log_->producer_count();
    SKIDWAY_TRY(log_->append_as_follower(batches, leader_epoch()));
    count_new_producers(producers);
  }
  const Offset committed = std::min(leader_high_watermark, log_->end_offset());
  if (committed <= high_watermark_) return {};
  set_high_watermark(committed);
  notify(Change::committed);
  return {};
}

void Partition::truncate_to(Offset offset) {
  const Logger logger = loop_.logger("replication");
  if (offset < high_watermark_) {
    logger.warning(
        "{} loses committed records from offset {} to {}, because its leader, broker {}, lacks them", name_,
        offset, high_watermark_, assignment_.leader);
  } else if (offset < log_->end_offset()) {
    logger.info("{} drops its uncommitted records from offset {}, to follow broker {}", name_, offset,
                assignment_.leader);
  }
  log_->truncate_to(offset);
  set_high_watermark(std::min(high_watermark_, log_->end_offset()));
}

// A replica that is being added may have been here before, and have been dropped while this broker did not
// hear of it. Its old values would outlive the tombstones and markers that the others have removed since.
void Partition::discard_if_outdated() {
  const auto is_in = [this](const std::vector<NodeId>& list) { return std::ranges::count(list, self_) > 0; };
  if (!settings_->cleanup_compact || log_->end_offset() == log_->start_offset() ||
      !is_in(assignment_.adding_replicas) || in_isr(self_) || is_in(assignment_.elr))
    return;
  loop_.logger("replication").info("{} starts its copy again, since it may have missed deletions", name_);
  const Offset start = log_->start_offset();
  log_->truncate_fully_and_start_at(start);
  set_high_watermark(start);
}

void Partition::start_anew_at(Offset offset) {
  loop_.logger("replication")
      .info("{} starts anew at offset {}, where its leader's log starts", name_, offset);
  log_->truncate_fully_and_start_at(offset);
  set_high_watermark(offset);
}

}  // namespace skidway::replication
