// The follower's side of replication: finding the leader, and fetching its log or its snapshot.
#include "protocol/messages/fetch_request.h"
#include "protocol/messages/fetch_snapshot_request.h"
#include "raft/driver.h"

namespace skidway::raft {

using protocol::FetchRequest;
using protocol::FetchResponse;
using protocol::FetchSnapshotRequest;
using protocol::FetchSnapshotResponse;

void Driver::follow() {
  if (election_.in<Leader>() != nullptr || installing_snapshot_) return;
  // A fetch offset is an acknowledgement, so the next records wait for the sync.
  if (!log_->synced()) return show_life();
  // A silent leader is still fetched from: it may only be slow, as a JVM in a pause is.
  const std::optional<Endpoint> leader = endpoint_of(election_.leader());
  if (Link* link = leader ? ready(fetching_links_, *leader) : nullptr) {
    download_ ? send_snapshot_fetch(*link) : send_fetch(*link);
  }

  const bool searching = !leader || election_.in<Follower>() == nullptr;
  if (!searching && (!election_.lost_promises() || majority_of_others_told_epoch())) return;
  // The voters that the settings name may be newer than those in the log.
  std::vector<Endpoint> peers = searching ? configured_peers() : std::vector<Endpoint>();
  for (const Voter& voter : voters().voters) {
    const std::optional<Endpoint> endpoint = endpoint_of(voter.key.id);
    if (!endpoint) continue;
    // A voter learns of a new leader from its ballots. Any other node asks around.
    if (election_.is_voter()) {
      std::erase(peers, *endpoint);
    } else if (voter.key.id != self_.id && (searching || !told_epoch_.contains(*endpoint))) {
      peers.push_back(*endpoint);
    }
  }
  for (const Endpoint& peer : peers) {
    if (Link* link = ready(fetching_links_, peer)) send_fetch(*link);
  }
}

// During a slow sync the last position is fetched again, so that neither side takes the other for dead.
void Driver::show_life() {
  const Instant due = std::max(fetched_at_, syncing_since_.value_or(loop_.now())) + timeouts_.idle_fetch();
  if (loop_.now() < due) return wake_at(due);
  const std::optional<Endpoint> leader = endpoint_of(election_.leader());
  if (Link* link = leader ? ready(fetching_links_, *leader) : nullptr) send_fetch(*link);
}

void Driver::send_fetch(Link& link) {
  fetched_at_ = loop_.now();
  const LeaderEpoch epoch = election_.epoch();
  const LogEnd position = log_->synced_end();
  FetchRequest request;
  request.cluster_id = cluster_id_;
  request.replica_id = request.replica_state.replica_id = election_.lost_promises() ? NodeId() : self_.id;
  request.max_wait_ms = static_cast<int32_t>(to_millis(timeouts_.idle_fetch()));
  request.max_bytes = log_->synced() ? settings_.controller_quorum_fetch_max_bytes : 1;
  FetchRequest::FetchTopic& topic = request.topics.emplace_back();
  topic.topic = metadata_topic;
  topic.topic_id = metadata_topic_id;
  FetchRequest::FetchPartition& partition = topic.partitions.emplace_back();
  partition.current_leader_epoch = epoch;
  partition.fetch_offset = position.offset;
  partition.last_fetched_epoch = position.epoch;
  partition.partition_max_bytes = request.max_bytes;
  partition.replica_directory_id = self_.directory;
  partition.high_watermark = high_watermark_;
  send<FetchRequest>(
      link, [request = std::move(request)](int16_t) { return request; }, timeouts_.idle_fetch(),
      [this, &link, epoch, position](Result<FetchResponse> response) {
        return on_fetched(link, epoch, position, std::move(response));
      });
}

bool Driver::on_fetched(Link& link, LeaderEpoch epoch, LogEnd position, Result<FetchResponse> response) {
  const Endpoint& peer = link.client.endpoint();
  const bool from_leader = epoch == election_.epoch() && peer == endpoint_of(election_.leader());
  if (!response) {
    if (from_leader && response.error().kind == Failure::refused) election_.on_leader_gone(0, moment());
    return false;
  }
  if (!same_cluster(link, response->error_code)) return false;
  if (response->responses.size() != 1 || response->responses[0].partitions.size() != 1) return false;
  const FetchResponse::PartitionData& answer = response->responses[0].partitions[0];
  learn(answer.current_leader.leader_epoch, answer.current_leader.leader_id, response->node_endpoints);
  note_epoch_of(peer, answer.current_leader.leader_epoch, position);
  if (epoch != election_.epoch()) return true;
  if (answer.error_code != ErrorCode::none) {
    if (from_leader && answer.error_code == ErrorCode::not_leader_or_follower)
      election_.on_leader_gone(0, moment());
    return false;
  }

  if (!running_ || !election_.leader().known() || election_.in<Leader>() != nullptr) return false;
  const auto usual = fetching_links_.find(endpoint_of(election_.leader()).value_or(Endpoint()));
  if (usual == fetching_links_.end() || usual->second.failures > 1) named_leader_endpoint_ = {epoch, peer};
  election_.on_leader_heard(moment());
  if (position != log_->end() || installing_snapshot_) return true;
  if (answer.diverging_epoch.epoch.known()) {
    if (!check(log_->truncate_to_match({answer.diverging_epoch.epoch, answer.diverging_epoch.end_offset})))
      return false;
    logger_.info("Cut the metadata log from offset {} back to {}, to match the leader's", position.offset,
                 end_offset());
    refresh_voters();
    return position != log_->end();
  }
  if (answer.snapshot_id.end_offset.known()) {
    const LogEnd id{answer.snapshot_id.epoch, answer.snapshot_id.end_offset};
    if (id > position) download_ = {id};
    return id > position;
  }
  return take_records(answer.records, answer.high_watermark);
}

bool Driver::take_records(const runtime::Payload& records, Offset high_watermark) {
  if (!records.empty()) {
    const Offset before = end_offset();
    const Result<> appended = log_->append_as_follower(records.gather().value(), election_.epoch());
    if (!appended && end_offset() == before) {
      logger_.warning("Dropped what the quorum's leader sent: {}", appended.error().message);
    } else if (check(appended)) {
      refresh_voters();
    }
    if (end_offset() == before) return false;
  }
  if (!high_watermark.known()) return true;
  log_->commit(high_watermark);
  high_watermark_ = std::max(high_watermark_, high_watermark);

  // An empty answer shows that this node holds all that the leader does, so all that it may once have
  // acknowledged.
  if (election_.lost_promises() && records.empty() && majority_of_others_told_epoch()) restore_promises();
  return true;
}

// The mark goes first. Were this node made a voter and then restarted with it, one of two would never vote
// again.
void Driver::restore_promises() {
  if (std::exchange(restoring_promises_, true)) return;
  file_writes_.spawn(runtime::compute_when_room(
      loop_, [files = files_] { return files.set_lost_promises(false); },
      lifetime_.guard([this, epoch = election_.epoch()](const Result<>& removed) {
        if (!check(removed)) return;
        logger_.info("Caught up with the leader of epoch {}", epoch);
        election_.restore_promises(moment());
        changed();
      })));
}

// This node's own epoch is then at least the highest that they told.
bool Driver::majority_of_others_told_epoch() const {
  size_t others = 0;
  size_t told = 0;
  for (const Voter& voter : voters().voters) {
    if (voter.key.id == self_.id) continue;
    ++others;
    told += told_epoch_.count(endpoint_of(voter.key.id).value_or(Endpoint()));
  }
  return told > others / 2;
}

void Driver::note_epoch_of(const Endpoint& peer, LeaderEpoch epoch, LogEnd asked_at) {
  if (!epoch.known()) return;
  told_epoch_.insert(peer);
  behind_.erase(peer);
  if (epoch >= asked_at.epoch) return;
  behind_.insert(peer);
  // A record of some epoch proves that a majority reached it, and none of them can have gone back.
  const bool all_behind = std::ranges::all_of(voters().voters, [this](const Voter& voter) {
    return behind_.contains(endpoint_of(voter.key.id).value_or(Endpoint()));
  });
  if (!all_behind || voters().size() == 0) return;
  give_up({Failure::corrupt,
           fmt::format(
               "the metadata log in {} contradicts the quorum's: it has records of epoch {}, which no "
               "controller has reached. Nothing was deleted. If the controllers lost their data, restore it; "
               "to join them as they are, move this node's directories away",
               files_.folder(), log_->end().epoch)});
}

void Driver::send_snapshot_fetch(Link& link) {
  FetchSnapshotRequest request;
  request.cluster_id = cluster_id_;
  request.replica_id = election_.lost_promises() ? NodeId() : self_.id;
  request.max_bytes = settings_.controller_quorum_fetch_snapshot_max_bytes;
  request.topics.emplace_back().name = metadata_topic;
  FetchSnapshotRequest::PartitionSnapshot& part = request.topics[0].partitions.emplace_back();
  part.current_leader_epoch = election_.epoch();
  part.snapshot_id = {download_->id.offset, download_->id.epoch};
  part.position = static_cast<int64_t>(download_->bytes.size());
  part.replica_directory_id = self_.directory;
  send<FetchSnapshotRequest>(
      link, [request = std::move(request)](int16_t) { return request; }, 0s,
      [this, &link, epoch = election_.epoch()](Result<FetchSnapshotResponse> response) {
        if (epoch == election_.epoch() && on_snapshot_part(link, std::move(response))) return true;
        // The next fetch tells what has become of the leader and its snapshot.
        download_.reset();
        return false;
      });
}

bool Driver::on_snapshot_part(const Link& link, Result<FetchSnapshotResponse> response) {
  if (!download_ || !response || !same_cluster(link, response->error_code)) return false;
  if (response->topics.size() != 1 || response->topics[0].partitions.size() != 1) return false;
  const FetchSnapshotResponse::PartitionSnapshot& part = response->topics[0].partitions[0];
  const bool expected = LogEnd{part.snapshot_id.epoch, part.snapshot_id.end_offset} == download_->id &&
                        std::cmp_equal(part.position, download_->bytes.size()) &&
                        !part.unaligned_records.empty();
  if (part.error_code != ErrorCode::none || !expected) return false;
  election_.on_leader_heard(moment());
  download_->bytes.append(part.unaligned_records.gather().value().span());
  if (std::cmp_greater_equal(download_->bytes.size(), part.size)) install_snapshot();
  return true;
}

void Driver::install_snapshot() {
  const LogEnd id = download_->id;
  const Bytes file = std::exchange(download_, std::nullopt)->bytes.take();
  Result<SnapshotContents> contents = decode_snapshot(file);
  if (!contents)
    return logger_.warning("Dropped the snapshot that the leader sent: {}", contents.error().message);
  if (id <= log_->end()) return;
  installing_snapshot_ = true;
  file_writes_.spawn(runtime::compute_when_room(
      loop_,
      [files = files_, id, file]() -> Result<> {
        SKIDWAY_TRY(files.write_snapshot(id, file));
        return files.remove_snapshots_before(id);
      },
      lifetime_.guard([this, id, contents = std::move(*contents)](const Result<>& written) mutable {
        if (!check(written)) return;
        logger_.info("Loaded the leader's snapshot of the metadata up to offset {}", id.offset);
        installing_snapshot_ = false;
        log_->adopt_snapshot(id, std::move(contents));
        refresh_voters();
        changed();
      })));
}

}  // namespace skidway::raft
