#include "broker/cluster_view.h"
#include "broker/handlers.h"
#include "broker/transaction_gate.h"
#include "protocol/messages/produce_request.h"
#include "protocol/record_batch.h"

namespace skidway::broker {
namespace {

using protocol::ProduceRequest;
using replication::Acks;
using PartitionResponse = protocol::ProduceResponse::PartitionProduceResponse;

constexpr int16_t first_version_with_batches = 3;
constexpr int16_t first_version_with_zstd = 7;
constexpr int16_t first_version_with_abortable = 11;
constexpr int16_t first_version_that_adds_partitions = 12;
constexpr int16_t first_version_with_topic_ids = 13;

// One partition's share of a request, on its way to that partition's loop.
struct Append {
  TopicPartition name;
  Uuid topic_id;
  Bytes records;
  Acks acks;
  Duration timeout;
  int16_t version;
  std::shared_ptr<const std::string> transactional_id;
};

PartitionResponse refusal(ErrorCode code, std::optional<std::string> message = {}) {
  return {.error_code = code, .base_offset = Offset(), .error_message = std::move(message)};
}

protocol::BatchRules rules_for(const config::TopicSettings& topic, int64_t now_ms, int16_t version) {
  const auto codec = static_cast<protocol::Compression>(topic.compression_type);
  return {
      .now_ms = now_ms,
      .max_batch_bytes = static_cast<size_t>(topic.max_message_bytes),
      .max_decompressed_record_bytes = static_cast<size_t>(topic.max_decompressed_message_bytes),
      .require_keys = topic.cleanup_compact,
      .log_append_time = topic.message_timestamp_type == config::TimestampType::log_append_time,
      .timestamp_before_max_ms = topic.message_timestamp_before_max_ms,
      .timestamp_after_max_ms = topic.message_timestamp_after_max_ms,
      .compression =
          topic.compression_type == config::CompressionType::producer ? std::nullopt : std::optional(codec),
      .compression_level = topic.compression_level(codec),
      .zstd_allowed = version >= first_version_with_zstd,
  };
}

void store(replication::Partition& partition, Append append, int64_t append_time_ms, log::Origin origin,
           runtime::Callback<PartitionResponse> done) {
  auto answer = [append_time_ms, done = std::move(done)](const replication::AppendOutcome& outcome) mutable {
    done({.error_code = outcome.error,
          .base_offset = outcome.first_offset,
          .log_append_time_ms = append_time_ms,
          .log_start_offset = outcome.log_start_offset});
  };
  partition.append(std::move(append.records), append.acks, append.timeout, std::move(answer), origin);
}

PartitionResponse refusal_at_gate(replication::Partition& partition, ErrorCode error, const Append& append) {
  const int16_t version = append.version;
  switch (error) {
    case ErrorCode::transaction_abortable:
      return refusal(version >= first_version_with_abortable ? error : ErrorCode::invalid_txn_state,
                     "The partition is not in the producer's open transaction.");
    case ErrorCode::concurrent_transactions:
    case ErrorCode::not_enough_replicas:
      partition.refuse_for_now(protocol::BatchView(append.records.span()).producer_id());
      return refusal(version >= first_version_that_adds_partitions ? error : ErrorCode::not_enough_replicas,
                     "The transaction's coordinator cannot confirm the partition now.");
    case ErrorCode::not_leader_or_follower:
    case ErrorCode::kafka_storage_error:
      return refusal(partition.refuse_for_now(error));
    default:
      return refusal(error);
  }
}

void append_here(Broker& home, Append append, runtime::Callback<PartitionResponse> done) {
  const auto& [topic, index] = append.name;
  replication::Partition* partition = home.replicas().find(topic, index);
  if (partition == nullptr) return done(refusal(home.replicas().absence(topic, index)));
  if (!append.topic_id.is_zero() && append.topic_id != partition->topic_id()) {
    return done(refusal(ErrorCode::unknown_topic_id));
  }
  if (!partition->is_leader())
    return done(refusal(partition->refuse_for_now(ErrorCode::not_leader_or_follower)));

  const protocol::BatchRules rules =
      rules_for(partition->settings(), home.loop().wall_time_ms(), append.version);
  Result<Bytes, protocol::Rejection> batch = home.validator().validate(std::move(append.records), rules);
  if (!batch) {
    PartitionResponse response = refusal(batch.error().code, std::move(batch.error().message));
    for (auto& [record, message] : batch.error().records)
      response.record_errors.push_back({record, std::move(message)});
    return done(std::move(response));
  }
  append.records = std::move(*batch);
  const int64_t append_time_ms = rules.log_append_time ? rules.now_ms : -1;
  const protocol::BatchView view(append.records.span());
  if (!view.is_transactional())
    return store(*partition, std::move(append), append_time_ms, {}, std::move(done));
  if (!append.transactional_id) {
    return done(refusal(ErrorCode::transactional_id_authorization_failed,
                        "The batch is transactional, but the request has no transactional id."));
  }

  const bool newer_protocol = append.version >= first_version_that_adds_partitions;
  TransactionGate::Claim claim{
      std::move(append.transactional_id), {view.producer_id(), view.producer_epoch()}, newer_protocol};
  auto proceed = [partition, append = std::move(append), append_time_ms, newer_protocol,
                  done = std::move(done)](ErrorCode error) mutable {
    if (error != ErrorCode::none) return done(refusal_at_gate(*partition, error, append));
    store(*partition, std::move(append), append_time_ms, {.epoch_per_transaction = newer_protocol},
          std::move(done));
  };
  home.transaction_gate().admit(*partition, std::move(claim), std::move(proceed));
}

// What can be refused without looking at the partition.
ErrorCode check_topic(const Access& access, const Exchange<ProduceRequest>& exchange, const std::string& name,
                      const metadata::Topic* topic) {
  const int16_t acks = exchange.request.acks;
  if (exchange.version() < first_version_with_batches) return ErrorCode::unsupported_version;
  if (topic == nullptr && exchange.version() >= first_version_with_topic_ids)
    return ErrorCode::unknown_topic_id;
  if (!access.demand(Operation::write, Resource::topic, name)) return ErrorCode::topic_authorization_failed;
  if (acks < -1 || acks > 1) return ErrorCode::invalid_required_acks;
  if (topic != nullptr) return topic->is_internal() ? ErrorCode::invalid_topic_exception : ErrorCode::none;
  return ErrorCode::unknown_topic_or_partition;
}

void arrived(const Broker& broker, Gathering<ProduceRequest>& gathering) {
  if (!gathering.complete_with_this()) return;
  Exchange<ProduceRequest>& exchange = gathering.exchange;
  protocol::ProduceResponse& response = gathering.response;
  const bool silent = exchange.request.acks == 0;
  for (auto& topic : response.responses) {
    for (PartitionResponse& partition : topic.partition_responses) {
      if (partition.error_code == ErrorCode::none) continue;
      // Closing is the only way to tell this producer to look at the metadata again.
      if (silent) return exchange.raw.reply(rpc::Reply::close("a request with acks=0 failed"));
      ClusterView(broker, exchange.peer())
          .add_leader_hint(partition.error_code, topic.name, partition.index, partition.current_leader,
                           response.node_endpoints);
    }
  }
  silent ? exchange.raw.reply(rpc::Reply::nothing()) : exchange.reply(response);
}

}  // namespace

void handle(Broker& broker, Exchange<ProduceRequest> exchange) {
  const auto gathering = std::make_shared<Gathering<ProduceRequest>>(std::move(exchange));
  ProduceRequest& request = gathering->exchange.request;
  const int16_t version = gathering->exchange.version();
  const Acks acks = request.acks == 0 ? Acks::none : request.acks == 1 ? Acks::leader : Acks::all;
  const auto transactional_id =
      request.transactional_id ? std::make_shared<const std::string>(std::move(*request.transactional_id))
                               : nullptr;
  const Access access = broker.access(gathering->exchange.raw);
  const bool owns_id =
      !transactional_id || access.demand(Operation::write, Resource::transactional_id, *transactional_id);
  // Sized beforehand, since the answers are written through pointers.
  gathering->response.responses.reserve(request.topic_data.size());
  for (auto& topic : request.topic_data) {
    const bool by_id = version >= first_version_with_topic_ids;
    const metadata::Topic* known =
        by_id ? broker.image().topic(topic.topic_id) : broker.image().topic(topic.name);
    if (by_id && known != nullptr) topic.name = known->name;
    const ErrorCode error = owns_id ? check_topic(access, gathering->exchange, topic.name, known)
                                    : ErrorCode::transactional_id_authorization_failed;
    gathering->response.responses.push_back({topic.name, topic.topic_id});
    std::vector<PartitionResponse>& answers = gathering->response.responses.back().partition_responses;
    answers.reserve(topic.partition_data.size());
    for (auto& data : topic.partition_data) {
      PartitionResponse* answer = &answers.emplace_back(refusal(error));
      answer->index = data.index;
      if (error != ErrorCode::none) continue;
      Append append{{topic.name, data.index},   topic.topic_id, *data.records.gather(), acks,
                    Millis(request.timeout_ms), version,        transactional_id};
      gathering->expect();
      broker.ask<PartitionResponse>(
          broker.home_of(topic.name, data.index),
          [append = std::move(append)](Broker& home, runtime::Callback<PartitionResponse> done) mutable {
            append_here(home, std::move(append), std::move(done));
          },
          [&broker, gathering, answer](PartitionResponse given) {
            given.index = answer->index;
            *answer = std::move(given);
            arrived(broker, *gathering);
          });
    }
  }
  arrived(broker, *gathering);
}

}  // namespace skidway::broker
