// Follows up each suspicion of damage in the logs of one loop: it checks the segment, reports what it finds
// with file and position, and repairs it from any other replica that is whole there. It keeps trying until
// then.
#pragma once

#include <map>
#include <memory>

#include "replication/replica_set.h"
#include "runtime/task.h"

namespace skidway::replication {

class Mender {
 public:
  Mender(ReplicaSet& replicas, const config::Settings& settings);

 private:
  using Replica = std::shared_ptr<Partition>;
  using Key = std::tuple<Uuid, int32_t, Offset>;

  struct Case {
    Replica replica;
    Instant due;
    Duration pause{};
    // It is kept for a while, so that a reader who keeps failing does not cause a check each time.
    bool closed = false;
  };

  void open_case(Replica replica, Offset segment);
  void work_at(Instant time);
  runtime::Task<> work();
  // How soon to try again; nothing if the case is closed.
  runtime::Task<std::optional<Duration>> attempt(Replica replica, Offset segment, Duration last_pause);
  runtime::Task<Result<Bytes>> fetch(Replica replica, Offset from, Offset end);

  ReplicaSet& replicas_;
  runtime::Loop& loop_;
  const config::Settings& settings_;
  Logger log_;
  std::map<Key, Case> cases_;
  runtime::Timer timer_;
  runtime::TaskScope tasks_;
};

}  // namespace skidway::replication
