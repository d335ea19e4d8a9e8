// Which directory each replica is in, and what becomes of it when that fails.

#include <algorithm>

#include "log/directory.h"
#include "replication/log_options.h"
#include "replication/mover.h"
#include "replication/replica_set.h"

namespace skidway::replication {
namespace {

constexpr size_t most_wishes = 100'000;

}  // namespace

size_t ReplicaSet::directory_named(Uuid id) const {
  if (id.is_zero()) return directories_.size();
  return std::ranges::find(setup_.directories, id, &LogDirectory::id) - setup_.directories.begin();
}

bool ReplicaSet::is_offline(Uuid directory) const {
  const size_t number = directory_named(directory);
  return number < directories_.size() && setup_.directories[number].failure;
}

// Making such a replica anew would hide that its records are missing, and leave two of it after the repair.
std::optional<Uuid> ReplicaSet::offline_home(const metadata::Partition& partition) const {
  const Uuid named = partition.directory_on(settings_.node_id);
  if (directory_named(named) < directories_.size())
    return is_offline(named) ? std::optional(named) : std::nullopt;
  // What was in a directory that failed later is known.
  if (!some_unread_) return std::nullopt;
  const bool unplaced = named == metadata::unassigned_directory || named == metadata::migrating_directory;
  const bool counted_on = partition.replicas.size() == 1 || partition.in_isr(settings_.node_id) ||
                          std::ranges::count(partition.elr, settings_.node_id) > 0;
  if (unplaced && (started_ || !counted_on)) return std::nullopt;
  return metadata::lost_directory;
}

size_t ReplicaSet::choose_directory(const TopicPartition& name, const metadata::Partition& partition) {
  const auto wish = wishes_.extract(name);
  size_t best = directory_named(partition.directory_on(settings_.node_id));
  if (best < directories_.size()) return best;
  if (wish && !setup_.directories[wish.mapped()].failure) return wish.mapped();
  const auto burden = [this](size_t number) {
    const LogDirectory& directory = setup_.directories[number];
    return std::tuple(directory.failure.has_value(),
                      directory.room ? directory.room->level() : log::Room::Level::ample,
                      shares_[number].logs);
  };
  // Each loop starts at another, or they would all favour the first.
  best = setup_.loop_number % directories_.size();
  for (size_t number = 0; number < directories_.size(); ++number) {
    if (burden(number) < burden(best)) best = number;
  }
  return best;
}

void ReplicaSet::take_offline(size_t directory, const Error& error) {
  LogDirectory& failed = setup_.directories[directory];
  if (failed.failure) return;
  failed.failure = error;
  mover_->on_offline(directory);
  for (auto& [name, topic] : topics_) {
    std::erase_if(topic.replicas, [&](const auto& entry) {
      const Replica& replica = entry.second;
      if (replica.directory != directory) return false;
      topic.offline[entry.first] = {replica.partition->topic_id(), failed.id};
      if (!replica.partition->stopped()) retire(replica.partition);
      return true;
    });
  }
  directories_[directory]->take_offline(error);
  update_fetchers();
}

std::vector<Misplaced> ReplicaSet::misplaced() const {
  std::vector<Misplaced> found;
  for (const auto& [name, local] : topics_) {
    const metadata::Topic* topic = image_->topic(name);
    const auto check = [&](Uuid topic_id, int32_t index, Uuid directory, bool offline) {
      const metadata::Partition* assignment =
          topic != nullptr && topic->id == topic_id ? topic->partition(index) : nullptr;
      if (assignment != nullptr && assignment->directory_on(settings_.node_id) != directory)
        found.push_back({topic_id, index, assignment, directory, offline});
    };
    for (const auto& [index, replica] : local.replicas) {
      const size_t directory =
          mover_->announced_target(replica.partition->name()).value_or(replica.directory);
      check(replica.partition->topic_id(), index, setup_.directories[directory].id, false);
    }
    for (const auto& [index, replica] : local.offline)
      check(replica.topic_id, index, replica.directory, true);
  }
  return found;
}

std::vector<LogSummary> ReplicaSet::summarize() const {
  std::vector<LogSummary> logs;
  for (const auto& [name, topic] : topics_) {
    for (const auto& [index, replica] : topic.replicas) {
      const Partition& partition = *replica.partition;
      if (partition.stopped()) continue;
      logs.push_back({replica.directory, partition.name(), partition.log().size_bytes(),
                      std::max<int64_t>(partition.high_watermark() - partition.log().end_offset(), 0)});
    }
  }
  mover_->summarize(logs);
  return logs;
}

ErrorCode ReplicaSet::move(const TopicPartition& name, size_t directory) {
  if (!log::can_have_future(name)) return ErrorCode::invalid_topic_exception;
  if (setup_.directories[directory].failure || is_offline(name.topic, name.partition))
    return ErrorCode::kafka_storage_error;
  if (mover_->is_switching(name))
    return mover_->announced_target(name) == directory ? ErrorCode::none : ErrorCode::replica_not_available;
  Partition* partition = find(name.topic, name.partition);
  if (partition != nullptr && !stopped_)
    return mover_->start(partition->shared_from_this(),
                         topics_.at(name.topic).replicas.at(name.partition).directory, directory);
  if (wishes_.size() >= most_wishes) wishes_.clear();
  wishes_[name] = directory;
  return image_->partition(name.topic, name.partition) != nullptr ? ErrorCode::replica_not_available
                                                                  : ErrorCode::unknown_topic_or_partition;
}

void ReplicaSet::note_futures() {
  for (const LogDirectory& directory : setup_.directories) {
    for (const auto& [name, topic_id, path, given_up] : directory.futures) {
      const Partition* original = find(name.topic, name.partition);
      if (original == nullptr)
        topics_[name.topic].offline[name.partition] = {topic_id, metadata::lost_directory};
    }
  }
}

void ReplicaSet::resume_moves() {
  for (size_t number = 0; number < directories_.size(); ++number) {
    for (const auto& [name, topic_id, path, given_up] :
         std::exchange(setup_.directories[number].futures, {})) {
      const Partition* original = find(name.topic, name.partition);
      if (!given_up && original != nullptr && original->topic_id() == topic_id) move(name, number);
    }
  }
}

void ReplicaSet::withdraw(Partition& partition, runtime::Job gone) {
  const Replica replica =
      std::move(topics_.at(partition.name().topic).replicas.extract(partition.name().partition).mapped());
  log::Log& log = partition.log();
  retire(replica.partition);
  directories_[replica.directory]->remove(log, std::move(gone));
  --shares_[replica.directory].logs;
}

void ReplicaSet::reinstate(log::RecoveredLog recovered, size_t directory, const Assignment& assignment) {
  const TopicPartition name = recovered.partition;
  const std::shared_ptr<const config::TopicSettings> settings = topics_[name.topic].settings =
      settings_of(name.topic);
  adopt(std::move(recovered), directory);
  const std::shared_ptr<Partition> partition = find(name.topic, name.partition)->shared_from_this();
  partition->log().set_options(log_options(*settings, settings_));
  partition->configure(settings);
  topics_.at(name.topic).replicas.at(name.partition).followed_epoch = assignment.leader_epoch;
  partition->refuse_for_now(ErrorCode::kafka_storage_error);
  if (stopped_) return retire(partition);
  // The controller's answer to a proposal may have been ahead of the image.
  const metadata::Partition* current = image_->partition(name.topic, name.partition);
  if (current != nullptr && current->partition_epoch < assignment.partition_epoch)
    assign(partition, assignment);
}

void ReplicaSet::lose(const TopicPartition& name, Uuid topic_id) {
  if (find(name.topic, name.partition) == nullptr)
    topics_[name.topic].offline[name.partition] = {topic_id, metadata::lost_directory};
  reconsider(name);
}

void ReplicaSet::reconsider(const TopicPartition& name) {
  if (stopped_) return;
  remove_unassigned(name.topic);
  if (image_->partition(name.topic, name.partition) != nullptr)
    apply_partition(*image_->topic(name.topic), name.partition);
  update_fetchers();
}

std::vector<Duration> ReplicaSet::disk_stalls() {
  std::vector<Duration> longest(directories_.size());
  std::erase_if(writing_, [&](const std::shared_ptr<Partition>& partition) {
    const std::optional<Duration> stall = partition->check_disk();
    if (!stall) return true;
    const size_t directory =
        topics_.at(partition->name().topic).replicas.at(partition->name().partition).directory;
    longest[directory] = std::max(longest[directory], *stall);
    return false;
  });
  mover_->note_stalls(longest);
  return longest;
}

std::vector<log::LogOffsets> ReplicaSet::offsets(size_t directory) const {
  std::vector<log::LogOffsets> offsets;
  for (const auto& [name, topic] : topics_) {
    for (const auto& [index, replica] : topic.replicas) {
      if (replica.directory != directory) continue;
      const log::Log& log = *directories_[directory]->find(replica.partition->name());
      offsets.push_back(log::LogOffsets::of(log, replica.partition->high_watermark()));
    }
  }
  return offsets;
}

void ReplicaSet::close(size_t directory, runtime::Callback<Result<>> done) {
  SKIDWAY_CHECK(stopped_, "replicas stop before their logs close");
  mover_->after_stop(directory, [this, directory, done = std::move(done)]() mutable {
    directories_[directory]->close(std::move(done));
  });
}

}  // namespace skidway::replication
