// A shard for each partition of one topic that this broker leads on one loop.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "coordinator/shard.h"
#include "replication/replica_set.h"

namespace skidway::coordinator {

template <class Machine>
class Shards {
 public:
  Shards(replication::ReplicaSet& replicas, std::string_view topic, Millis commit_timeout,
         Shard::Factory factory)
      : loop_(replicas.loop()), commit_timeout_(commit_timeout), factory_(std::move(factory)) {
    replicas.watch_leadership(std::string(topic),
                              lifetime_.guard([this](const auto& partition) { on_leadership(partition); }));
  }

  Result<Machine*, ErrorCode> find(int32_t partition) const {
    const auto found = shards_.find(partition);
    if (found == shards_.end()) return std::unexpected(ErrorCode::not_coordinator);
    return static_cast<Machine*>(SKIDWAY_TRY(found->second->machine()));
  }

  // Null unless the partition is led here.
  Shard* shard(int32_t partition) const {
    const auto found = shards_.find(partition);
    return found == shards_.end() ? nullptr : found->second.get();
  }

  // Visits the machines that are loaded. Returns why some other is not.
  template <class Visit>
  ErrorCode for_each(Visit visit) const {
    ErrorCode missing = ErrorCode::none;
    for (const auto& [partition, shard] : shards_) {
      if (const auto machine = shard->machine()) {
        visit(static_cast<Machine&>(**machine));
      } else if (machine.error() != ErrorCode::not_coordinator) {
        missing = machine.error();
      }
    }
    return missing;
  }

 private:
  void on_leadership(const std::shared_ptr<replication::Partition>& partition) {
    const int32_t index = partition->name().partition;
    if (const auto former = shards_.extract(index)) former.mapped()->unload();
    if (partition->is_leader())
      shards_[index] = std::make_unique<Shard>(loop_, partition, commit_timeout_, factory_);
  }

  runtime::Loop& loop_;
  Millis commit_timeout_;
  Shard::Factory factory_;
  std::map<int32_t, std::unique_ptr<Shard>> shards_;
  runtime::Lifetime lifetime_;
};

}  // namespace skidway::coordinator
