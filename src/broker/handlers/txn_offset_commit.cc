#include "broker/group_home.h"
#include "broker/handlers.h"
#include "broker/transaction_gate.h"
#include "coordinator/group/offsets.h"
#include "protocol/messages/txn_offset_commit_request.h"

namespace skidway::broker {
namespace {

using protocol::OffsetCommitRequest;
using protocol::OffsetCommitResponse;
using protocol::TxnOffsetCommitRequest;

constexpr int16_t first_version_with_abortable = 4;
constexpr int16_t first_version_that_adds = 5;
constexpr int16_t first_version_with_topic_ids = 6;
// The versions of OffsetCommit that say the same, by name and by id.
constexpr int16_t commit_by_name = 9;
constexpr int16_t commit_by_id = 10;

OffsetCommitRequest as_commit(TxnOffsetCommitRequest& request) {
  OffsetCommitRequest commit{std::move(request.group_id), request.generation_id_or_member_epoch,
                             std::move(request.member_id), std::move(request.group_instance_id)};
  for (auto& topic : request.topics) {
    commit.topics.push_back({std::move(topic.name), topic.topic_id});
    for (auto& [index, offset, epoch, metadata] : topic.partitions)
      commit.topics.back().partitions.push_back({index, offset, epoch, -1, std::move(metadata)});
  }
  return commit;
}

ErrorCode for_version(ErrorCode error, int16_t version) {
  switch (error) {
    case ErrorCode::transaction_abortable:
      return version >= first_version_with_abortable ? error : ErrorCode::invalid_txn_state;
    case ErrorCode::concurrent_transactions:
      return version >= first_version_that_adds ? error : ErrorCode::coordinator_load_in_progress;
    case ErrorCode::stale_member_epoch:
    case ErrorCode::group_id_not_found:
      return version >= first_version_with_topic_ids ? error : ErrorCode::illegal_generation;
    case ErrorCode::not_enough_replicas:
      return ErrorCode::coordinator_not_available;
    case ErrorCode::not_leader_or_follower:
    case ErrorCode::kafka_storage_error:
      return ErrorCode::not_coordinator;
    default:
      return error;
  }
}

protocol::TxnOffsetCommitResponse response_to(OffsetCommitResponse committed, int16_t version) {
  protocol::TxnOffsetCommitResponse response;
  for (auto& topic : committed.topics) {
    response.topics.push_back({std::move(topic.name), topic.topic_id});
    for (const auto& [index, error] : topic.partitions)
      response.topics.back().partitions.push_back({index, for_version(error, version)});
  }
  return response;
}

void commit_here(Broker& home, OffsetCommitRequest commit, int16_t version, TransactionGate::Claim claim,
                 runtime::Callback<OffsetCommitResponse> done) {
  replication::Partition* partition =
      home.replicas().find(metadata::offsets_topic, home.groups().partition_of(commit.group_id));
  if (partition == nullptr) return done(coordinator::refuse_commit(commit, ErrorCode::not_coordinator));
  auto proceed = [&home, commit = std::move(commit), version, producer = claim.producer,
                  done = std::move(done)](ErrorCode error) mutable {
    if (error != ErrorCode::none) return done(coordinator::refuse_commit(commit, error));
    home.groups().commit(std::move(commit), version, std::move(done), producer);
  };
  home.transaction_gate().admit(*partition, std::move(claim), std::move(proceed));
}

}  // namespace

void handle(Broker& broker, Exchange<TxnOffsetCommitRequest> exchange) {
  TxnOffsetCommitRequest& request = exchange.request;
  const int16_t version = exchange.version();
  OffsetCommitRequest commit = as_commit(request);
  if (!request.producer_id.known() || request.producer_epoch < 0)
    return exchange.reply(
        response_to(coordinator::refuse_commit(commit, ErrorCode::invalid_producer_id_mapping), version));
  TransactionGate::Claim claim{std::make_shared<const std::string>(std::move(request.transactional_id)),
                               {request.producer_id, request.producer_epoch},
                               version >= first_version_that_adds};
  Broker& home = home_of_group(broker, commit.group_id);
  broker.ask<OffsetCommitResponse>(
      home,
      [commit = std::move(commit), claim = std::move(claim), version](Broker& there, auto answer) mutable {
        commit_here(there, std::move(commit),
                    version >= first_version_with_topic_ids ? commit_by_id : commit_by_name, std::move(claim),
                    std::move(answer));
      },
      [version, reply = exchange.take_reply()](OffsetCommitResponse committed) mutable {
        reply(response_to(std::move(committed), version));
      });
}

}  // namespace skidway::broker
