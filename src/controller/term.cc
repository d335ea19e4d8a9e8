#include "controller/term.h"

#include "controller/leadership.h"
#include "controller/membership.h"
#include "controller/partitions.h"
#include "metadata/features.h"
#include "metadata/replay.h"

namespace skidway::controller {
namespace {

constexpr Duration tick_interval = 100ms;
constexpr Duration balancing_interval = 5s;
// A voter that has not registered this long after an election is taken to be down, not starting.
constexpr Duration voter_grace = 30s;
constexpr size_t most_records_per_batch = 10000;

// How many of the values fit into one batch.
size_t batch_length(std::span<const Bytes> values) {
  size_t bytes = 0;
  size_t count = 0;
  for (; count < std::min(values.size(), most_records_per_batch); ++count) {
    bytes += values[count].size();
    if (bytes > raft::Quorum::max_batch_bytes) break;
  }
  return count;
}

}  // namespace

Term::Term(runtime::Loop& loop, const config::Settings& settings, raft::Quorum& quorum,
           std::string_view cluster_id, LeaderEpoch epoch)
    : loop_(loop),
      settings_(settings),
      quorum_(quorum),
      cluster_id_(cluster_id),
      epoch_(epoch),
      log_(loop.logger("controller")),
      began_(loop.now()),
      probation_(settings.leader_imbalance_check_interval),
      tick_timer_(loop),
      release_timer_(loop) {}

Result<> Term::begin(const metadata::Loader& loader, std::vector<Bytes> bootstrap_records) {
  image_ = loader.committed();
  probation_.observe(image_, loop_.now());
  log_.info("active in epoch {}", epoch_);
  if (loader.in_transaction()) {
    Draft abort = draft();
    abort.add(protocol::AbortTransactionRecord{"its controller lost leadership"});
    abort.note("aborted the metadata transaction that the last controller left open");
    if (!adopt(abort)) return {};
  }
  if (image_.metadata_version() == 0) return bootstrap(std::move(bootstrap_records));
  for (const auto& [id, broker] : image_.brokers) {
    if (!broker.fenced) renew_session(id, Offset(), false);
  }
  // Its own settings may allow what those of the last controller did not.
  Draft elections = draft();
  for (const auto& [name, topic] : image_.topics) {
    if (Leadership(elections, topic).allows_unclean_election()) elect_for_the_leaderless(elections, topic);
  }
  std::ignore = adopt(elections);
  balancer_.begin();
  return {};
}

// The values are written as they came, since they may be of kinds that this build only passes on.
Result<> Term::bootstrap(std::vector<Bytes> values) {
  metadata::Delta unused;
  for (const Bytes& value : values)
    SKIDWAY_TRY(metadata::replay(SKIDWAY_TRY(metadata::decode_record(value)), image_, unused));
  if (image_.metadata_version() == 0) return fail(Failure::invalid, "they name no metadata.version");
  SKIDWAY_TRY(metadata::check_features(image_.features, metadata::supported_features()));
  // Kafka's format tool leaves this to the first controller. Leaders and controllers must agree on it.
  if (!image_.cluster_configs().contains("min.insync.replicas")) {
    const metadata::Record minimum = metadata::founding_min_insync_replicas(settings_);
    SKIDWAY_TRY(metadata::replay(minimum, image_, unused));
    values.push_back(metadata::encode_record(minimum, image_.metadata_version()));
  }
  if (write(std::move(values), "Bootstrap records")) {
    log_.info("began the metadata log with metadata.version {}", image_.metadata_version());
  }
  return {};
}

void Term::end() {
  deposed_ = true;
  log_.info("no longer active, after epoch {}", epoch_);
  release_committed();
  balancer_.end();
  for (CommitWaiter& waiting : std::exchange(commit_waiters_, {})) waiting.waiter(false);
  for (BrokerWaiter& waiting : std::exchange(broker_waiters_, {})) waiting.waiter(false);
}

Draft Term::draft() {
  return {{settings_, sessions_, loop_.random(), cluster_id_, quorum_.kraft_version(), quorum_.end_offset()},
          image_};
}

Verdict<> Term::adopt(const Draft& draft) {
  if (deposed_) return std::unexpected(not_active());
  if (!draft.records().empty()) {
    std::vector<Bytes> values;
    for (const metadata::Record& record : draft.records()) {
      values.push_back(metadata::encode_record(record, image_.metadata_version()));
    }
    SKIDWAY_TRY(write(std::move(values), std::nullopt));
    image_ = draft.image();
    probation_.observe(image_, loop_.now());
    balancer_.observe(draft.records());
    if (!broker_waiters_.empty()) release_timer_.start(0s, [this] { release_broker_waiters(); });
  }
  for (const std::string& event : draft.events()) log_.info("{}", event);
  return {};
}

Verdict<> Term::write(std::vector<Bytes> values, std::optional<std::string> transaction_name) {
  if (std::ranges::any_of(values,
                          [](const Bytes& value) { return value.size() > raft::Quorum::max_batch_bytes; })) {
    return refuse(ErrorCode::invalid_request, "The change is too large for the metadata log.");
  }
  if (transaction_name || batch_length(values) < values.size()) {
    const int16_t version = image_.metadata_version();
    values.insert(
        values.begin(),
        metadata::encode_record(protocol::BeginTransactionRecord{std::move(transaction_name)}, version));
    values.push_back(metadata::encode_record(protocol::EndTransactionRecord{}, version));
  }
  for (std::span<const Bytes> rest = values; !rest.empty();) {
    const size_t count = batch_length(rest);
    if (!quorum_.append(epoch_, rest.first(count))) {
      deposed_ = true;
      quorum_.resign(epoch_);
      return std::unexpected(not_active());
    }
    rest = rest.subspan(count);
  }
  written_ = quorum_.end_offset();
  return {};
}

void Term::await_commit(Waiter waiter) {
  if (commit_waiters_.empty() && written_ <= released_) return waiter(true);
  commit_waiters_.push_back({written_, std::move(waiter)});
}

void Term::release_committed() {
  released_ = committed_;
  while (!commit_waiters_.empty() && commit_waiters_.front().end_offset <= released_) {
    Waiter waiter = std::move(commit_waiters_.front().waiter);
    commit_waiters_.pop_front();
    waiter(true);
  }
}

void Term::renew_session(NodeId broker, Offset metadata_offset, bool heard) {
  const metadata::Broker& registered = *image_.broker(broker);
  const Duration timeout =
      registered.is_skidway() ? settings_.broker_session_timeout : settings_.kafka_broker_session_timeout;
  Session& session = sessions_.renew(broker, timeout, loop_.now());
  session.metadata_offset = metadata_offset;
  session.heard = heard;
  if (!registered.in_controlled_shutdown) {
    session.handover_offset = Offset();
  } else if (!session.handover_offset.known()) {
    session.handover_offset = quorum_.end_offset() - 1;
  }
  keep_ticking();
}

void Term::hold_session(NodeId broker) {
  sessions_.owe_answer(broker);
  await_commit([this, broker](bool /*committed*/) { sessions_.answered(broker, loop_.now()); });
}

Term::Growth Term::growth() const {
  if (loop_.now() < began_ + voter_grace) {
    for (const raft::Voter& voter : quorum_.voters().voters) {
      const metadata::Registration* controller = image_.controllers.find(voter.key.id);
      const bool may_be_broker =
          controller == nullptr || controller->features.contains(metadata::combined_role_feature);
      if (may_be_broker && image_.broker(voter.key.id) == nullptr) return Growth::voters_missing;
    }
    if (image_.brokers.empty()) return Growth::brokers_starting;
  }
  for (const auto& [id, broker] : image_.brokers) {
    if (broker.fenced && !broker.in_controlled_shutdown && sessions_.find(id) != nullptr)
      return Growth::brokers_starting;
  }
  return Growth::none;
}

bool Term::should_wait(size_t broker_count) const {
  const auto active =
      std::ranges::count_if(image_.brokers, [](const auto& entry) { return entry.second.active(); });
  return static_cast<size_t>(active) < broker_count && growth() != Growth::none;
}

void Term::await_brokers(size_t count, Duration patience, Waiter waiter) {
  if (!should_wait(count)) return waiter(true);
  broker_waiters_.push_back({count, loop_.now() + patience, std::move(waiter)});
  keep_ticking();
}

void Term::release_broker_waiters() {
  for (BrokerWaiter& waiting : std::exchange(broker_waiters_, {})) {
    if (loop_.now() < waiting.deadline && should_wait(waiting.count)) {
      broker_waiters_.push_back(std::move(waiting));
    } else {
      waiting.waiter(true);
    }
  }
}

// A draft is refused only once leadership is lost, which the quorum is about to tell.
void Term::give_up_on(NodeId broker, std::string_view reason) {
  sessions_.end(broker);
  Draft fencing = draft();
  fence(fencing, broker, reason);
  std::ignore = adopt(fencing);
}

void Term::balance_leaders() {
  next_balancing_ =
      loop_.now() + std::min<Duration>(balancing_interval, settings_.leader_imbalance_check_interval);
  Draft balancing = draft();
  return_to_preferred_leaders(balancing, probation_.passed(loop_.now()));
  std::ignore = adopt(balancing);
}

void Term::keep_ticking() {
  if (!tick_timer_.pending()) tick_timer_.start(tick_interval, [this] { tick(); });
}

void Term::tick() {
  // A tick that comes late measures how long this process stood still.
  sessions_.excuse(loop_.now() - tick_timer_.deadline(), loop_.now());
  for (const NodeId broker : sessions_.expire(loop_.now())) give_up_on(broker, "its heartbeats have stopped");
  if (deposed_) return;
  if (settings_.auto_leader_rebalance_enable && loop_.now() >= next_balancing_) balance_leaders();
  release_broker_waiters();
  if (!sessions_.empty() || !broker_waiters_.empty()) keep_ticking();
}

}  // namespace skidway::controller
