#include "node/directory_keeper.h"

#include <algorithm>

#include "runtime/when_room.h"

namespace skidway::node {
namespace {

using replication::ReplicaSet;
using runtime::Task;

constexpr Duration check_interval = 1s;
constexpr Duration poll_interval = 5ms;

bool same_offsets(const std::vector<log::LogOffsets>& left, const std::vector<log::LogOffsets>& right) {
  const auto fields = [](const log::LogOffsets& log) {
    return std::tie(log.partition, log.recovery_point, log.high_watermark);
  };
  return std::ranges::equal(left, right, {}, fields, fields);
}

}  // namespace

void report_offline(runtime::Loop& loop, const std::string& path, const Error& error) {
  loop.logger("log").error("The log directory {} is offline: {}. Repair the disk, then restart the node",
                           path, error.message);
}

DirectoryKeeper::DirectoryKeeper(runtime::Loop& loop, const config::Settings& settings,
                                 const raft::Quorum& quorum, const std::vector<ReplicaSet*>& replica_sets,
                                 broker::ReplicaReporter& reporter, runtime::Callback<Error> give_up)
    : loop_(loop),
      settings_(settings),
      quorum_(quorum),
      replica_sets_(replica_sets),
      reporter_(reporter),
      give_up_(std::move(give_up)) {}

void DirectoryKeeper::add(const replication::LogDirectory& directory) {
  directories_.push_back({directory.path, directory.id, directory.room, !directory.failure});
}

void DirectoryKeeper::begin(BrokerEpoch epoch, Events events) {
  epoch_ = epoch;
  events_ = std::move(events);
  for (size_t number = 0; number < directories_.size(); ++number) tasks_.spawn(keep_checkpoints(number));
  tasks_.spawn(keep_watching_disks());
}

void DirectoryKeeper::wake_all() {
  for (Directory& directory : directories_) {
    if (directory.wake) std::exchange(directory.wake, nullptr)();
  }
}

bool DirectoryKeeper::is_expendable(size_t number) const {
  return directories_[number].path != settings_.metadata_log_dir &&
         std::ranges::count_if(directories_, &Directory::online) > 1;
}

void DirectoryKeeper::take_offline(size_t number, const Error& error) {
  Directory& directory = directories_[number];
  if (!directory.online) return;
  if (closing_ && error.kind == Failure::no_space) return abandon(number);
  if (!is_expendable(number) && !fatal_) fatal_ = error;
  directory.online = false;
  any_failed_ = true;
  report_offline(loop_, directory.path, error);
  for (ReplicaSet* const& replicas : replica_sets_)
    replicas->loop().post([replicas, number, error] { replicas->take_offline(number, error); });
  if (closing_) return directory.finished.callback()();
  if (fatal_) return give_up_(*fatal_);
  directory.finished.callback()();
  wake_all();
  tasks_.spawn(tell_controller(number));
  tasks_.spawn(insist_on_telling(number));
}

Task<> DirectoryKeeper::tell_controller(size_t number) {
  const auto remembers = [](const Directory& other) { return other.online && !other.epoch_forgotten; };
  while (std::ranges::any_of(directories_, remembers))
    co_await runtime::sleep(loop_, epoch_.known() ? poll_interval : check_interval / 10);
  const runtime::Future<> named;
  reporter_.when_offline_replicas_are_named(named.callback());
  co_await named;
  events_.offline(directories_[number].id);
}

// Ending the process is the one way left to have its leaderships moved.
Task<> DirectoryKeeper::insist_on_telling(size_t number) {
  const Directory& directory = directories_[number];
  co_await runtime::sleep(loop_, settings_.log_dir_failure_timeout);
  while (!closing_ && (!image_ || !leads_unbeknown(directory.id)))
    co_await runtime::sleep(loop_, check_interval);
  if (closing_) co_return;
  give_up_(
      {Failure::timed_out,
       fmt::format("this broker leads partitions in {}, which has failed, and could not tell the controller "
                   "within log.dir.failure.timeout.ms",
                   directory.path)});
}

bool DirectoryKeeper::leads_unbeknown(Uuid directory) const {
  const NodeId self = settings_.node_id;
  const metadata::Broker* broker = image_->broker(self);
  if (broker == nullptr || !broker->has_online(directory)) return false;
  for (const auto& [name, topic] : image_->topics) {
    for (const auto& [index, partition] : topic.partitions) {
      if (partition.leader != self) continue;
      const Uuid named = partition.directory_on(self);
      if (named == directory || std::ranges::count(broker->directories, named) == 0) return true;
    }
  }
  return false;
}

Task<DirectoryKeeper::Offsets> DirectoryKeeper::gather_offsets(size_t number) {
  Offsets all;
  for (ReplicaSet* replicas : replica_sets_) {
    const runtime::Future<Offsets> answer;
    replicas->loop().post([replicas, number, done = runtime::return_to(loop_, answer.callback())]() mutable {
      done(replicas->offsets(number));
    });
    Offsets some = co_await answer;
    std::ranges::move(some, std::back_inserter(all));
  }
  co_return all;
}

// Each directory has a task of its own, so that one which hangs holds up no other. What finds no room is left
// for the next round.
Task<> DirectoryKeeper::keep_checkpoints(size_t number) {
  Directory& directory = directories_[number];
  directory.checkpointing = true;
  bool epoch_stored = settings_.log_ack_durability != config::Durability::disk;
  // Nothing at first, since the files may speak of logs that have left.
  std::optional<Offsets> written;
  for (bool due = false; directory.online && !closing_; due = true) {
    const bool forget = any_failed_ && !directory.epoch_forgotten;
    const bool store = !any_failed_ && !epoch_stored;
    std::optional<Offsets> offsets = written;
    if (due && !forget && directory.room->level() != log::Room::Level::none)
      offsets = co_await gather_offsets(number);
    if (!directory.online) break;
    const bool changed = offsets && !(written && same_offsets(*offsets, *written));
    auto work = [&disk = loop_.disk(), path = directory.path, epoch = epoch_, offsets, forget, store,
                 changed]() -> Result<> {
      if (forget) SKIDWAY_TRY(log::Checkpoints::forget_broker_epoch(disk, path));
      if (store) SKIDWAY_TRY(log::store_broker_epoch(disk, path, epoch));
      return changed ? log::write_checkpoints(disk, path, *offsets) : Result<>();
    };
    Result<> outcome;
    if (forget || store || changed) outcome = co_await runtime::in_pool(loop_, std::move(work));
    if (outcome) {
      directory.epoch_forgotten |= forget;
      epoch_stored |= store;
      written = std::move(offsets);
    } else if (outcome.error().kind != Failure::no_space) {
      take_offline(number, outcome.error());
    }
    if (closing_ || (any_failed_ && !forget && !directory.epoch_forgotten)) continue;
    const runtime::Future<> woken;
    runtime::Timer timer(loop_);
    timer.start(settings_.replica_high_watermark_checkpoint_interval, woken.callback());
    directory.wake = woken.callback();
    co_await woken;
  }
  directory.checkpointing = false;
}

Task<> DirectoryKeeper::keep_watching_disks() {
  const Logger log = loop_.logger("log");
  disk_checks_.resize(replica_sets_.size(), {0, std::vector<Duration>(directories_.size())});
  for (bool working = true; !closing_;) {
    // A broker that can store no metadata would be given partitions that it never hears of.
    const Duration stall = std::max(judge_stalls(), quorum_.disk_stall());
    for (size_t loop = 0; loop < disk_checks_.size(); ++loop) {
      if (disk_checks_[loop].unanswered++ == 0) ask_after_disks(loop);
    }
    // Once it has hung, it must show more than that it is no longer quite so late.
    const bool worked = std::exchange(working, stall < settings_.log_dir_failure_timeout / (working ? 1 : 2));
    if (worked && !working)
      log.error(
          "The disk has finished no write for {} ms, so this broker gives up its leaderships until it does",
          to_millis(stall));
    if (working && !worked) log.info("The disk finishes writes again");
    events_.working(working);
    co_await runtime::sleep(loop_, check_interval);
  }
}

// Takes a directory offline that hangs while another works, and gives the longest stall of the rest.
//
// A disk that hangs shows as a sync that does not end, or as a loop that is stuck in a write. Both have to
// show in several checks rather than only in time, so that a pause of the whole process is not taken for it.
Duration DirectoryKeeper::judge_stalls() {
  const Duration limit = settings_.log_dir_failure_timeout;
  Duration longest{};
  for (const DiskCheck& check : disk_checks_) longest = std::max(longest, check.unanswered * check_interval);
  const bool all_answered = longest == 0s;

  std::vector<Duration> stalls(directories_.size());
  bool one_works = false;
  for (size_t number = 0; number < directories_.size(); ++number) {
    Directory& directory = directories_[number];
    if (!directory.online) continue;
    for (const DiskCheck& check : disk_checks_)
      stalls[number] = std::max(stalls[number], check.stalls[number]);
    // Writes that wait for room say nothing against the disk.
    if (directory.room->level() == log::Room::Level::none) directory.last_without_room = loop_.now();
    if (directory.last_without_room != Instant())
      stalls[number] = std::min(stalls[number], loop_.now() - directory.last_without_room);
    directory.late_checks = stalls[number] >= limit && all_answered ? directory.late_checks + 1 : 0;
    one_works |= stalls[number] < limit / 2;
  }
  for (size_t number = 0; number < directories_.size(); ++number) {
    if (!one_works || !is_expendable(number)) {
      longest = std::max(longest, stalls[number]);
    } else if (directories_[number].late_checks > 1) {
      take_offline(number, {Failure::timed_out,
                            fmt::format("it has finished no write for {} ms", to_millis(stalls[number]))});
    }
  }
  return longest;
}

void DirectoryKeeper::ask_after_disks(size_t loop) {
  auto answer = runtime::return_to(
      loop_, [this, loop](std::vector<Duration> stalls) { disk_checks_[loop] = {0, std::move(stalls)}; });
  ReplicaSet* replicas = replica_sets_[loop];
  replicas->loop().post(
      [replicas, answer = std::move(answer)]() mutable { answer(replicas->disk_stalls()); });
}

Task<Result<>> DirectoryKeeper::close(BrokerEpoch epoch) {
  closing_ = true;
  wake_all();
  for (size_t number = 0; number < directories_.size(); ++number) {
    if (!directories_[number].online) directories_[number].finished.callback()();
    std::vector<runtime::Future<>> closed(replica_sets_.size());
    for (size_t loop = 0; loop < closed.size(); ++loop) {
      ReplicaSet* replicas = replica_sets_[loop];
      auto on_closed = [this, number, done = closed[loop].callback()](const Result<>& outcome) {
        if (!outcome) take_offline(number, outcome.error());
        done();
      };
      replicas->loop().post(
          [replicas, number, done = runtime::return_to(loop_, std::move(on_closed))]() mutable {
            replicas->close(number, std::move(done));
          });
    }
    tasks_.spawn(close_one(number, epoch, std::move(closed)));
    tasks_.spawn(abandon_if_full(number));
  }
  for (const Directory& directory : directories_) co_await directory.finished;
  if (fatal_) co_return std::unexpected(*fatal_);
  co_return Result<>();
}

Task<> DirectoryKeeper::close_one(size_t number, BrokerEpoch epoch,
                                  std::vector<runtime::Future<>> closed_by_loops) {
  Directory& directory = directories_[number];
  for (const runtime::Future<>& closed : closed_by_loops) co_await closed;
  while (directory.online && directory.checkpointing) co_await runtime::sleep(loop_, poll_interval);
  Offsets offsets = co_await gather_offsets(number);
  if (!directory.online) co_return;
  auto mark = [&disk = loop_.disk(), path = directory.path, offsets = std::move(offsets),
               epoch = any_failed_ ? BrokerEpoch() : epoch] {
    return log::write_clean_stop(disk, path, offsets, epoch);
  };
  const Result<> marked = co_await runtime::in_pool_when_room(loop_, std::move(mark));
  if (!marked) take_offline(number, marked.error());
  directory.finished.callback()();
}

Task<> DirectoryKeeper::abandon_if_full(size_t number) {
  const Directory& directory = directories_[number];
  do {
    co_await runtime::sleep(loop_, settings_.log_dir_failure_timeout);
  } while (directory.room->level() != log::Room::Level::none);
  if (directory.online) abandon(number);
}

// It is left as a crash would leave it.
void DirectoryKeeper::abandon(size_t number) {
  Directory& directory = directories_[number];
  loop_.logger("log").warning("{} is too full for a clean stop, so the next start will recover it",
                              directory.path);
  directory.online = false;
  directory.finished.callback()();
}

}  // namespace skidway::node
