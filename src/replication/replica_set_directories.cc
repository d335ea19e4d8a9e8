// Which directory each replica is in, and what becomes of it when that fails.

#include <algorithm>

#include "log/directory.h"
#include "replication/replica_set.h"

namespace skidway::replication {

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

size_t ReplicaSet::choose_directory(const metadata::Partition& partition) const {
  size_t best = directory_named(partition.directory_on(settings_.node_id));
  if (best < directories_.size()) return best;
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
    for (const auto& [index, replica] : local.replicas)
      check(replica.partition->topic_id(), index, setup_.directories[replica.directory].id, false);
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
  return logs;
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
  directories_[directory]->close(std::move(done));
}

}  // namespace skidway::replication
