#include "broker/transaction_gate.h"

#include "broker/transaction_link.h"

namespace skidway::broker {
namespace {

using replication::Partition;

// While it stays the same, no marker of the producer has been written.
using Stamp = std::pair<LeaderEpoch, Offset>;

std::optional<Stamp> stamp_of(Partition& partition, ProducerId producer) {
  if (partition.check_leader(LeaderEpoch()) != ErrorCode::none || partition.log().producers() == nullptr)
    return std::nullopt;
  return Stamp{partition.leader_epoch(), partition.log().producers()->summary_of(producer).last_written};
}

// What a coordinator's answer means to a producer.
ErrorCode for_producer(ErrorCode answer) {
  switch (answer) {
    case ErrorCode::none:
    case ErrorCode::concurrent_transactions:
    case ErrorCode::transaction_abortable:
    case ErrorCode::invalid_txn_state:
    case ErrorCode::invalid_producer_id_mapping:
    case ErrorCode::invalid_producer_epoch:
    case ErrorCode::invalid_request:
    case ErrorCode::unknown_server_error:
      return answer;
    case ErrorCode::producer_fenced:
      return ErrorCode::invalid_producer_epoch;
    default:
      return ErrorCode::not_enough_replicas;
  }
}

}  // namespace

std::optional<ErrorCode> TransactionGate::verdict_at_hand(Partition& partition, const Claim& claim) const {
  if (const ErrorCode error = partition.check_leader(LeaderEpoch()); error != ErrorCode::none) return error;
  const log::ProducerState* producers = partition.log().producers();
  if (producers == nullptr) return ErrorCode::not_leader_or_follower;
  const log::ProducerSummary known = producers->summary_of(claim.producer.id);
  if (claim.producer.epoch < known.epoch) return ErrorCode::invalid_producer_epoch;
  const bool open = known.transaction_start.known() && known.epoch == claim.producer.epoch;
  const bool checks =
      claim.adds_partition || replicas_.current_settings().transaction_partition_verification_enable;
  return open || !checks ? std::optional(ErrorCode::none) : std::nullopt;
}

void TransactionGate::admit(Partition& partition, Claim claim, runtime::Callback<ErrorCode> proceed) {
  const Key key(&partition, claim.producer.id);
  if (const auto line = lines_.find(key); line != lines_.end())
    return line->second.waiters.push_back({std::move(claim), std::move(proceed)});
  if (const auto verdict = verdict_at_hand(partition, claim)) return proceed(*verdict);
  Line& line = lines_[key];
  line.partition = partition.shared_from_this();
  line.waiters.push_back({std::move(claim), std::move(proceed)});
  ask(key);
}

void TransactionGate::advance(Key key) {
  Line& line = lines_.at(key);
  while (!line.waiters.empty()) {
    const auto verdict = verdict_at_hand(*line.partition, line.waiters.front().claim);
    if (!verdict) return ask(key);
    line.waiters.pop_front().proceed(*verdict);
  }
  lines_.erase(key);
}

void TransactionGate::ask(Key key) {
  Line& line = lines_.at(key);
  Partition& partition = *line.partition;
  const Claim& claim = line.waiters.front().claim;
  coordinator::Enlistment enlistment{
      .transactional_id = *claim.transactional_id,
      .producer = claim.producer,
      .partitions = {partition.name()},
      .verify_only = !claim.adds_partition,
      .least_coordinator_epoch = partition.log().producers()->summary_of(key.second).coordinator_epoch};
  auto resume = [this, key, &line, stamp = stamp_of(partition, key.second)](ErrorCode answer) {
    const ErrorCode verdict = for_producer(answer);
    if (verdict != ErrorCode::none) {
      // Those behind it would share its fate, one request after another.
      const coordinator::Producer refused = line.waiters.front().claim.producer;
      while (!line.waiters.empty() && line.waiters.front().claim.producer == refused)
        line.waiters.pop_front().proceed(verdict);
    } else if (stamp == stamp_of(*line.partition, key.second)) {
      line.waiters.pop_front().proceed(verdict);
    }
    advance(key);
  };
  link_.enlist(std::move(enlistment), lifetime_.guard(resume));
}

}  // namespace skidway::broker
