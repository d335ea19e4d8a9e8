// Looks after the logs of one loop, leaders and followers alike: retention, compaction, and the scrub that
// reads them back to find damage. Each goes from log to log at a pace of its own, and trouble with one log
// delays no other.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "replication/mender.h"
#include "replication/replica_set.h"
#include "runtime/task.h"

namespace skidway::replication {

class Housekeeper {
 public:
  // The node's `loops` share the memory and the rates that the settings allow.
  Housekeeper(ReplicaSet& replicas, const config::Settings& settings, size_t loops);

 private:
  using Replica = std::shared_ptr<Partition>;

  // A failed compaction.
  struct Setback {
    Instant retry_at;
    Duration pause{};
  };

  const config::Settings& settings() const { return replicas_.current_settings(); }
  std::vector<Replica> replicas() const;
  // False if it has left meanwhile.
  static runtime::Task<bool> surveyed(Replica replica);

  runtime::Task<> keep_retaining();
  runtime::Task<> keep_compacting();
  // Whether it did any work.
  runtime::Task<bool> compact(Replica replica);
  runtime::Task<> keep_scrubbing();
  runtime::Task<> keep_expiring_producers();
  runtime::Task<> scrub(Replica replica);

  ReplicaSet& replicas_;
  runtime::Loop& loop_;
  Logger log_;
  const config::Settings& given_;
  size_t loops_;
  std::map<std::pair<Uuid, int32_t>, Setback> setbacks_;
  Mender mender_;
  runtime::TaskScope tasks_;
};

}  // namespace skidway::replication
