// Moves the replicas of one loop between log directories (AlterReplicaLogDirs), a few at a time:
//  1. The committed records are copied into a future folder (log/future.h) while the replica serves.
//  2. The metadata comes to name the new directory, so that the replica is missed should that one fail.
//  3. Appends are refused for a moment, in which the rest is copied and synced.
//  4. The replica stops, its folder goes, and it starts again from the copy.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "log/future.h"
#include "replication/replica_set.h"
#include "runtime/task.h"

namespace skidway::replication {

class Mover {
 public:
  explicit Mover(ReplicaSet& replicas);
  ~Mover();

  // In place of any earlier move of the replica. Both directories are online.
  ErrorCode start(std::shared_ptr<Partition> replica, size_t from, size_t to);
  // It does nothing during step 4.
  void cancel(const TopicPartition& partition);
  void on_offline(size_t directory);
  // Leaves the future folders, for the next start to find.
  void stop();
  // Calls `done` once no move has anything more to do in the directory.
  void after_stop(size_t directory, runtime::Job done) {
    tasks_.spawn(await_rest(directory, std::move(done)));
  }

  // From step 2 on.
  std::optional<size_t> announced_target(const TopicPartition& partition) const;
  // In step 4, during which the set lacks the replica.
  bool is_switching(const TopicPartition& partition) const;
  void summarize(std::vector<LogSummary>& logs) const;
  void note_stalls(std::vector<Duration>& stalls) const;

 private:
  struct Move;

  void start_queued();
  void end(const TopicPartition& partition, bool with_folder);
  runtime::Task<> run(Move* move);
  runtime::Task<Result<>> copy_until_ready(Move* move);
  runtime::Task<Result<bool>> copy_the_rest(Move* move);
  runtime::Task<Result<>> catch_up(Move* move, bool to_the_end);
  runtime::Task<Result<>> sync(Move* move);
  runtime::Task<Result<>> switch_over(Move* move);
  runtime::Task<> discard(log::FutureFolder folder, size_t directory, bool announced);
  runtime::Task<> await_rest(size_t directory, runtime::Job done);
  // Takes the target offline if it has failed.
  Result<> checked(const Move& move, Result<> outcome);

  ReplicaSet& replicas_;
  runtime::Loop& loop_;
  Logger log_;
  std::map<TopicPartition, std::unique_ptr<Move>> moves_;
  std::deque<TopicPartition> queue_;
  size_t running_ = 0;
  std::vector<int> discarding_;
  runtime::TaskScope tasks_;
};

}  // namespace skidway::replication
