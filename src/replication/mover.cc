#include "replication/mover.h"

#include <algorithm>

#include "log/directory.h"
#include "log/folder.h"
#include "replication/log_options.h"
#include "runtime/when_room.h"

namespace skidway::replication {
namespace {

using runtime::Task;

constexpr size_t moves_at_once = 2;
constexpr size_t piece_bytes = 1 << 20;
constexpr size_t most_unsynced_bytes = 16 << 20;
constexpr Duration poll_interval = 5ms;
constexpr Duration retry_delay = 200ms;
// For appends that are under way to be answered, which spares their producers a doubt.
constexpr Duration longest_drain = 500ms;
constexpr Duration longest_hold = 2s;

enum class Stage : uint8_t { queued, copying, announced, switching };

// Whether all that `copy` holds, and what follows it, is still in `source`.
bool continues(const log::Log& source, const log::Log& copy) {
  const Offset end = copy.end_offset();
  if (end < source.start_offset() || end > source.end_offset()) return false;
  return end == copy.start_offset() || copy.epoch_of(end - 1) == source.epoch_of(end - 1);
}

}  // namespace

struct Mover::Move {
  log::Log& source() const { return replica->log(); }

  std::shared_ptr<Partition> replica;
  size_t from = 0;
  size_t to = 0;
  log::FutureFolder folder;
  Stage stage = Stage::queued;
  std::unique_ptr<log::Log> copy;
  size_t unsynced_bytes = 0;
  // While switching: the directory that it waits for, and since when.
  std::pair<size_t, Instant> awaited;
  runtime::Lifetime lifetime;
  runtime::TaskScope task;
};

Mover::Mover(ReplicaSet& replicas)
    : replicas_(replicas),
      loop_(replicas.loop()),
      log_(loop_.logger("log")),
      discarding_(replicas.directories().size()) {}

Mover::~Mover() = default;

ErrorCode Mover::start(std::shared_ptr<Partition> replica, size_t from, size_t to) {
  const TopicPartition name = replica->name();
  if (const auto earlier = moves_.find(name); earlier != moves_.end() && earlier->second->to == to)
    return ErrorCode::none;
  cancel(name);
  if (from == to) return ErrorCode::none;
  const std::string& target = replicas_.directories()[to].path;
  Result<log::FutureFolder> folder =
      log::make_future(loop_.disk(), target, name, replica->topic_id(), loop_.random().uuid());
  if (!folder) {
    log_.error("Cannot move {} to {}: {}", name, target, folder.error().message);
    return ErrorCode::kafka_storage_error;
  }
  log_.info("Moving {} to {}", name, target);
  replica->set_moving(true);
  moves_[name].reset(new Move{std::move(replica), from, to, std::move(*folder)});
  queue_.push_back(name);
  start_queued();
  return ErrorCode::none;
}

void Mover::start_queued() {
  while (running_ < moves_at_once && !queue_.empty()) {
    const auto next = moves_.find(queue_.front());
    queue_.pop_front();
    if (next == moves_.end() || next->second->stage != Stage::queued) continue;
    ++running_;
    next->second->stage = Stage::copying;
    next->second->task.spawn(run(next->second.get()));
  }
}

void Mover::end(const TopicPartition& partition, bool with_folder) {
  std::unique_ptr<Move> move = std::move(moves_.extract(partition).mapped());
  move->task.cancel();
  move->copy.reset();
  move->replica->set_moving(false);
  move->replica->hold_appends(false);
  if (move->stage != Stage::queued) --running_;
  if (with_folder && !replicas_.directories()[move->to].failure)
    tasks_.spawn(discard(move->folder, move->to, move->stage >= Stage::announced));
  if (move->stage >= Stage::announced) replicas_.setup_.on_placement_changed();
  start_queued();
}

void Mover::cancel(const TopicPartition& partition) {
  if (moves_.contains(partition) && !is_switching(partition)) end(partition, true);
}

void Mover::on_offline(size_t directory) {
  std::vector<TopicPartition> hit;
  for (const auto& [name, move] : moves_) {
    if (move->from == directory || move->to == directory) hit.push_back(name);
  }
  for (const TopicPartition& name : hit) {
    const bool switching = is_switching(name);
    const Uuid topic_id = moves_.at(name)->folder.topic_id;
    end(name, !switching);
    // Only the next start can tell which of the two folders it is in.
    if (switching) replicas_.lose(name, topic_id);
  }
}

void Mover::stop() {
  queue_.clear();
  for (auto next = moves_.begin(); next != moves_.end();) {
    const auto& [name, move] = *next++;
    if (move->stage == Stage::switching) continue;
    // Kafka would take a copy in the directory that the metadata names for a whole one.
    const bool announced = move->stage == Stage::announced;
    if (announced) log_.warning("The move of {} is given up: ask for it again after the start", name);
    end(TopicPartition(name), announced);
  }
}

Task<> Mover::await_rest(size_t directory, runtime::Job done) {
  while (!moves_.empty() || discarding_[directory] > 0) co_await runtime::sleep(loop_, poll_interval);
  done();
}

Task<> Mover::discard(log::FutureFolder folder, size_t directory, bool announced) {
  ++discarding_[directory];
  auto work = [&disk = loop_.disk(), folder, announced] {
    return log::discard_future(disk, folder, announced);
  };
  Task<Result<>> discarding = runtime::in_pool_when_room(loop_, std::move(work));
  const Result<> discarded = co_await discarding;
  --discarding_[directory];
  if (!discarded) replicas_.directories_[directory]->take_offline(discarded.error());
}

Result<> Mover::checked(const Move& move, Result<> outcome) {
  if (!outcome) replicas_.directories_[move.to]->take_offline(outcome.error());
  return outcome;
}

Task<> Mover::run(Move* move) {
  // Whoever started it may be amid a change to the set.
  co_await runtime::sleep(loop_, 0s);
  const std::string& target = replicas_.directories()[move->to].path;
  Result<> outcome = co_await copy_until_ready(move);
  if (outcome) outcome = co_await switch_over(move);
  if (outcome) log_.info("Moved {} to {}", move->folder.partition, target);
  if (!outcome)
    log_.error("Cannot move {} to {}: {}", move->folder.partition, target, outcome.error().message);
  // A switch fails only with its directory, and `on_offline` follows.
  if (!outcome && move->stage == Stage::switching) co_return;
  loop_.defer(move->lifetime.guard([this, name = move->folder.partition, failed = !outcome] {
    end(name, failed);
    if (!failed) replicas_.reconsider(name);
  }));
}

Task<Result<>> Mover::copy_until_ready(Move* move) {
  const log::LogOptions own = log_options(move->replica->settings(), replicas_.settings_);
  log::RecoveredLog empty{
      .partition = move->folder.partition, .topic_id = move->folder.topic_id, .folder = move->folder.path};
  empty.segments.emplace_back(loop_.disk(), empty.folder, Offset(0));
  move->copy =
      std::make_unique<log::Log>(loop_, std::move(empty),
                                 log::LogOptions{.segment_bytes = own.segment_bytes,
                                                 .index_interval_bytes = own.index_interval_bytes,
                                                 .durability = log::Durability::page_cache,
                                                 .producer_expiration_ms = own.producer_expiration_ms,
                                                 .segment_ms = own.segment_ms,
                                                 .segment_index_bytes = own.segment_index_bytes,
                                                 .compacted = own.compacted});
  const Uuid target = replicas_.directories()[move->to].id;
  while (true) {
    Result<> outcome = co_await catch_up(move, false);
    if (outcome && (move->unsynced_bytes > piece_bytes || move->stage == Stage::copying))
      outcome = co_await sync(move);
    if (!outcome) co_return outcome;
    if (std::exchange(move->stage, Stage::announced) != Stage::announced)
      replicas_.setup_.on_placement_changed();
    if (move->replica->assignment().directory_on(replicas_.settings_.node_id) != target) {
      co_await runtime::sleep(loop_, 4 * poll_interval);
      continue;
    }
    const Result<bool> whole = co_await copy_the_rest(move);
    if (!whole) co_return std::unexpected(whole.error());
    if (*whole) co_return Result<>();
    move->replica->hold_appends(false);
    co_await runtime::sleep(loop_, longest_hold);
  }
}

// True if the copy is whole at the moment of return. The hold only makes that likely.
Task<Result<bool>> Mover::copy_the_rest(Move* move) {
  Partition& replica = *move->replica;
  replica.hold_appends(true);
  runtime::Timer release(loop_);
  release.start(longest_hold, [&replica] { replica.hold_appends(false); });
  const Instant drained_by = loop_.now() + longest_drain;
  while (replica.is_leader() && replica.high_watermark() < move->source().end_offset() &&
         loop_.now() < drained_by)
    co_await runtime::sleep(loop_, poll_interval);

  Result<> outcome = co_await catch_up(move, true);
  if (!outcome) co_return std::unexpected(outcome.error());
  if (!move->copy->take_state_of(move->source())) co_return false;
  const log::Marks marks{.start = move->source().start_offset()};
  outcome = co_await sync(move);
  if (outcome && marks != log::Marks()) {
    auto work = [&disk = loop_.disk(), marks, folder = move->folder.path] {
      return marks.write(disk, folder);
    };
    Task<Result<>> writing = runtime::in_pool_when_room(loop_, std::move(work));
    outcome = checked(*move, co_await writing);
  }
  if (!outcome) co_return std::unexpected(outcome.error());
  // Its removal cancels its entries in the journal first, and a crash may come before the folder goes.
  const runtime::Future<Result<>> source_synced;
  move->source().checkpoint(runtime::return_to(loop_, source_synced.callback()));
  outcome = co_await source_synced;
  if (!outcome) co_return std::unexpected(outcome.error());

  const log::Log& source = move->source();
  const std::string taken = log::folder_of(replicas_.directories()[move->to].path, replica.name());
  co_return continues(source, *move->copy) && source.end_offset() == move->copy->end_offset() &&
      source.recovery_point() == source.end_offset() && source.start_offset() == marks.start &&
      !replica.awaits_verdict() && !loop_.disk().exists(taken);
}

// To where the log stood a piece ago. Only the last pass takes records that a truncation may yet remove.
Task<Result<>> Mover::catch_up(Move* move, bool to_the_end) {
  log::Log& copy = *move->copy;
  log::RoomMeter* room = replicas_.shares_[move->to].room.get();
  while (true) {
    log::Log& source = move->source();
    if (!continues(source, copy)) copy.truncate_fully_and_start_at(source.start_offset());
    const Offset from = copy.end_offset();
    const Offset limit = to_the_end ? source.end_offset() : move->replica->high_watermark();
    if (!to_the_end && room != nullptr && !room->admit(0, false)) {
      co_await runtime::sleep(loop_, retry_delay);
      continue;
    }
    // The last pass holds producers up, so it does not wait.
    const Allowance allowance = to_the_end ? Allowance()
                                           : Allowance(replicas_.setup_.throttles->directories,
                                                       replicas_.current_settings().directory_move_rate);
    if (const Duration wait = allowance.wait(loop_.now()); wait > 0s && from < limit) {
      co_await runtime::sleep(loop_, wait);
      continue;
    }
    Result<log::Records> records = source.read(from, allowance.piece(piece_bytes), limit, true);
    if (!records) co_return std::unexpected(records.error());
    if (records->batches.empty()) co_return Result<>();
    const LeaderEpoch epoch = source.last_epoch();
    const uint32_t truncations = source.truncations();
    auto work = [batches = std::move(records->batches)] { return batches.gather(); };
    Task<Result<Bytes>> reading = runtime::in_pool(loop_, std::move(work));
    const Result<Bytes> batches = co_await reading;
    if (source.truncations() != truncations) continue;
    if (!batches) co_return std::unexpected(batches.error());
    if (Result<> appended = copy.append_as_follower(*batches, epoch); !appended)
      co_return copy.failure() ? checked(*move, appended) : appended;
    if (copy.end_offset() <= from)
      co_return fail(Failure::corrupt, "the batch at offset {} is damaged", from);
    if (room != nullptr) room->admit(batches->size(), false);
    allowance.charge(static_cast<int64_t>(batches->size()), loop_.now());
    if ((move->unsynced_bytes += batches->size()) >= most_unsynced_bytes) {
      if (Result<> synced = co_await sync(move); !synced) co_return synced;
    }
    if (copy.end_offset() >= limit) co_return Result<>();
  }
}

Task<Result<>> Mover::sync(Move* move) {
  move->unsynced_bytes = 0;
  const runtime::Future<Result<>> synced;
  // In a turn of its own, since the copy may be destroyed next.
  move->copy->checkpoint(runtime::return_to(loop_, synced.callback()));
  co_return checked(*move, co_await synced);
}

Task<Result<>> Mover::switch_over(Move* move) {
  move->stage = Stage::switching;
  move->copy.reset();
  const Assignment assignment = move->replica->assignment();
  const Offset high_watermark = move->replica->high_watermark();
  const runtime::Future<> gone;
  move->awaited = {move->from, loop_.now()};
  replicas_.withdraw(*move->replica, gone.callback());
  co_await gone;

  move->awaited = {move->to, loop_.now()};
  auto work = [&disk = loop_.disk(), logger = log_, folder = move->folder] {
    return log::promote_future(disk, logger, folder);
  };
  Task<Result<log::RecoveredLog>> promoting = runtime::in_pool_when_room(loop_, std::move(work));
  Result<log::RecoveredLog> promoted = co_await promoting;
  if (!promoted) co_return checked(*move, std::unexpected(promoted.error()));
  promoted->high_watermark = high_watermark;
  replicas_.reinstate(std::move(*promoted), move->to, assignment);
  co_return Result<>();
}

std::optional<size_t> Mover::announced_target(const TopicPartition& partition) const {
  const auto move = moves_.find(partition);
  if (move == moves_.end() || move->second->stage < Stage::announced) return std::nullopt;
  return move->second->to;
}

bool Mover::is_switching(const TopicPartition& partition) const {
  const auto move = moves_.find(partition);
  return move != moves_.end() && move->second->stage == Stage::switching;
}

void Mover::summarize(std::vector<LogSummary>& logs) const {
  for (const auto& [name, move] : moves_) {
    const log::Log* copy = move->copy.get();
    const Offset end = copy != nullptr ? copy->end_offset() : Offset(0);
    const int64_t lag =
        move->replica->stopped() ? 0 : std::max<int64_t>(move->source().end_offset() - end, 0);
    logs.push_back({move->to, name, copy != nullptr ? copy->size_bytes() : 0, lag, true});
  }
}

void Mover::note_stalls(std::vector<Duration>& stalls) const {
  for (const auto& [name, move] : moves_) {
    const auto [directory, since] = move->awaited;
    if (move->stage == Stage::switching) stalls[directory] = std::max(stalls[directory], loop_.now() - since);
  }
}

}  // namespace skidway::replication
