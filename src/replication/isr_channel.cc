#include "replication/isr_channel.h"

#include "protocol/messages/alter_partition_request.h"

namespace skidway::replication {
namespace {

using protocol::AlterPartitionRequest;
using protocol::AlterPartitionResponse;
using protocol::ErrorCode;

constexpr size_t most_per_request = 5000;

// No metadata need follow these, so the proposal would stay pending for ever.
bool says_nothing(ErrorCode error) {
  return error == ErrorCode::not_controller || error == ErrorCode::unknown_server_error ||
         error == ErrorCode::request_timed_out;
}

}  // namespace

IsrChannel::IsrChannel(runtime::Loop& loop, raft::Quorum& quorum, NodeId self)
    : self_(self), next_send_(loop), channel_(loop, quorum, fmt::format("broker-{}-isr", self)) {}

void IsrChannel::propose(IsrProposal proposal, runtime::Callback<IsrVerdict> done) {
  const std::pair key(proposal.topic_id, proposal.partition);
  unsent_.insert_or_assign(key, Pending{std::move(proposal), std::move(done)});
  if (sent_.empty() && !next_send_.pending()) next_send_.start(0s, [this] { send(); });
}

void IsrChannel::send() {
  while (!unsent_.empty() && sent_.size() < most_per_request) sent_.insert(unsent_.extract(unsent_.begin()));
  if (sent_.empty()) return;
  AlterPartitionRequest request{.broker_id = self_, .broker_epoch = broker_epoch_};
  for (const auto& [key, pending] : sent_) {
    const IsrProposal& proposal = pending.proposal;
    if (request.topics.empty() || request.topics.back().topic_id != proposal.topic_id) {
      request.topics.push_back({.topic_id = proposal.topic_id});
    }
    auto& partition = request.topics.back().partitions.emplace_back();
    partition.partition_index = proposal.partition;
    partition.leader_epoch = proposal.leader_epoch;
    partition.partition_epoch = proposal.partition_epoch;
    for (const auto& [broker, epoch] : proposal.isr) {
      partition.new_isr.push_back(broker);
      partition.new_isr_with_epochs.push_back({broker, epoch});
    }
  }
  channel_.send(std::move(request), 5s, raft::not_controller,
                [this](const Result<AlterPartitionResponse>& response) { on_response(response); });
}

void IsrChannel::on_response(const Result<AlterPartitionResponse>& response) {
  if (response && response->error_code == ErrorCode::none) {
    for (const auto& topic : response->topics) {
      for (const auto& partition : topic.partitions) {
        if (says_nothing(partition.error_code)) continue;
        if (auto answered = sent_.extract({topic.topic_id, partition.partition_index})) {
          answered.mapped().done({partition.error_code, partition.partition_epoch, partition.isr});
        }
      }
    }
  }
  const Duration pause = sent_.empty() ? 0ms : 100ms;
  unsent_.merge(sent_);
  sent_.clear();
  next_send_.start(pause, [this] { send(); });
}

}  // namespace skidway::replication
