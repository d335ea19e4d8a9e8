#include "raft/driver.h"

namespace skidway::raft {
namespace {

VoterSet static_voters(const config::Settings& settings) {
  const std::string& listener = settings.controller_listener_names.front();
  VoterSet set;
  for (const auto& [id, endpoint] : settings.controller_quorum_voters) {
    set.voters.push_back({{id}, {{listener, endpoint}}});
  }
  if (settings.alone) set.voters.push_back({{settings.node_id}});
  return set;
}

// A controller whose log was deleted is like one with a new disk, though its directory id is the same.
Result<> notice_deleted_log(const Files& files, const config::Settings& settings) {
  if (!settings.is_controller || !SKIDWAY_TRY(files.folder_was_emptied())) return {};
  if (static_voters(settings).size() != 1) return files.set_lost_promises(true);
  return fail(
      Failure::corrupt,
      "the metadata log in {} is gone, and no other controller has it: restore that folder. A new log "
      "would know none of the topics; to start without them, empty this node's directories",
      files.folder());
}

std::string describe(const Election::State& state, NodeId leader) {
  if (std::holds_alternative<Leader>(state)) return "Leading the quorum";
  if (std::holds_alternative<Follower>(state)) return fmt::format("Following node {}", leader);
  if (std::holds_alternative<Candidate>(state)) return "Standing for election";
  if (std::holds_alternative<Resigned>(state)) return "Resigned as leader";
  return "Looking for a leader";
}

}  // namespace

std::vector<NamedEndpoint> advertised_endpoints(const config::Settings& settings) {
  std::vector<NamedEndpoint> endpoints;
  for (const std::string& name : settings.controller_listener_names) {
    if (const config::Listener* own = settings.advertised_listener(name))
      endpoints.push_back({name, own->endpoint});
  }
  return endpoints;
}

Result<std::unique_ptr<Quorum>> Quorum::open(runtime::Loop& loop, const config::Settings& settings,
                                             Identity identity, runtime::Callback<Error> on_failure) {
  const Files files(loop.disk(), settings.metadata_log_dir);
  SKIDWAY_TRY(notice_deleted_log(files, settings));
  std::unique_ptr<MetadataLog> log = SKIDWAY_TRY(MetadataLog::open(loop, settings, static_voters(settings)));
  const Promise promise = SKIDWAY_TRY(files.read_promise());
  const VoterSet& voters = log->membership().voters;
  if (settings.alone && !voters.contains({settings.node_id, identity.directory_id})) {
    return fail(Failure::invalid,
                "{} belongs to a cluster whose controllers are other nodes: set "
                "controller.quorum.bootstrap.servers, or use another directory",
                files.folder());
  }
  return std::make_unique<Driver>(loop, settings, std::move(identity), std::move(log), promise,
                                  std::move(on_failure));
}

Driver::Driver(runtime::Loop& loop, const config::Settings& settings, Identity identity,
               std::unique_ptr<MetadataLog> log, Promise promise, runtime::Callback<Error> on_failure)
    : loop_(loop),
      settings_(settings),
      logger_(loop.logger("quorum")),
      cluster_id_(std::move(identity.cluster_id)),
      self_{settings.node_id, identity.directory_id},
      timeouts_{settings.controller_quorum_fetch_timeout, settings.controller_quorum_election_timeout,
                settings.controller_quorum_retry_backoff},
      files_(loop.disk(), settings.metadata_log_dir),
      log_(std::move(log)),
      election_(self_, promise, files_.has_lost_promises(), timeouts_, loop.random()),
      on_failure_(std::move(on_failure)),
      stored_promise_(promise),
      lost_promises_stored_(election_.lost_promises()),
      wake_(loop),
      seat_(files_.seat()) {
  log_->records().set_listener([this] { changed(); });
  const bool untouched = log_->end() == LogEnd() && !promise.leader.known() && !promise.vote.id.known();
  if (identity.formatted_by_hand && settings.is_controller && untouched) election_.doubt_promises();
  refresh_voters();
}

void Driver::start() {
  running_ = true;
  if (election_.lost_promises()) {
    logger_.info("This node started empty in a running cluster, so it will not vote until it has caught up");
  }
  election_.start(election_.voters(), moment());
  changed();
}

void Driver::stop(runtime::Job done) {
  if (!running_) return loop_.post(std::move(done));
  election_.retire(moment());
  on_stopped_ = std::move(done);
  stop_deadline_ = loop_.now() + timeouts_.election;
  changed();
}

void Driver::resign(LeaderEpoch epoch) {
  if (epoch != election_.epoch()) return;
  election_.resign(moment());
  changed();
}

void Driver::changed() {
  if (std::exchange(settle_due_, true)) return;
  loop_.defer(lifetime_.guard([this] {
    settle_due_ = false;
    if (running_) settle();
  }));
}

void Driver::settle() {
  if (const std::optional<Error>& failure = log_->records().failure()) return give_up(*failure);
  wake_.cancel();
  election_.set_departing(log_->is_removing(self_));
  // While this node may say nothing, the others' silence means nothing.
  if (!storing_promise_since_) {
    if (election_.deadline() && *election_.deadline() <= loop_.now()) election_.on_deadline(moment());
    if (election_.deadline()) wake_at(*election_.deadline());
  }
  note_sync_progress();
  if (election_.round() != std::exchange(settled_round_, election_.round())) note_transition();

  if (promise_is_on_disk()) {
    if (Leader* leader = election_.in<Leader>()) lead(*leader);
    advance_voter_changes();
    tend_seat();
    if (!running_) return;
    canvass();
    follow();
    answer_fetches();
  }
  // An answer can bring on a connection's next request, and with it a new promise.
  if (promise_is_on_disk()) {
    for (runtime::Job& reply : std::exchange(held_replies_, {})) reply();
  }
  if (on_stopped_) finish_stop();
  if (check(log_->mark_commit())) deliver();
}

void Driver::note_transition() {
  for (Links* links : {&voting_links_, &fetching_links_, &seat_links_}) {
    for (auto& [endpoint, link] : *links) {
      link.failures = 0;
      link.not_before = {};
    }
  }
  told_of_resignation_.clear();
  if (election_.promise().epoch != stored_promise_.epoch) download_.reset();
  const std::string state =
      fmt::format("{} in epoch {}", describe(election_.state(), election_.leader()), election_.epoch());
  if (state != std::exchange(reported_state_, state)) logger_.info("{}", state);
}

bool Driver::promise_is_on_disk() {
  if (storing_promise_since_) return false;
  const Promise promise = election_.promise();
  if (promise == stored_promise_) return true;
  storing_promise_since_ = loop_.now();
  const bool newly_lost = election_.lost_promises() && !std::exchange(lost_promises_stored_, true);
  if (newly_lost)
    logger_.info("The quorum began without this node, so it will not vote until it has caught up");
  file_writes_.spawn(runtime::compute_when_room(
      loop_,
      [files = files_, promise, newly_lost, membership = log_->membership()]() -> Result<> {
        if (newly_lost) SKIDWAY_TRY(files.set_lost_promises(true));
        return files.write_promise(promise, membership);
      },
      lifetime_.guard([this, promise](const Result<>& written) {
        if (!check(written)) return;
        election_.on_promise_stored(loop_.now() - *std::exchange(storing_promise_since_, std::nullopt),
                                    moment());
        stored_promise_ = promise;
        changed();
      })));
  return false;
}

void Driver::note_sync_progress() {
  const Offset durable = log_->records().durable_offset();
  if (log_->synced()) {
    syncing_since_.reset();
  } else if (!syncing_since_ || durable != last_durable_) {
    syncing_since_ = loop_.now();
  }
  last_durable_ = durable;
}

Duration Driver::disk_stall() const {
  return loop_.now() -
         std::min(syncing_since_.value_or(loop_.now()), storing_promise_since_.value_or(loop_.now()));
}

void Driver::wake_at(Instant instant) {
  if (!wake_.pending() || instant < wake_.deadline()) wake_.start_at(instant, [this] { changed(); });
}

void Driver::finish_stop() {
  const Resigned* resigned = election_.in<Resigned>();
  const bool telling = resigned != nullptr && told_of_resignation_.size() < resigned->successors.size();
  if (telling && loop_.now() < stop_deadline_) return wake_at(stop_deadline_);
  log_->records().checkpoint(
      [done = std::exchange(on_stopped_, nullptr)](const Result<>&) mutable { done(); });
}

void Driver::give_up(Error error) {
  if (!std::exchange(running_, false)) return;
  wake_.cancel();
  loop_.post(lifetime_.guard([this, error = std::move(error)] { on_failure_(error); }));
  if (on_stopped_) loop_.post(lifetime_.guard(std::exchange(on_stopped_, nullptr)));
}

void Driver::deliver() {
  tell_leadership();
  // Until a leader has confirmed the log, it may contradict the quorum's.
  if (!running_ || !high_watermark_.known()) return;
  if (const std::optional<Snapshot> snapshot = log_->take_snapshot()) {
    delivered_ = snapshot->end_offset;
    bytes_since_snapshot_ = 0;
    caught_up_due_ = true;
    for (Listener* listener : listeners_) listener->on_snapshot(*snapshot);
  }
  if (delivered_ < log_->committed()) {
    const Result<std::vector<DecodedBatch>> batches =
        log_->read(delivered_, log_->committed(), Decode::everything);
    if (!check(batches)) return;
    caught_up_due_ = true;
    for (const DecodedBatch& batch : *batches) {
      note_delivered(batch.contents);
      for (Listener* listener : listeners_) listener->on_commit(batch.contents);
    }
  }
  if (delivered_ < log_->committed()) {
    loop_.post(lifetime_.guard([this] { changed(); }));
  } else if (delivered_ >= high_watermark_ && std::exchange(caught_up_due_, false)) {
    for (Listener* listener : listeners_) listener->on_caught_up();
  }
  if (delivered_ >= log_->committed()) take_snapshot_if_due();
  tell_leadership();
}

void Driver::tell_leadership() {
  Leadership current{election_.leader(), election_.epoch()};
  const Leader* leader = election_.in<Leader>();
  if (leader != nullptr && delivered_ <= leader->progress.epoch_start()) current.leader = NodeId();
  const std::optional<Endpoint> endpoint = endpoint_of(current.leader);
  if (current == told_ && endpoint == told_endpoint_) return;
  told_endpoint_ = endpoint;
  if (current != std::exchange(told_, current)) {
    for (Listener* listener : listeners_) listener->on_leadership(current);
    // Changes of the voters have waited for this.
    if (current.leader == self_.id) changed();
  }
  for (runtime::Job& watcher : watchers_) watcher();
}

void Driver::refresh_voters() {
  own_endpoints_ = own_endpoints();
  VoterSet set = log_->membership().voters;
  // Its port may be another at every start, which nobody else needs to know.
  if (settings_.alone && set.size() == 1 && set.contains(self_)) set.voters[0].endpoints = own_endpoints_;
  election_.set_departing(log_->is_removing(self_));
  if (set == voters()) return;
  behind_.clear();
  election_.set_voters(std::move(set), moment());
}

std::optional<Endpoint> Driver::endpoint_of(NodeId id) const {
  const Voter* voter = voters().find(id);
  const bool leads = id.known() && id == election_.leader();
  // A node knows its address better than the log does, but not better than this node's settings.
  if (voter == nullptr || kraft_version() > 0) {
    if (leads && id == self_.id && !own_endpoints_.empty()) return dialled_of(own_endpoints_);
    if (leads && named_leader_endpoint_.first == election_.epoch()) return named_leader_endpoint_.second;
    const auto told = introductions_.find(id);
    if (voter != nullptr && told != introductions_.end() && told->second.voter.key == voter->key &&
        loop_.now() - told->second.received < timeouts_.leader_patience()) {
      return dialled_of(told->second.voter.endpoints);
    }
  }
  if (voter == nullptr || voter->endpoints.empty()) return std::nullopt;
  return dialled_of(voter->endpoints);
}

const Endpoint& Driver::dialled_of(const std::vector<NamedEndpoint>& endpoints) const {
  const auto found =
      std::ranges::find(endpoints, settings_.controller_listener_names.front(), &NamedEndpoint::listener);
  return (found == endpoints.end() ? endpoints.at(0) : *found).endpoint;
}

std::vector<Endpoint> Driver::configured_peers() const {
  std::vector<Endpoint> peers = settings_.controller_quorum_bootstrap_servers;
  for (const auto& [id, endpoint] : settings_.controller_quorum_voters) peers.push_back(endpoint);
  return peers;
}

Driver::Link* Driver::ready(Links& links, const Endpoint& endpoint) {
  auto found = links.find(endpoint);
  if (found == links.end()) {
    found = links.try_emplace(endpoint, loop_, endpoint, fmt::format("raft-client-{}", self_.id)).first;
  }
  Link& link = found->second;
  if (link.busy) return nullptr;
  if (link.not_before <= loop_.now()) return &link;
  wake_at(link.not_before);
  return nullptr;
}

// The first retry is at once: after a closed connection, it is the dial that shows whether the peer has died.
void Driver::back_off(Link& link) {
  link.failures = std::min(link.failures + 1, 10);
  if (link.failures == 1) return;
  const Duration shortest = std::max<Duration>(timeouts_.backoff, 1ms);
  const Duration pause =
      std::min(shortest * (1 << (link.failures - 2)), std::max(shortest, timeouts_.idle_fetch()));
  link.not_before = std::max(link.not_before, loop_.now() + pause);
}

bool Driver::same_cluster(const Link& link, ErrorCode top_level_error) {
  const Endpoint& peer = link.client.endpoint();
  if (top_level_error != ErrorCode::inconsistent_cluster_id) {
    foreign_peers_.erase(peer);
    return true;
  }
  if (foreign_peers_.insert(peer).second)
    logger_.warning("The controller at {} belongs to another cluster", peer);
  const auto foreign = [this](const std::optional<Endpoint>& endpoint) {
    return endpoint && foreign_peers_.contains(*endpoint);
  };
  const std::vector<Endpoint>& servers = settings_.controller_quorum_bootstrap_servers;
  // A voter that was wiped may have formed a cluster of its own, which says nothing about the other voters.
  const size_t foreign_servers = std::ranges::count_if(servers, [&](const Endpoint& server) {
    const auto is_there = [&](const Voter& voter) { return endpoint_of(voter.key.id) == server; };
    return foreign(server) && std::ranges::none_of(voters().voters, is_there);
  });
  const size_t foreign_voters = std::ranges::count_if(
      voters().voters, [&](const Voter& voter) { return foreign(endpoint_of(voter.key.id)); });
  if (foreign_servers > servers.size() / 2 || foreign_voters >= voters().majority()) {
    give_up({Failure::invalid,
             fmt::format(
                 "{} belongs to cluster {}, but the controllers, such as {}, are of another: point this node "
                 "at its own cluster, or give it empty directories",
                 settings_.metadata_log_dir, cluster_id_, peer)});
  }
  return false;
}

}  // namespace skidway::raft
