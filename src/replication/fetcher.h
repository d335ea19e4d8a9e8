// Copies the partitions of one loop that one leader leads, over one connection and one fetch session.
//
// A fetch offset acknowledges all before it, so the next fetch leaves only when what the last one brought
// is durable. A request names only the partitions whose position has moved. One whose directory is full or
// slow, or whose throttle is used up, rests outside the session, so that it holds up no other.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "config/settings.h"
#include "protocol/messages/fetch_request.h"
#include "replication/partition.h"
#include "rpc/client.h"

namespace skidway::replication {

class Fetcher {
 public:
  Fetcher(runtime::Loop& loop, const config::Settings& settings, NodeId leader);
  ~Fetcher();

  // Nothing is fetched while the leader has no known endpoint.
  void set_endpoint(const std::optional<Endpoint>& endpoint, BrokerEpoch own_epoch);
  // In the partition's present leader epoch; remove it before that changes.
  void add(std::shared_ptr<Partition> partition);
  void remove(const Partition& partition);
  bool empty() const { return followed_.empty(); }

 private:
  using Key = std::pair<Uuid, int32_t>;
  struct Followed;

  void reconnect();
  void reset_session();
  void fetch_soon();
  void fetch();
  Instant wake_rested();
  void rest_unsynced();
  protocol::FetchRequest build_request(Duration longest_wait);
  void on_response(Result<protocol::FetchResponse> response);
  void take(Followed& followed, const protocol::FetchResponse::PartitionData& data);
  void pay_for(Followed& followed, const protocol::FetchResponse::PartitionData& data);
  void rest(Followed& followed);
  void leave_session(Followed& followed);
  void find_range(Followed& followed, bool earliest);

  runtime::Loop& loop_;
  const config::Settings& settings_;
  Logger log_;
  NodeId leader_;
  BrokerEpoch own_epoch_;
  std::optional<Endpoint> endpoint_;
  std::unique_ptr<rpc::Client> client_;

  std::map<Key, Followed> followed_;
  std::set<Key> moved_, resting_, forgotten_;
  int32_t session_id_ = 0;
  int32_t session_epoch_ = 0;
  bool in_flight_ = false;
  bool fetch_due_ = false;
  Duration connection_backoff_{};
  Instant next_attempt_;
  runtime::Timer retry_, interruption_, patience_;
  runtime::Lifetime lifetime_;
};

}  // namespace skidway::replication
