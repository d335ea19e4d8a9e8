// Answers the Fetch requests that arrive on one loop, from partitions on any loop.
//
// A session (KIP-227) remembers a reader's partitions, so that requests and responses name only what has
// changed. A request without one gets a session that lasts until it is answered.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "protocol/messages/fetch_request.h"
#include "replication/replica_set.h"

namespace skidway::replication {

class FetchSessions {
 public:
  // `all` holds every loop's replicas in the order of `home_of`, `local` among them, and outlives this.
  FetchSessions(ReplicaSet& local, std::span<ReplicaSet* const> all, const config::Settings& settings);
  ~FetchSessions();

  // A session goes on only for requests that come with the `rights` with which it was opened.
  void fetch(protocol::FetchRequest request, int16_t version,
             runtime::Callback<protocol::FetchResponse> reply, std::string rights = {});

  // Ends one of this loop's sessions, if it is there.
  void drop(int32_t id);
  static size_t loop_of(int32_t id, size_t loops) { return id % loops; }

 private:
  class Session;

  std::shared_ptr<Session> open(bool wants_to_stay, bool for_follower);
  bool make_room(bool for_follower);

  void drop_idle();

  ReplicaSet& local_;
  std::span<ReplicaSet* const> all_;
  const config::Settings& settings_;
  std::map<int32_t, std::shared_ptr<Session>> kept_;
  std::map<uint64_t, std::shared_ptr<Session>> passing_;
  uint64_t next_passing_ = 0;
  runtime::Timer sweep_;
};

}  // namespace skidway::replication
