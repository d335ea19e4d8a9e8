#include "sim/workload.h"

#include <algorithm>

#include "protocol/messages/create_topics_request.h"
#include "protocol/messages/delete_topics_request.h"
#include "protocol/messages/fetch_request.h"
#include "protocol/messages/init_producer_id_request.h"
#include "protocol/messages/metadata_request.h"
#include "protocol/messages/offset_commit_request.h"
#include "protocol/messages/offset_fetch_request.h"
#include "protocol/messages/produce_request.h"
#include "protocol/record_batch.h"

namespace skidway::sim {
namespace {

using protocol::ErrorCode;
using runtime::Task;

constexpr NodeId any_replica{-2};
constexpr size_t label_size = 16;

// Mostly small, and now and then large enough to go past the journal.
std::string payment(int32_t sequence) {
  const size_t padding = sequence % 197 == 196 ? 150'000 : sequence % 7 * 40;
  return fmt::format("payment {:08}{}", sequence, std::string(padding, 'x'));
}

constexpr auto produce_error = [](const protocol::ProduceResponse& response) {
  return response.responses.at(0).partition_responses.at(0).error_code;
};

}  // namespace

Workload::Workload(World& world, std::vector<Endpoint> brokers, int partitions)
    : world_(world),
      loop_(world.add_machine("clients").add_loop()),
      brokers_(std::move(brokers)),
      histories_(partitions) {
  clients_.spawn(begin());
}

Task<> Workload::begin() {
  const auto partitions = static_cast<int32_t>(histories_.size());
  co_await create_topic(payments_topic, partitions);
  Route route(loop_, brokers_);
  const Route::TopicMetadata metadata = co_await route.describe();
  topic_id_ = metadata.topic_id;
  for (int32_t partition = 0; partition < partitions; ++partition) {
    clients_.spawn(produce(partition));
    clients_.spawn(produce_carelessly(partition));
    clients_.spawn(follow_tail(partition));
  }
  clients_.spawn(commit_offsets());
  clients_.spawn(administer());
}

Task<> Workload::create_topic(std::string name, int32_t partitions) {
  protocol::CreateTopicsRequest request;
  request.topics = {{name, partitions, static_cast<int16_t>(std::min<size_t>(3, brokers_.size()))}};
  Route route(loop_, brokers_);
  co_await route.create(request);
  topics_[name] = true;
}

Task<> Workload::administer() {
  Route route(loop_, brokers_, 0);
  for (int number = 0;; ++number) {
    const std::string name = fmt::format("report{}", number);
    co_await create_topic(name, 1);
    co_await get_producer_id(&route);
    co_await pause(3s);
    if (number % 3 == 0) continue;
    // A creation that timed out may still be on its way, so a deleted name may come back, but not its id.
    topics_.erase(name);
    const protocol::DeleteTopicsRequest request{.topics = {{name}}, .timeout_ms = 1000};
    const auto response = co_await route.ask_around(request);
    if (response && response->responses.at(0).error_code == ErrorCode::none) {
      topics_[response->responses[0].topic_id.to_string()] = false;
    }
  }
}

Task<ProducerId> Workload::get_producer_id(Route* route) {
  const protocol::InitProducerIdRequest request{.transactional_id = std::nullopt};
  const auto error_of = [](const auto& response) { return response.error_code; };
  const protocol::InitProducerIdResponse response = co_await route->insist(request, error_of);
  if (!producer_ids_.insert(response.producer_id).second) {
    violations_.push_back(fmt::format("producer id {} was given twice", response.producer_id));
  }
  co_return response.producer_id;
}

Task<> Workload::produce(int32_t partition) {
  Route route(loop_, brokers_, partition);
  const ProducerId id = co_await get_producer_id(&route);
  for (int32_t sequence = 0;;) {
    const auto count = static_cast<int32_t>(1 + loop_.random().below(3));
    protocol::BatchBuilder batch({.producer_id = id, .producer_epoch = 0, .base_sequence = sequence});
    for (int32_t i = 0; i < count; ++i)
      batch.add(loop_.wall_time_ms(), std::nullopt, as_bytes(payment(sequence + i)));
    protocol::ProduceRequest request{.acks = -1, .timeout_ms = 1500};
    request.topic_data = {{payments_topic, topic_id_, {{partition, batch.finish()}}}};
    const protocol::ProduceResponse response = co_await route.insist(std::move(request), produce_error);
    const Offset first = response.responses[0].partition_responses[0].base_offset;
    for (int32_t i = 0; i < count; ++i) witness(partition, first + i, payment(sequence + i));
    sequence += count;
    ++histories_[partition].acknowledged_batches;
    co_await pause(60ms);
  }
}

Task<> Workload::produce_carelessly(int32_t partition) {
  Route route(loop_, brokers_, partition);
  for (int number = 0;; ++number) {
    co_await pause(200ms);
    protocol::BatchBuilder batch;
    batch.add(loop_.wall_time_ms(), std::nullopt, as_bytes(fmt::format("note {}", number)));
    protocol::ProduceRequest request{.acks = 1, .timeout_ms = 1500};
    request.topic_data = {{payments_topic, topic_id_, {{partition, batch.finish()}}}};
    co_await route.insist(std::move(request), produce_error);
  }
}

void Workload::witness(int32_t partition, Offset offset, std::string_view value) {
  const std::string_view label = value.substr(0, label_size);
  const std::string& known = histories_[partition].labels.try_emplace(offset, label).first->second;
  if (known == label) return;
  violations_.push_back(
      fmt::format("offset {} of partition {} held '{}', and now '{}'", offset, partition, known, label));
}

Task<Workload::Cursor> Workload::read(Route* route, NodeId reader, int32_t partition, Cursor from,
                                      Offset limit) {
  protocol::FetchRequest request{.replica_state = {reader}, .max_wait_ms = 500, .min_bytes = 1};
  request.topics = {{payments_topic,
                     topic_id_,
                     {{.partition = partition, .fetch_offset = from.offset, .partition_max_bytes = 50'000}}}};
  const auto error_of = [](const auto& response) {
    return response.responses.at(0).partitions.at(0).error_code;
  };
  const protocol::FetchResponse response = co_await route->insist(std::move(request), error_of);
  const Bytes bytes = response.responses[0].partitions[0].records.gather().value();
  protocol::BatchSplitter batches(bytes.span());
  protocol::Decompressor decompressor;
  while (const std::optional<protocol::BatchView> batch = batches.next()) {
    if (batch->base_offset() >= limit) break;
    const std::vector<protocol::Record> records = protocol::read_records(*batch, decompressor).value();
    for (const protocol::Record& record : records) {
      const std::string_view value = as_text(*record.value);
      const bool in_turn = !value.starts_with("payment") || value == payment(from.sequence++);
      if (!in_turn || record.offset != from.offset || !batch->crc_matches()) {
        violations_.push_back(fmt::format("'{}' at offset {} of partition {} is damaged or out of turn",
                                          value.substr(0, label_size), record.offset, partition));
      }
      witness(partition, record.offset, value);
      from.offset = record.offset + 1;
    }
  }
  co_return from;
}

Task<> Workload::follow_tail(int32_t partition) {
  Route route(loop_, brokers_, partition);
  for (Cursor next;;) next = co_await read(&route, NodeId(), partition, next, Offset(INT64_MAX));
}

Task<> Workload::commit_offsets() {
  Route route(loop_, brokers_);
  const auto error_of = [](const auto& response) {
    return response.topics.at(0).partitions.at(0).error_code;
  };
  while (true) {
    protocol::OffsetCommitRequest request{.group_id = ledger_group};
    request.topics = {{payments_topic, topic_id_, {{.committed_offset = Offset(committed_ + 1)}}}};
    co_await route.insist(std::move(request), error_of);
    ++committed_;
    co_await pause(100ms);
    if (loop_.random().one_in(3)) co_await check_commit();
  }
}

Task<> Workload::check_commit() {
  Route route(loop_, brokers_);
  protocol::OffsetFetchRequest request;
  request.groups = {{.group_id = ledger_group, .topics = {{{payments_topic, topic_id_, {0}}}}}};
  const auto error_of = [this](const protocol::OffsetFetchResponse& response) {
    const auto& answer = response.groups.at(0);
    if (answer.error_code != ErrorCode::none) return answer.error_code;
    const bool current = answer.topics.at(0).partitions.at(0).committed_offset.value >= committed_;
    return current ? ErrorCode::none : ErrorCode::not_coordinator;
  };
  co_await route.insist(std::move(request), error_of);
}

// Every broker comes to show every acknowledged change, and a full ISR for every partition.
Task<> Workload::check_topics() {
  const auto error_of = [this](const protocol::MetadataResponse& response) {
    std::set<std::string> shown;
    awaited_.clear();
    for (const auto& topic : response.topics) {
      shown.insert({*topic.name, topic.topic_id.to_string()});
      for (const auto& partition : topic.partitions) {
        if (partition.isr_nodes.size() == partition.replica_nodes.size()) continue;
        awaited_ = fmt::format("the ISR of {}-{}, led by {}, to fill", *topic.name, partition.partition_index,
                               partition.leader_id);
      }
    }
    for (const auto& [name, exists] : topics_) {
      if (shown.contains(name) != exists) awaited_ = fmt::format("{} to {}", name, exists ? "show" : "go");
    }
    return awaited_.empty() ? ErrorCode::none : ErrorCode::leader_not_available;
  };
  const protocol::MetadataRequest request{.topics = std::nullopt};
  Route any(loop_, brokers_);
  const Route::TopicMetadata payments = co_await any.describe();
  for (const NodeId broker : payments.partitions.at(0).replica_nodes) {
    Route route(loop_, brokers_);
    route.fix_on(broker);
    co_await route.insist(request, error_of);
  }
}

Task<> Workload::check_replicas() {
  Route any(loop_, brokers_);
  const Route::TopicMetadata metadata = co_await any.describe();
  for (const auto& partition : metadata.partitions) {
    const int32_t index = partition.partition_index;
    const Offset end = histories_[index].labels.rbegin()->first + 1;
    for (const NodeId replica : partition.replica_nodes) {
      Route route(loop_, brokers_);
      route.fix_on(replica);
      for (Cursor next; next.offset < end;) {
        const Offset before = next.offset;
        next = co_await read(&route, any_replica, index, next, end);
        if (next.offset > before) continue;
        violations_.push_back(
            fmt::format("partition {} on broker {} ends at {}, short of {}", index, replica, before, end));
        break;
      }
    }
  }
}

Task<> Workload::check_everything() {
  awaited_ = "the last commit to show";
  co_await check_commit();
  co_await check_topics();
  awaited_ = "the replicas to be read";
  co_await check_replicas();
  finished_ = true;
}

testing::AssertionResult Workload::verdict(bool in_time, std::string_view what) const {
  if (!violations_.empty()) return testing::AssertionFailure() << violations_.front();
  if (!in_time) return testing::AssertionFailure() << "a minute was not enough for " << what;
  return testing::AssertionSuccess();
}

testing::AssertionResult Workload::makes_progress(int count) {
  std::vector<int32_t> wanted;
  for (const History& history : histories_) wanted.push_back(history.acknowledged_batches + count);
  const int64_t wanted_commit = committed_ + count;
  const auto reached = [&] {
    return committed_ >= wanted_commit &&
           std::ranges::equal(histories_, wanted, std::greater_equal(), &History::acknowledged_batches);
  };
  return verdict(world_.run_until(reached, 60s), "more to be acknowledged");
}

testing::AssertionResult Workload::finish() {
  clients_.cancel();
  clients_.spawn(check_everything());
  const bool in_time = world_.run_until([this] { return finished_; }, 60s);
  return verdict(in_time, awaited_);
}

}  // namespace skidway::sim
