#include "replication/mender.h"

#include <algorithm>

#include "log/repair.h"
#include "protocol/messages/fetch_request.h"
#include "rpc/client.h"

namespace skidway::replication {
namespace {

using runtime::Task;

constexpr Duration pause_while_busy = 250ms;
constexpr Duration first_pause = 1s;
constexpr Duration longest_pause = 10min;
constexpr Duration pause_after_closing = 3s;
constexpr Duration fetch_timeout = 10s;
constexpr int32_t fetch_bytes = 8 << 20;

}  // namespace

Mender::Mender(ReplicaSet& replicas, const config::Settings& settings)
    : replicas_(replicas),
      loop_(replicas.loop()),
      settings_(settings),
      log_(loop_.logger("log")),
      timer_(loop_) {
  replicas.watch_damage([this](Replica replica, Offset segment) { open_case(std::move(replica), segment); });
}

void Mender::open_case(Replica replica, Offset segment) {
  const Key key(replica->topic_id(), replica->name().partition, segment);
  if (cases_.try_emplace(key, Case{std::move(replica), loop_.now()}).second) work_at(loop_.now());
}

void Mender::work_at(Instant time) {
  timer_.start_at(time, [this] {
    if (tasks_.empty()) tasks_.spawn(work());
  });
}

// Only this removes a case, so its place in the map holds.
Task<> Mender::work() {
  for (auto entry = cases_.begin(); entry != cases_.end();) {
    Case& open = entry->second;
    if (open.due <= loop_.now() && open.closed) {
      entry = cases_.erase(entry);
      continue;
    }
    if (open.due <= loop_.now()) {
      const std::optional<Duration> pause =
          co_await attempt(open.replica, std::get<Offset>(entry->first), open.pause);
      open.closed = !pause;
      open.due = loop_.now() + pause.value_or(pause_after_closing);
      open.pause = std::max(open.pause, pause.value_or(0s));
    }
    ++entry;
  }
  Instant next = Instant::max();
  for (const auto& [key, open] : cases_) next = std::min(next, open.due);
  if (!cases_.empty()) work_at(next);
}

Task<std::optional<Duration>> Mender::attempt(Replica replica, Offset segment, Duration last_pause) {
  if (replica->stopped() || replica->log().failure()) co_return std::nullopt;
  log::Log& log = replica->log();
  const Offset end = log.end_of_segment(segment);
  if (end <= std::max(segment, log.start_offset())) co_return std::nullopt;
  // Only a full segment can be replaced.
  if (end == log.end_offset()) log.roll();
  std::unique_ptr<log::Chore> chore = end <= log.archive_end() ? log.begin_chore(end) : nullptr;
  if (!chore) co_return pause_while_busy;

  log::BatchSource source = [this, replica, end](Offset from) { return fetch(replica, from, end); };
  const log::Mending mending = co_await log::mend(std::move(chore), segment, end, std::move(source));
  if (mending.outcome) {
    if (mending.damage)
      log_.warning("{}. It has been repaired from another replica", mending.damage->message);
    co_return std::nullopt;
  }
  const Duration pause = std::clamp(2 * last_pause, first_pause, longest_pause);
  if (mending.damage && mending.outcome.error().kind != Failure::closed) {
    log_.error("{}. It is not served, and cannot be repaired now: {}", mending.damage->message,
               mending.outcome.error().message);
  }
  co_return pause;
}

// As Kafka's tools do, which may read any replica.
Task<Result<Bytes>> Mender::fetch(Replica replica, Offset from, Offset end) {
  const int32_t index = replica->name().partition;
  protocol::FetchRequest request{.replica_id = Reader::debugging,
                                 .replica_state = {Reader::debugging},
                                 .max_bytes = fetch_bytes,
                                 .isolation_level = 1};
  request.topics = {{replica->name().topic,
                     replica->topic_id(),
                     {{.partition = index, .fetch_offset = from, .partition_max_bytes = fetch_bytes}}}};
  const std::vector<NodeId> peers = replica->assignment().replicas;
  if (peers.size() == 1) {
    co_return fail(
        Failure::not_found,
        "{} has no other replica. Restore the file from a copy while this node is stopped, or give its "
        "records up by deleting those below offset {}",
        replica->name(), end);
  }
  if (replica->stopped() || replica->high_watermark() < end)
    co_return fail(Failure::other, "its segment is not yet committed");
  const bool compacted = from < replica->log().marks().compacted;
  for (const NodeId peer : peers) {
    const metadata::Broker* broker = replicas_.image().broker(peer);
    const metadata::Listener* listener =
        broker != nullptr ? broker->listener(settings_.inter_broker_listener_name) : nullptr;
    if (peer == settings_.node_id || listener == nullptr || broker->fenced) continue;
    // Tombstones do not wait for a Kafka replica, so its copy could bring a deleted key back.
    if (compacted && !broker->is_skidway()) continue;
    rpc::Client client(loop_, listener->endpoint, fmt::format("broker-{}-repair", settings_.node_id));
    const Result<protocol::FetchResponse> response = co_await client.call(request, fetch_timeout);
    if (!response || response->responses.empty() || response->responses[0].partitions.empty()) continue;
    const protocol::FetchResponse::PartitionData& data = response->responses[0].partitions[0];
    if (data.error_code != ErrorCode::none || data.high_watermark < end || data.records.empty() ||
        replica->stopped())
      continue;
    std::vector<std::pair<ProducerId, Offset>> aborted;
    for (const auto& each :
         data.aborted_transactions.value_or(std::vector<protocol::FetchResponse::AbortedTransaction>()))
      aborted.emplace_back(each.producer_id, each.first_offset);
    co_return log::without_unknown_aborts(*data.records.gather(), aborted, replica->log().aborts());
  }
  co_return fail(Failure::not_found, "no other replica gives offset {}", from);
}

}  // namespace skidway::replication
