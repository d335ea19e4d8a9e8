#include "replication/fetcher.h"

#include <algorithm>

#include "protocol/messages/list_offsets_request.h"

namespace skidway::replication {
namespace {

using protocol::FetchRequest;
using protocol::FetchResponse;
using protocol::ListOffsetsRequest;

// How long a fetch waits for one partition's sync, and how often one that it has left out is looked at.
constexpr Duration longest_sync_wait = 500ms;
constexpr Duration disk_poll_interval = 50ms;

// Most errors only mean that the leader sees the same metadata a moment later, so the first pause is short.
Duration longer_backoff(Duration backoff, Duration longest) {
  return std::min<Duration>(2 * backoff + 2ms, longest);
}

}  // namespace

struct Fetcher::Followed final : PartitionWatcher {
  Followed(Fetcher& owner, std::shared_ptr<Partition> followed)
      : fetcher(owner), partition(std::move(followed)) {
    partition->watch(*this);
  }
  ~Followed() override { partition->unwatch(*this); }

  void on_change(Change change) override {
    if (change == Change::marks && requested.known()) fetcher.moved_.insert(key());
    fetcher.fetch_soon();
  }
  bool unsynced() const { return partition->log().durable_offset() < partition->log().end_offset(); }
  Key key() const { return {partition->topic_id(), partition->name().partition}; }

  Fetcher& fetcher;
  std::shared_ptr<Partition> partition;
  // What the leader's session holds; unknown while it is not in the session.
  Offset requested;
  Duration backoff{};
  Instant rest_until;
  bool lacks_room = false;
  bool throttled = false;
  // What the leader's high watermark has gained beyond this is copied free of charge.
  Offset paid_mark;
  runtime::Lifetime lifetime;
};

Fetcher::Fetcher(runtime::Loop& loop, const config::Settings& settings, NodeId leader)
    : loop_(loop),
      settings_(settings),
      log_(loop.logger("replication")),
      leader_(leader),
      retry_(loop),
      interruption_(loop),
      patience_(loop) {}

Fetcher::~Fetcher() = default;

void Fetcher::set_endpoint(const std::optional<Endpoint>& endpoint, BrokerEpoch own_epoch) {
  own_epoch_ = own_epoch;
  if (std::exchange(endpoint_, endpoint) != endpoint) reconnect();
}

void Fetcher::add(std::shared_ptr<Partition> partition) {
  const Key key(partition->topic_id(), partition->name().partition);
  followed_.try_emplace(key, *this, std::move(partition));
  moved_.insert(key);
  next_attempt_ = Instant();
  fetch_soon();
  // A fetch that waits at the leader cannot be amended, and producers of the new partition would wait with
  // it.
  if (in_flight_ && !interruption_.pending()) interruption_.start(5ms, [this] { reconnect(); });
}

void Fetcher::remove(const Partition& partition) {
  const auto found = followed_.find({partition.topic_id(), partition.name().partition});
  if (found == followed_.end()) return;
  leave_session(found->second);
  resting_.erase(found->first);
  followed_.erase(found);
  // The next fetch may have been waiting for its sync.
  fetch_soon();
}

void Fetcher::leave_session(Followed& followed) {
  moved_.erase(followed.key());
  if (std::exchange(followed.requested, Offset()).known()) forgotten_.insert(followed.key());
}

void Fetcher::reconnect() {
  client_ = endpoint_ ? std::make_unique<rpc::Client>(loop_, *endpoint_,
                                                      fmt::format("broker-{}-fetcher", settings_.node_id))
                      : nullptr;
  in_flight_ = false;
  reset_session();
  fetch_soon();
}

// The old session's id stays, so that the next request closes it.
void Fetcher::reset_session() {
  session_epoch_ = 0;
  for (auto& [key, followed] : followed_) {
    followed.requested = Offset();
    if (!resting_.contains(key)) moved_.insert(key);
  }
  forgotten_.clear();
}

void Fetcher::fetch_soon() {
  if (in_flight_ || std::exchange(fetch_due_, true)) return;
  loop_.defer(lifetime_.guard([this] {
    fetch_due_ = false;
    fetch();
  }));
}

// Returns when the next of those that go on resting is due.
Instant Fetcher::wake_rested() {
  Instant next = Instant::max();
  std::erase_if(resting_, [&](const Key& key) {
    Followed& followed = followed_.at(key);
    Instant& until = followed.rest_until;
    if (until <= loop_.now()) {
      followed.lacks_room = followed.lacks_room && !followed.partition->admit(0);
      if (followed.throttled)
        until = loop_.now() + followed.partition->allowance(settings_.node_id).wait(loop_.now());
      if (followed.lacks_room || followed.unsynced()) until = loop_.now() + disk_poll_interval;
    }
    if (until <= loop_.now()) return moved_.insert(key), true;
    next = std::min(next, until);
    return false;
  });
  return next;
}

void Fetcher::fetch() {
  if (in_flight_ || !client_) return;
  if (loop_.now() < next_attempt_) return retry_.start_at(next_attempt_, [this] { fetch(); });
  const Instant next_rested = wake_rested();
  if (resting_.size() == followed_.size()) {
    if (!resting_.empty()) retry_.start_at(next_rested, [this] { fetch(); });
    return;
  }
  if (std::ranges::any_of(moved_, [this](const Key& key) { return followed_.at(key).unsynced(); })) {
    if (!patience_.pending()) patience_.start(longest_sync_wait, [this] { rest_unsynced(); });
    return;
  }
  patience_.cancel();
  in_flight_ = true;
  client_->send(build_request(next_rested - loop_.now()),
                settings_.replica_fetch_wait_max + settings_.replica_socket_timeout,
                [this](Result<FetchResponse> response) { on_response(std::move(response)); });
}

void Fetcher::rest_unsynced() {
  for (const Key& key : std::set(moved_)) {
    if (Followed& followed = followed_.at(key); followed.unsynced()) rest(followed);
  }
  fetch_soon();
}

FetchRequest Fetcher::build_request(Duration longest_wait) {
  FetchRequest request;
  request.replica_id = settings_.node_id;
  request.replica_state = {settings_.node_id, own_epoch_};
  request.max_wait_ms =
      static_cast<int32_t>(std::min(to_millis(longest_wait) + 1, settings_.replica_fetch_wait_max.count()));
  request.min_bytes = settings_.replica_fetch_min_bytes;
  request.max_bytes = settings_.replica_fetch_response_max_bytes;
  request.session_id = session_id_;
  request.session_epoch = session_epoch_;
  for (const Key& key : std::exchange(moved_, {})) {
    Followed& followed = followed_.at(key);
    const log::Log& log = followed.partition->log();
    followed.requested = log.end_offset();
    forgotten_.erase(key);
    if (request.topics.empty() || request.topics.back().topic_id != key.first) {
      request.topics.push_back({.topic_id = key.first});
    }
    request.topics.back().partitions.push_back({
        .partition = key.second,
        .current_leader_epoch = followed.partition->leader_epoch(),
        .fetch_offset = log.end_offset(),
        .last_fetched_epoch = followed.partition->last_record_epoch(),
        .log_start_offset = log.durable_start_offset(),
        .partition_max_bytes =
            followed.partition->allowance(settings_.node_id).piece(settings_.replica_fetch_max_bytes),
        .compacted_offset = followed.partition->settings().cleanup_compact
                                ? followed.partition->compacted_offset()
                                : Offset(0),
    });
  }
  for (const auto& [topic_id, partition] : std::exchange(forgotten_, {})) {
    request.forgotten_topics_data.push_back({.topic_id = topic_id, .partitions = {partition}});
  }
  return request;
}

void Fetcher::on_response(Result<FetchResponse> response) {
  in_flight_ = false;
  interruption_.cancel();
  fetch_soon();
  if (!response || response->error_code != ErrorCode::none) {
    if (!response && connection_backoff_ == 0s) {
      log_.info("Cannot fetch from broker {}, and will keep trying: {}", leader_, response.error().message);
    }
    next_attempt_ = loop_.now() + connection_backoff_;
    connection_backoff_ = longer_backoff(connection_backoff_, settings_.replica_fetch_backoff);
    return reset_session();
  }
  connection_backoff_ = 0s;
  for (const auto& topic : response->responses) {
    for (const auto& data : topic.partitions) {
      // One that has changed its epoch since the request left is no longer in the session.
      const auto found = followed_.find({topic.topic_id, data.partition_index});
      if (found != followed_.end() &&
          found->second.requested == found->second.partition->log().end_offset()) {
        take(found->second, data);
      }
    }
  }
  session_id_ = response->session_id;
  session_epoch_ = session_epoch_ == INT32_MAX ? 1 : session_epoch_ + 1;
  if (session_id_ == 0) reset_session();
}

void Fetcher::take(Followed& followed, const FetchResponse::PartitionData& data) {
  Partition& partition = *followed.partition;
  if (data.error_code != ErrorCode::none) {
    log_.debug("Broker {} answers a fetch of {} with {}", leader_, partition.name(), data.error_code);
    rest(followed);
    if (data.error_code == ErrorCode::offset_out_of_range) find_range(followed, true);
    return;
  }
  if (data.diverging_epoch.end_offset.known()) {
    const Offset own_end = partition.log().end_of_epoch(data.diverging_epoch.epoch).end_offset;
    partition.truncate_to(
        std::min(data.diverging_epoch.end_offset, own_end.known() ? own_end : partition.log().end_offset()));
    moved_.insert(followed.key());
    return;
  }
  followed.lacks_room = !data.records.empty() && !partition.admit(data.records.size());
  if (followed.lacks_room) {
    // Where the leader's log starts now may be what makes room.
    partition.follow_marks(data.log_start_offset, data.compacted_by_all);
    return rest(followed);
  }
  // Decoding gives one slice of memory, so gathering cannot fail.
  const Result<> appended = partition.append_from_leader(*data.records.gather(), data.high_watermark);
  if (!appended) {
    log_.error("Cannot append to {} what broker {} sent: {}", partition.name(), leader_,
               appended.error().message);
    return rest(followed);
  }
  partition.follow_marks(data.log_start_offset, data.compacted_by_all);
  followed.backoff = 0s;
  if (partition.log().end_offset() == followed.requested) return;
  moved_.insert(followed.key());
  pay_for(followed, data);
}

void Fetcher::pay_for(Followed& followed, const FetchResponse::PartitionData& data) {
  const Partition& partition = *followed.partition;

  const Allowance allowance = partition.allowance(settings_.node_id);
  followed.throttled = false;
  if (!allowance.is_limited()) return;
  const Offset end = partition.log().end_offset();
  const int64_t offsets = end - followed.requested;
  if (!partition.assignment().paced || !followed.paid_mark.known()) followed.paid_mark = data.high_watermark;
  // The balancer's rate is on top of what producers add meanwhile, or a busy partition would never be copied.
  const int64_t free = std::clamp<int64_t>(data.high_watermark - followed.paid_mark, 0, offsets);
  followed.paid_mark = followed.paid_mark + free;
  if (free == offsets) return;
  allowance.charge(static_cast<int64_t>(static_cast<double>(data.records.size()) *
                                        (1 - (static_cast<double>(free) / static_cast<double>(offsets)))),
                   loop_.now());
  // One that has caught up must say so at once, to join the ISR.
  followed.throttled = end < data.high_watermark && allowance.wait(loop_.now()) > 0s;
  if (followed.throttled) rest(followed);
}

void Fetcher::rest(Followed& followed) {
  leave_session(followed);
  followed.backoff = longer_backoff(followed.backoff, settings_.replica_fetch_backoff);
  followed.rest_until = loop_.now() + followed.backoff;
  resting_.insert(followed.key());
}

// The position lies outside the leader's log: before its start, or else past its end.
void Fetcher::find_range(Followed& followed, bool earliest) {
  const TopicPartition& name = followed.partition->name();
  ListOffsetsRequest request{.replica_id = settings_.node_id};
  request.topics = {{name.topic, {{name.partition, followed.partition->leader_epoch(), earliest ? -2 : -1}}}};
  auto adjust = [this, &followed, earliest](const rpc::Client::Answer<ListOffsetsRequest>& response) {
    if (!response || response->topics.empty() || response->topics[0].partitions.empty()) return;
    const auto& answer = response->topics[0].partitions[0];
    if (answer.error_code != ErrorCode::none || !answer.offset.known()) return;
    Partition& partition = *followed.partition;
    const Offset own_end = partition.log().end_offset();
    if (earliest ? answer.offset <= own_end : answer.offset >= own_end) {
      if (earliest) find_range(followed, false);
      return;
    }
    earliest ? partition.start_anew_at(answer.offset) : partition.truncate_to(answer.offset);
    rest(followed);
  };
  client_->send(std::move(request), settings_.replica_socket_timeout,
                followed.lifetime.guard(std::move(adjust)));
}

}  // namespace skidway::replication
