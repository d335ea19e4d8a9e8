// The part of a fetch session whose partitions live on one loop. It watches them, and reads only those
// that have changed, so that a fetch costs nothing for its idle partitions.
//
// For each poll it makes an offer at once, and better ones as records arrive, until one is enough to
// answer with. An offer may come too late to be used: whatever the reader has not moved past is offered
// again.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "replication/replica_set.h"

namespace skidway::replication {

// Numbers a partition within a session; never used twice.
using EntryId = uint64_t;

struct FetchPoll {
  struct Update {
    EntryId entry = 0;
    TopicPartition name;
    Uuid topic_id;  // Zero if the reader goes by name.
    FetchPosition position;
  };

  uint64_t round = 0;
  Reader reader;
  size_t min_bytes = 0;
  size_t max_bytes = 0;
  std::vector<Update> updates;
  std::vector<EntryId> forgotten;
};

struct FetchOffer {
  uint64_t round = 0;
  bool first = false;
  std::vector<std::pair<EntryId, PartitionRead>> reads;
};

// It may be made anywhere, but is polled and destroyed on the loop of its replicas.
class FetchShard {
 public:
  FetchShard(ReplicaSet& replicas, runtime::Callback<FetchOffer> offer);
  ~FetchShard();

  void poll(FetchPoll poll);

 private:
  struct Entry;

  void mark(Entry& entry, bool wake);
  ErrorCode attach(Entry& entry);
  void offer(bool first);
  std::optional<size_t> allowed_bytes(const Entry& entry);

  ReplicaSet& replicas_;
  runtime::Callback<FetchOffer> offer_;
  std::map<EntryId, Entry> entries_;
  // In the order in which they get to fill a response.
  std::vector<Entry*> marked_;
  FetchPoll poll_;
  Instant polled_at_;
  bool waiting_ = false;
  bool offer_due_ = false;
  runtime::Timer throttle_timer_{replicas_.loop()};
  runtime::Lifetime lifetime_;
};

}  // namespace skidway::replication
