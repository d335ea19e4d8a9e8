#include "sim/accounts.h"

#include <algorithm>

#include "protocol/messages/create_topics_request.h"
#include "protocol/messages/delete_records_request.h"
#include "protocol/messages/fetch_request.h"
#include "protocol/messages/init_producer_id_request.h"
#include "protocol/messages/list_offsets_request.h"
#include "protocol/messages/produce_request.h"
#include "protocol/record_batch.h"

namespace skidway::sim {
namespace {

using protocol::ErrorCode;
using runtime::Task;

constexpr NodeId any_replica{-2};
constexpr size_t open_key_count = 8;
constexpr size_t event_size = 100;
constexpr int segment_bytes = 1500;
constexpr int retention_bytes = 4000;
// With a batch's header, an event takes less than twice its size.
constexpr int64_t fewest_events_kept = retention_bytes / (2 * event_size);
constexpr int64_t most_events_kept = (retention_bytes + 2 * segment_bytes) / event_size;

constexpr auto error_of_first = [](const auto& response) {
  return response.topics.at(0).partitions.at(0).error_code;
};

}  // namespace

std::map<std::string, std::string> Accounts::node_settings() {
  return {{"log.cleaner.backoff.ms", "300"},
          {"log.retention.check.interval.ms", "500"},
          {"log.initial.task.delay.ms", "0"},
          {"log.scrub.interval.ms", "10000"}};
}

Accounts::Accounts(World& world, std::vector<Endpoint> brokers)
    : world_(world),
      loop_(world.add_machine("bookkeepers").add_loop()),
      brokers_(std::move(brokers)),
      accounts_{"accounts",
                {{"cleanup.policy", "compact"},
                 {"delete.retention.ms", "100"},
                 {"min.cleanable.dirty.ratio", "0.1"},
                 {"max.compaction.lag.ms", "5000"}}},
      events_{"events", {{"retention.bytes", std::to_string(retention_bytes)}}} {
  clients_.spawn(write(&accounts_));
  clients_.spawn(write(&events_));
}

std::vector<Accounts::Entry> Accounts::next_entries(const Topic& topic) {
  runtime::Random& random = loop_.random();
  if (&topic == &events_) return {{"", fmt::format("{:{}}", topic.written.size(), event_size)}};
  std::vector<Entry> entries(1 + random.below(3));
  for (auto& [key, value] : entries) {
    while (open_keys_.size() < open_key_count) open_keys_.push_back(next_key_++);
    const auto chosen = open_keys_.begin() + static_cast<ptrdiff_t>(random.below(open_key_count));
    key = fmt::format("account {}", *chosen);
    const uint64_t fate = random.below(12);
    if (fate > 1) value = fmt::format("balance {}", random.below(1'000'000));
    if (fate < 3) open_keys_.erase(chosen);
  }
  return entries;
}

Task<> Accounts::write(Topic* topic) {
  Route route(loop_, brokers_, 0, topic->name);
  protocol::CreateTopicsRequest creation;
  creation.topics = {{topic->name, 1, static_cast<int16_t>(std::min<size_t>(3, brokers_.size()))}};
  topic->settings["internal.segment.bytes"] = std::to_string(segment_bytes);
  for (const auto& [key, value] : topic->settings) creation.topics[0].configs.push_back({key, value});
  co_await route.create(creation);
  const Route::TopicMetadata metadata = co_await route.describe();
  topic->id = metadata.topic_id;
  const protocol::InitProducerIdRequest init{.transactional_id = std::nullopt};
  const auto init_error = [](const auto& response) { return response.error_code; };
  const protocol::InitProducerIdResponse producer = co_await route.insist(init, init_error);

  protocol::Compressor compressor;
  const auto produce_error = [](const auto& response) {
    return response.responses.at(0).partition_responses.at(0).error_code;
  };
  while (!ending_ || topic->written.empty()) {
    const std::vector<Entry> entries = next_entries(*topic);
    protocol::BatchBuilder batch({.producer_id = producer.producer_id,
                                  .producer_epoch = 0,
                                  .base_sequence = static_cast<int32_t>(topic->written.size())});
    for (const auto& [key, value] : entries)
      batch.add(loop_.wall_time_ms(), as_bytes(key), value ? std::optional(as_bytes(*value)) : std::nullopt);
    const bool compressed = topic == &accounts_ && loop_.random().one_in(4);
    protocol::ProduceRequest request{.acks = -1, .timeout_ms = 1500};
    request.topic_data = {
        {topic->name,
         topic->id,
         {{0, batch.finish(compressed ? protocol::Compression::snappy : protocol::Compression::none,
                           compressor)}}}};
    const protocol::ProduceResponse response = co_await route.insist(std::move(request), produce_error);
    // Nobody else writes here.
    if (response.responses[0].partition_responses[0].base_offset != Offset(std::ssize(topic->written)))
      violation_ =
          fmt::format("{} lost or repeated a record before offset {}", topic->name, topic->written.size());
    for (const Entry& entry : entries) topic->written.emplace(Offset(std::ssize(topic->written)), entry);
    if (topic == &events_ && loop_.random().one_in(100)) co_await delete_events(&route);
    co_await runtime::sleep(loop_, loop_.random().between(0ms, 100ms));
  }
  topic->ended = true;
}

Task<> Accounts::delete_events(Route* route) {
  const Offset below(
      std::max<int64_t>(0, std::ssize(events_.written) - static_cast<int64_t>(loop_.random().below(8))));
  protocol::DeleteRecordsRequest request{.timeout_ms = 1800};
  request.topics = {{events_.name, {{0, below}}}};
  co_await route->insist(std::move(request), error_of_first);
  deleted_below_ = std::max(deleted_below_, below);
}

// Starts again if the log's start overtakes it.
Task<Accounts::Copy> Accounts::read(const Topic* topic, NodeId replica) {
  Route route(loop_, brokers_);
  route.fix_on(replica);
  protocol::ListOffsetsRequest earliest{.replica_id = any_replica};
  earliest.topics = {{topic->name, {{.partition_index = 0, .timestamp = -2}}}};
  const auto fetch_error = [](const auto& response) {
    const ErrorCode error = response.responses.at(0).partitions.at(0).error_code;
    return error == ErrorCode::offset_out_of_range ? ErrorCode::none : error;
  };
  protocol::Decompressor decompressor;
  Copy copy;
  for (Offset next; next < Offset(std::ssize(topic->written));) {
    if (!next.known()) {
      const protocol::ListOffsetsResponse listed = co_await route.insist(earliest, error_of_first);
      copy = {next = listed.topics[0].partitions[0].offset};
      continue;
    }
    protocol::FetchRequest request{.replica_state = {any_replica}, .max_wait_ms = 100, .min_bytes = 1};
    request.topics = {{topic->name, topic->id, {{.fetch_offset = next, .partition_max_bytes = 50'000}}}};
    const protocol::FetchResponse response = co_await route.insist(std::move(request), fetch_error);
    const protocol::FetchResponse::PartitionData& data = response.responses[0].partitions[0];
    if (data.error_code != ErrorCode::none) next = Offset();
    const Bytes bytes = data.records.gather().value();
    protocol::BatchSplitter batches(bytes.span());
    while (const std::optional<protocol::BatchView> batch = batches.next()) {
      if (!batch->crc_matches()) violation_ = fmt::format("broker {} served a damaged batch", replica);
      const auto records =
          protocol::read_records(*batch, decompressor).value_or(std::vector<protocol::Record>());
      for (const protocol::Record& record : records) {
        if (record.offset < next) continue;
        copy.entries[record.offset] = {
            std::string(as_text(*record.key)),
            record.value ? std::optional<std::string>(as_text(*record.value)) : std::nullopt};
      }
      next = batch->end_offset();
    }
  }
  co_return copy;
}

std::string Accounts::judge_accounts(const Copy& copy) {
  const auto state_of = [](const Entries& entries) {
    std::map<std::string, std::optional<std::string>> state;
    for (const auto& [offset, entry] : entries) state[entry.first] = entry.second;
    return state;
  };
  auto held = state_of(copy.entries);
  if (held.size() < copy.entries.size()) awaited_ = "superseded values to go";
  for (const auto& [key, value] : state_of(accounts_.written)) {
    if (held.contains(key) && !held[key]) awaited_ = "tombstones to go";
    if (held[key] != value)
      return fmt::format("{} is {}, not {}", key, held[key].value_or("gone"), value.value_or("gone"));
  }
  return "";
}

std::string Accounts::judge_events(const Copy& copy) {
  const Offset end(std::ssize(events_.written));
  if (end - copy.start > most_events_kept) awaited_ = "retention";
  if (copy.start < deleted_below_) awaited_ = "deleted events to stay away";
  if (copy.start > std::max(deleted_below_, end - fewest_events_kept))
    return fmt::format("the events start at {} of {}, which is too late", copy.start, end);
  return std::ssize(copy.entries) == end - copy.start ? "" : "events are missing";
}

Task<> Accounts::check_replicas() {
  for (const Topic* topic : {&accounts_, &events_}) {
    Route route(loop_, brokers_, 0, topic->name);
    const Route::TopicMetadata metadata = co_await route.describe();
    for (const NodeId replica : metadata.partitions.at(0).replica_nodes) {
      do {
        awaited_ = fmt::format("{} on broker {} to be read", topic->name, replica);
        const Copy copy = co_await read(topic, replica);
        awaited_.clear();
        std::string wrong = topic == &accounts_ ? judge_accounts(copy) : judge_events(copy);
        if (!std::ranges::includes(topic->written, copy.entries)) wrong = "a record has changed";
        if (!wrong.empty()) violation_ = fmt::format("on broker {}, {}", replica, wrong);
        if (!awaited_.empty()) co_await runtime::sleep(loop_, 1s);
      } while (!awaited_.empty());
    }
  }
  checked_ = true;
}

testing::AssertionResult Accounts::finish() {
  ending_ = true;
  awaited_ = "the last writes";

  constexpr Duration patience = 60s;
  if (world_.run_until([this] { return accounts_.ended && events_.ended; }, patience)) {
    clients_.spawn(check_replicas());
    world_.run_until([this] { return checked_ || !violation_.empty(); }, patience);
  }
  if (!violation_.empty()) return testing::AssertionFailure() << violation_;
  if (!checked_) return testing::AssertionFailure() << "a minute was not enough for " << awaited_;
  return testing::AssertionSuccess();
}

}  // namespace skidway::sim
