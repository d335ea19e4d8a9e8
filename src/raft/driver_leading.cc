// The leader's side of replication: appending, committing, and answering those who fetch or ask.
#include "protocol/messages/describe_quorum_request.h"
#include "protocol/messages/fetch_request.h"
#include "protocol/messages/fetch_snapshot_request.h"
#include "raft/driver.h"

namespace skidway::raft {
namespace {

using protocol::DescribeQuorumRequest;
using protocol::DescribeQuorumResponse;
using protocol::FetchRequest;
using protocol::FetchResponse;
using protocol::FetchSnapshotRequest;
using protocol::FetchSnapshotResponse;

constexpr int16_t first_fetch_with_replica_state = 15;
constexpr int16_t first_fetch_with_high_watermark = 18;
constexpr int32_t largest_answer_bytes = 8 * 1024 * 1024;
// The most that a record's framing adds to its value.
constexpr size_t record_overhead_bytes = 16;

}  // namespace

Result<Offset> Driver::append(LeaderEpoch epoch, std::span<const Bytes> values) {
  if (!running_ || !leads(epoch))
    return fail(Failure::refused, "node {} does not lead in epoch {}", self_.id, epoch);
  size_t bytes = 0;
  for (const Bytes& value : values) bytes += value.size();
  if (values.empty() || bytes > max_batch_bytes ||
      bytes + values.size() * record_overhead_bytes > largest_answer_bytes) {
    return fail(Failure::invalid, "{} records of {} bytes do not make one metadata batch", values.size(),
                bytes);
  }
  const Result<Offset> offset = log_->append_as_leader(data_batch(values, loop_.wall_time_ms()), epoch);
  if (!check(offset)) return fail(Failure::refused, "{}", offset.error().message);
  changed();
  return offset;
}

void Driver::lead(Leader& leader) {
  if (election_.epoch() != std::exchange(led_epoch_, election_.epoch())) {
    std::erase_if(introductions_,
                  [this](const auto& entry) { return !voters().contains(entry.second.voter.key); });
    const bool record_voters = kraft_version() > 0 && log_->membership_offset() == Offset(0);
    const Bytes batch =
        leader_change_batch(self_.id, voters(), leader.granted, record_voters, loop_.wall_time_ms());
    if (!check(log_->append_as_leader(batch, led_epoch_))) return;
  }
  const Offset held = leader.progress.majority_offset(voters(), log_->records().durable_offset());
  if (!held.known()) return;
  log_->commit(held);
  high_watermark_ = log_->committed();
}

// A follower may have heard a higher one from the last leader, and must never see it fall.
Offset Driver::leaders_high_watermark() {
  const Leader* leader = election_.in<Leader>();
  return leader != nullptr && log_->committed() > leader->progress.epoch_start() ? log_->committed()
                                                                                 : Offset();
}

Driver::ErrorCode Driver::why_not_leading(LeaderEpoch epoch) {
  if (epoch < election_.epoch()) return ErrorCode::fenced_leader_epoch;
  if (epoch > election_.epoch()) return ErrorCode::unknown_leader_epoch;
  return election_.in<Leader>() != nullptr ? ErrorCode::none : ErrorCode::not_leader_or_follower;
}

void Driver::handle(FetchRequest request, int16_t version, Reply<FetchResponse> reply) {
  if (const ErrorCode error = misdirection(request); error != ErrorCode::none)
    return reply({.error_code = error});
  const FetchRequest::FetchPartition& asked = request.topics[0].partitions[0];
  WaitingFetch& fetch = waiting_fetches_.emplace_back();
  fetch.epoch = asked.current_leader_epoch;
  fetch.position = {asked.last_fetched_epoch, asked.fetch_offset};
  fetch.known_high_watermark =
      version >= first_fetch_with_high_watermark ? asked.high_watermark : leaders_high_watermark();
  fetch.max_bytes = std::clamp(request.max_bytes, 1, largest_answer_bytes);
  fetch.deadline = loop_.now() + std::min<Duration>(Millis(request.max_wait_ms), timeouts_.idle_fetch());
  fetch.reply = std::move(reply);
  const bool possible = asked.fetch_offset.known() && asked.last_fetched_epoch.known() &&
                        asked.last_fetched_epoch <= fetch.epoch;
  fetch.error = possible ? why_not_leading(fetch.epoch) : ErrorCode::invalid_request;
  if (fetch.error == ErrorCode::none) {
    match(fetch);
    const NodeId id =
        version >= first_fetch_with_replica_state ? request.replica_state.replica_id : request.replica_id;
    const Offset held = fetch.diverging || fetch.snapshot ? Offset() : asked.fetch_offset;
    election_.in<Leader>()->progress.on_fetch(voters(), {id, asked.replica_directory_id}, held, end_offset(),
                                              loop_.now());
  }
  changed();
}

void Driver::match(WaitingFetch& fetch) {
  const std::optional<LogEnd> snapshot = log_->snapshot_id();
  const bool in_log = fetch.position.offset > log_->records().start_offset() &&
                      fetch.position.offset <= end_offset() &&
                      log_->records().epoch_of(fetch.position.offset - 1) == fetch.position.epoch;
  if (in_log) return;
  if (snapshot && fetch.position < *snapshot) {
    fetch.snapshot = snapshot;
  } else if (fetch.position.offset > Offset(0) || snapshot) {
    const LogEnd own = log_->end_of_epoch(fetch.position.epoch);
    if (own.epoch != fetch.position.epoch || own.offset < fetch.position.offset) {
      fetch.diverging = own;
    } else if (fetch.position.offset < log_->records().start_offset()) {
      fetch.snapshot = snapshot;
    }
  }
}

void Driver::answer_fetches() {
  const Offset high_watermark = leaders_high_watermark();
  for (auto fetch = waiting_fetches_.begin(); fetch != waiting_fetches_.end();) {
    if (fetch->error == ErrorCode::none) fetch->error = why_not_leading(fetch->epoch);
    const bool news = fetch->error != ErrorCode::none || fetch->diverging || fetch->snapshot ||
                      fetch->position.offset < end_offset() || fetch->known_high_watermark < high_watermark;
    if (news || fetch->deadline <= loop_.now()) {
      answer(*fetch);
      fetch = waiting_fetches_.erase(fetch);
    } else {
      wake_at((fetch++)->deadline);
    }
  }
}

void Driver::answer(WaitingFetch& fetch) {
  FetchResponse response;
  FetchResponse::FetchableTopicResponse& topic = response.responses.emplace_back();
  topic.topic = metadata_topic;
  topic.topic_id = metadata_topic_id;
  FetchResponse::PartitionData& partition = topic.partitions.emplace_back();
  partition.error_code = fetch.error;
  partition.high_watermark = fetch.error == ErrorCode::none ? leaders_high_watermark() : Offset();
  partition.log_start_offset = log_->records().start_offset();
  partition.current_leader = {election_.leader(), election_.epoch()};
  add_leader_endpoint(response);
  // The log may have been trimmed since the fetch was matched.
  if (fetch.error == ErrorCode::none && fetch.position.offset < partition.log_start_offset)
    fetch.snapshot = log_->snapshot_id();
  if (fetch.diverging) {
    partition.diverging_epoch = {fetch.diverging->epoch, fetch.diverging->offset};
  } else if (fetch.snapshot) {
    partition.snapshot_id = {fetch.snapshot->offset, fetch.snapshot->epoch};
  } else if (fetch.error == ErrorCode::none && fetch.position.offset < end_offset()) {
    Result<log::Records> records =
        log_->records().read(fetch.position.offset, fetch.max_bytes, end_offset(), true);
    if (!check(records)) return;
    partition.records = std::move(records->batches);
  }
  held_replies_.emplace_back([reply = std::move(fetch.reply), response = std::move(response)]() mutable {
    reply(std::move(response));
  });
}

void Driver::handle(FetchSnapshotRequest request, int16_t /*version*/, Reply<FetchSnapshotResponse> reply) {
  if (const ErrorCode error = misdirection(request); error != ErrorCode::none)
    return reply({.error_code = error});
  const FetchSnapshotRequest::PartitionSnapshot& asked = request.topics[0].partitions[0];
  FetchSnapshotResponse response;
  response.topics.emplace_back().name = metadata_topic;
  FetchSnapshotResponse::PartitionSnapshot& part = response.topics[0].partitions.emplace_back();
  part.snapshot_id = {asked.snapshot_id.end_offset, asked.snapshot_id.epoch};
  part.position = asked.position;
  part.current_leader = {election_.leader(), election_.epoch()};
  add_leader_endpoint(response);
  part.error_code = why_not_leading(asked.current_leader_epoch);
  if (part.error_code == ErrorCode::none) {
    election_.in<Leader>()->progress.on_fetch(voters(), {request.replica_id, asked.replica_directory_id},
                                              Offset(), end_offset(), loop_.now());
    part.error_code = read_snapshot({asked.snapshot_id.epoch, asked.snapshot_id.end_offset}, asked.position,
                                    request.max_bytes, part.size, part.unaligned_records);
  }
  reply_when_promised(std::move(reply), std::move(response));
}

Driver::ErrorCode Driver::read_snapshot(LogEnd id, int64_t position, int32_t max_bytes, int64_t& size,
                                        runtime::Payload& bytes) {
  if (id != log_->snapshot_id()) return ErrorCode::snapshot_not_found;
  const auto file = loop_.disk().open(files_.snapshot_path(id), runtime::OpenMode::read);
  if (!file) return ErrorCode::snapshot_not_found;
  size = static_cast<int64_t>((*file)->size().value_or(0));
  if (position < 0 || position >= size) return ErrorCode::position_out_of_range;
  const int64_t count = std::min<int64_t>(size - position, std::clamp(max_bytes, 1, largest_answer_bytes));
  bytes.append(runtime::FileSlice::of(*file, position, count));
  return ErrorCode::none;
}

void Driver::handle(DescribeQuorumRequest request, int16_t /*version*/, Reply<DescribeQuorumResponse> reply) {
  if (misdirection(request) != ErrorCode::none)
    return reply({.error_code = ErrorCode::unknown_topic_or_partition});
  DescribeQuorumResponse response;
  response.topics.emplace_back().topic_name = metadata_topic;
  DescribeQuorumResponse::PartitionData& partition = response.topics[0].partitions.emplace_back();
  partition.leader_id = election_.leader();
  partition.leader_epoch = election_.epoch();
  partition.high_watermark = leaders_high_watermark();
  const Leader* leader = election_.in<Leader>();
  if (leader == nullptr) {
    partition.error_code = ErrorCode::not_leader_or_follower;
    return reply_when_promised(std::move(reply), std::move(response));
  }

  const auto wall_time_ms = [this](std::optional<Instant> instant) {
    return instant ? loop_.wall_time_ms() - to_millis(loop_.now() - *instant) : -1;
  };
  const auto state_of = [&](ReplicaKey key, const Progress::Replica& replica) {
    return DescribeQuorumResponse::ReplicaState{key.id, key.directory, replica.end_offset,
                                                wall_time_ms(replica.fetched),
                                                wall_time_ms(replica.caught_up)};
  };
  const Progress::Replica own{log_->records().durable_offset(), loop_.now(), loop_.now()};
  const auto add_node = [&](const Voter& node) {
    response.nodes.emplace_back().node_id = node.key.id;
    for (const auto& [listener, endpoint] : node.endpoints) {
      response.nodes.back().listeners.push_back({listener, endpoint.host, endpoint.port});
    }
  };
  for (const Voter& voter : voters().voters) {
    const NodeId id = voter.key.id;
    partition.current_voters.push_back(
        state_of(voter.key, id == self_.id ? own : leader->progress.voter(id)));
    add_node(voter);
  }
  for (const auto& [key, replica] : leader->progress.observers()) {
    partition.observers.push_back(state_of(key, replica));
    // So that a tool can make a controller a voter, given only its id.
    const auto told = introductions_.find(key.id);
    if (told != introductions_.end() && told->second.voter.key == key && voters().find(key.id) == nullptr)
      add_node(told->second.voter);
  }
  reply_when_promised(std::move(reply), std::move(response));
}

}  // namespace skidway::raft
