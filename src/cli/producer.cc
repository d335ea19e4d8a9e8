#include "cli/producer.h"

#include <algorithm>

#include "protocol/messages/init_producer_id_request.h"
#include "protocol/messages/init_producer_id_response.h"
#include "protocol/record_batch.h"

namespace skidway::cli {
namespace {

using protocol::ErrorCode;
using runtime::Task;

constexpr size_t largest_batch_bytes = 256 << 10;
constexpr int16_t all_replicas = -1;

// Austin Appleby's MurmurHash2, with Kafka's seed.
uint32_t murmur2(ByteSpan bytes) {
  constexpr uint32_t seed = 0x9747b28c, multiplier = 0x5bd1e995;
  uint32_t hash = seed ^ static_cast<uint32_t>(bytes.size());
  for (; bytes.size() >= 4; bytes = bytes.subspan(4)) {
    uint32_t word = 0;
    std::memcpy(&word, bytes.data(), 4);
    word *= multiplier;
    hash = (hash * multiplier) ^ ((word ^ (word >> 24)) * multiplier);
  }
  if (!bytes.empty()) {
    uint32_t rest = 0;
    std::memcpy(&rest, bytes.data(), bytes.size());
    hash = (hash ^ rest) * multiplier;
  }
  hash = (hash ^ (hash >> 13)) * multiplier;
  return hash ^ (hash >> 15);
}

}  // namespace

int32_t partition_for_key(ByteSpan key, size_t partitions) {
  return static_cast<int32_t>((murmur2(key) & INT32_MAX) % partitions);
}

Producer::Producer(Brokers& brokers, Topic topic, protocol::Compression compression, Duration timeout)
    : brokers_(brokers),
      topic_(std::move(topic)),
      compression_(compression),
      timeout_(timeout),
      partitions_(topic_.partitions.size()),
      batch_limit_bytes_(largest_batch_bytes),
      first_keyless_partition_(brokers.loop().random().below(partitions_.size())) {}

void Producer::queue(std::optional<int32_t> partition, std::optional<Bytes> key, Bytes value) {
  if (!partition && key) partition = partition_for_key(key->span(), partitions_.size());
  if (!partition) {
    partition = (first_keyless_partition_ + keyless_bytes_ / largest_batch_bytes) % partitions_.size();
    keyless_bytes_ += value.size();
  }
  partitions_[*partition].queued.push_back({std::move(key), std::move(value)});
  ++queued_;
}

Task<Result<>> Producer::flush() {
  runtime::Loop& loop = brokers_.loop();
  Instant deadline = loop.now() + timeout_;
  while (acknowledged_ < queued_) {
    obstacle_.clear();
    const int64_t before = acknowledged_;
    Task<Result<>> attempt = producer_id_.known()
                                 ? send_round(std::clamp(deadline - loop.now(), retry_delay, request_timeout))
                                 : get_producer_id();
    const Result<> outcome = co_await attempt;
    if (!outcome) co_return outcome;
    if (acknowledged_ > before) deadline = loop.now() + timeout_;
    if (obstacle_.empty()) continue;
    if (loop.now() >= deadline) {
      co_return fail(
          Failure::timed_out,
          "gave up after {} ms: {}. `skidway topic describe` shows the leaders and in-sync replicas",
          to_millis(timeout_), obstacle_);
    }
    co_await runtime::sleep(loop, retry_delay);
    Result<Topic> fresh = co_await brokers_.topic(*topic_.name);
    if (!fresh || fresh->partitions.size() < partitions_.size()) continue;
    if (fresh->topic_id != topic_.topic_id) {
      co_return fail(Failure::not_found, "topic '{}' was deleted and created anew", *topic_.name);
    }
    topic_ = std::move(*fresh);
  }
  co_return Result<>{};
}

Task<Result<>> Producer::get_producer_id() {
  protocol::InitProducerIdRequest request;
  request.transactional_id.reset();
  const auto response = co_await brokers_.any().call(request, std::min(timeout_, request_timeout));
  if (!response) {
    obstacle_ = response.error().message;
  } else if (response->error_code == ErrorCode::none && response->producer_id.known()) {
    producer_id_ = response->producer_id;
    producer_epoch_ = response->producer_epoch;
  } else {
    obstacle_ = fmt::format("the cluster gives no producer id: {}", response->error_code);
    if (!is_transient(response->error_code)) co_return fail(Failure::other, "{}", obstacle_);
  }
  co_return Result<>{};
}

Task<Result<>> Producer::send_round(Duration timeout) {
  std::vector<runtime::Future<Result<protocol::ProduceResponse>>> responses;
  for (auto& [leader, request] : requests_by_leader(timeout)) {
    brokers_.broker(leader)->send(std::move(request), timeout + 1s, responses.emplace_back().callback());
  }
  // Every answer is taken, also after a refusal, so that the count of what was acknowledged is true.
  Result<> outcome;
  for (const auto& future : responses) {
    const Result<protocol::ProduceResponse> response = co_await future;
    if (!response || response->responses.empty()) {
      obstacle_ = response ? "the broker's reply is empty" : response.error().message;
      continue;
    }
    for (const auto& answer : response->responses.front().partition_responses) {
      if (Result<> taken = take_answer(answer); !taken) outcome = std::move(taken);
    }
  }
  co_return outcome;
}

std::map<NodeId, protocol::ProduceRequest> Producer::requests_by_leader(Duration timeout) {
  std::map<NodeId, protocol::ProduceRequest> requests;
  for (int32_t index = 0; index < std::ssize(partitions_); ++index) {
    Partition& partition = partitions_[index];
    if (partition.queued.empty()) continue;
    const NodeId leader = topic_.partitions[index].leader_id;
    if (brokers_.broker(leader) == nullptr) {
      obstacle_ = fmt::format("partition {} has no leader", index);
      continue;
    }
    if (partition.batched == 0) build_batch(partition);
    protocol::ProduceRequest& request = requests[leader];
    if (request.topic_data.empty()) {
      request.acks = all_replicas;
      request.timeout_ms = static_cast<int32_t>(to_millis(timeout));
      request.topic_data.push_back({*topic_.name, topic_.topic_id, {}});
    }
    request.topic_data.front().partition_data.push_back({index, partition.batch});
  }
  return requests;
}

void Producer::build_batch(Partition& partition) {
  protocol::BatchBuilder builder(
      {.producer_id = producer_id_, .producer_epoch = producer_epoch_, .base_sequence = partition.sequence});
  for (const Record& record : partition.queued) {
    if (!builder.empty() && builder.size() + record.size() > batch_limit_bytes_) break;
    builder.add(brokers_.loop().wall_time_ms(), record.key ? std::optional(record.key->span()) : std::nullopt,
                record.value.span());
  }
  partition.batched = builder.record_count();
  partition.batch = builder.finish(compression_, compressor_);
}

Result<> Producer::take_answer(const protocol::ProduceResponse::PartitionProduceResponse& answer) {
  if (answer.index < 0 || answer.index >= std::ssize(partitions_)) {
    return fail(Failure::corrupt, "the broker answered for partition {}, which does not exist", answer.index);
  }
  Partition& partition = partitions_[answer.index];
  const ErrorCode code = answer.error_code;
  if (code == ErrorCode::none || code == ErrorCode::duplicate_sequence_number) {
    const int32_t count = std::exchange(partition.batched, 0);
    partition.queued.erase(partition.queued.begin(), partition.queued.begin() + count);
    partition.sequence = static_cast<int32_t>((int64_t{partition.sequence} + count) & INT32_MAX);
    acknowledged_ += count;
    return {};
  }
  if (code == ErrorCode::message_too_large && partition.batched > 1) {
    batch_limit_bytes_ = std::min(batch_limit_bytes_, partition.batch.size()) / 2;
    partition.batched = 0;
    return {};
  }
  if (code == ErrorCode::message_too_large) {
    return fail(Failure::invalid, "a record of {} bytes is over the max.message.bytes of topic '{}'",
                partition.queued.front().size(), *topic_.name);
  }
  const auto& detail = answer.record_errors.empty() ? answer.error_message
                                                    : answer.record_errors.front().batch_index_error_message;
  obstacle_ = fmt::format("partition {} answers {}", answer.index, explain(code, detail));
  if (is_transient(code)) return {};
  return fail(Failure::other, "{}", obstacle_);
}

}  // namespace skidway::cli
