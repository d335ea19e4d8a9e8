// Who may do what with transactions and producer ids.

#include "broker/access/amending.h"
#include "protocol/messages/add_offsets_to_txn_request.h"
#include "protocol/messages/add_partitions_to_txn_request.h"
#include "protocol/messages/describe_transactions_request.h"
#include "protocol/messages/end_txn_request.h"
#include "protocol/messages/init_producer_id_request.h"
#include "protocol/messages/list_transactions_request.h"
#include "protocol/messages/write_txn_markers_request.h"

namespace skidway::broker {

using namespace protocol;

template <>
bool permit(const Access& access, Exchange<InitProducerIdRequest>& exchange) {
  const auto& id = exchange.request.transactional_id;
  const Resource resource = id ? Resource::transactional_id : Resource::cluster;
  if (id ? access.demand(Operation::write, resource, *id)
         : access.allows_writing_some_topic() || access.demand(Operation::idempotent_write, resource))
    return true;
  exchange.reply({.error_code = denial_for(resource), .producer_epoch = -1});
  return false;
}

template <>
bool permit(const Access& access, Exchange<AddPartitionsToTxnRequest>& exchange) {
  constexpr int16_t first_version_for_brokers = 4;
  const AddPartitionsToTxnRequest& request = exchange.request;
  if (!access.is_checked()) return true;
  if (exchange.version() >= first_version_for_brokers)
    return require(access, exchange, Operation::cluster_action, Resource::cluster);
  const bool owns_it =
      access.demand(Operation::write, Resource::transactional_id, request.v3_and_below_transactional_id);
  bool allowed = owns_it;
  AddPartitionsToTxnResponse refusal;
  for (const auto& [name, indexes] : request.v3_and_below_topics) {
    const bool writes = owns_it && access.demand(Operation::write, Resource::topic, name);
    allowed = allowed && writes;
    const ErrorCode error = writes ? ErrorCode::operation_not_attempted
                                   : denial_for(owns_it ? Resource::topic : Resource::transactional_id);
    refusal.results_by_topic_v3_and_below.push_back({name});
    for (const int32_t index : indexes)
      refusal.results_by_topic_v3_and_below.back().results_by_partition.push_back({index, error});
  }
  if (!allowed) exchange.reply(refusal);
  return allowed;
}

template <>
bool permit(const Access& access, Exchange<AddOffsetsToTxnRequest>& exchange) {
  return require(access, exchange, Operation::write, Resource::transactional_id,
                 exchange.request.transactional_id) &&
         require(access, exchange, Operation::read, Resource::group, exchange.request.group_id);
}

template <>
bool permit(const Access& access, Exchange<EndTxnRequest>& exchange) {
  return require(access, exchange, Operation::write, Resource::transactional_id,
                 exchange.request.transactional_id);
}

template <>
bool permit(const Access& access, Exchange<WriteTxnMarkersRequest>& exchange) {
  using Answer = WriteTxnMarkersResponse::WritableTxnMarkerTopicResult;
  if (access.allows(Operation::alter, Resource::cluster) ||
      access.demand(Operation::cluster_action, Resource::cluster))
    return true;
  WriteTxnMarkersResponse refusal;
  for (const auto& marker : exchange.request.markers) {
    refusal.markers.push_back({marker.producer_id});
    for (const auto& topic : marker.topics)
      refusal.markers.back().topics.push_back(fail_partitions(Answer{topic.name}, topic.partition_indexes,
                                                              ErrorCode::cluster_authorization_failed));
  }
  exchange.reply(refusal);
  return false;
}

template <>
bool permit(const Access& access, Exchange<DescribeTransactionsRequest>& exchange) {
  using Answer = DescribeTransactionsResponse::TransactionState;
  if (!access.is_checked()) return true;
  sift(exchange, exchange.request.transactional_ids, &DescribeTransactionsResponse::transaction_states,
       [&](const std::string& id) -> std::optional<Answer> {
         if (access.demand(Operation::describe, Resource::transactional_id, id)) return std::nullopt;
         return Answer{ErrorCode::transactional_id_authorization_failed, id};
       });
  amend(exchange, [access](DescribeTransactionsResponse& response) {
    for (Answer& state : response.transaction_states)
      std::erase_if(state.topics, [&](const auto& topic) {
        return !access.allows(Operation::describe, Resource::topic, topic.topic);
      });
  });
  return true;
}

template <>
bool permit(const Access& access, Exchange<ListTransactionsRequest>& exchange) {
  if (!access.is_checked()) return true;
  amend(exchange, [access](ListTransactionsResponse& response) {
    std::erase_if(response.transaction_states, [&](const auto& state) {
      return !access.allows(Operation::describe, Resource::transactional_id, state.transactional_id);
    });
  });
  return true;
}

}  // namespace skidway::broker
