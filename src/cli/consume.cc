#include <algorithm>
#include <set>

#include "cli/brokers.h"
#include "cli/output.h"
#include "cli/record_json.h"
#include "protocol/messages/fetch_request.h"
#include "protocol/messages/fetch_response.h"
#include "protocol/messages/list_offsets_request.h"
#include "protocol/messages/list_offsets_response.h"
#include "protocol/record_batch.h"

namespace skidway::cli {
namespace {

using protocol::ErrorCode;
using runtime::Task;
using Fetched = protocol::FetchResponse::PartitionData;

constexpr int64_t latest = -1, earliest = -2;
constexpr int32_t longest_wait_ms = 500;
constexpr int32_t partition_bytes = 1 << 20, response_bytes = 16 << 20;
constexpr Duration metadata_age = 5s;
// A change of leader passes without a word; longer trouble is reported.
constexpr Duration quiet_trouble = 3s;

std::string as_json(const std::string& topic, int32_t partition, const protocol::Record& record) {
  Json json = Json::object({{"topic", topic}, {"partition", partition}});
  add_record(json, record);
  return json.line();
}

// Tells, batch after batch, which of a fetch's batches belong to the aborted transactions that came with it.
class AbortedBatches {
 public:
  explicit AbortedBatches(const Fetched& fetched) {
    if (!fetched.aborted_transactions) return;
    for (const auto& each : *fetched.aborted_transactions)
      ahead_.emplace(each.first_offset, each.producer_id);
  }

  bool next_is_aborted(protocol::BatchView batch) {
    for (; !ahead_.empty() && ahead_.begin()->first <= batch.last_offset(); ahead_.erase(ahead_.begin()))
      begun_.insert(ahead_.begin()->second);
    if (batch.is_control()) begun_.erase(batch.producer_id());
    return batch.is_transactional() && begun_.contains(batch.producer_id());
  }

 private:
  std::set<std::pair<Offset, ProducerId>> ahead_;
  std::set<ProducerId> begun_;
};

// Reads without a group. One task for each broker fetches the partitions that it leads, and one more keeps
// the leaders up to date and watches the clock.
class Consumer {
 public:
  Consumer(Brokers& brokers, ToolOptions tool, ConsumeOptions options, const Topic& topic)
      : brokers_(brokers),
        loop_(brokers.loop()),
        tool_(std::move(tool)),
        options_(std::move(options)),
        topic_id_(topic.topic_id),
        partitions_at_start_(std::ssize(topic.partitions)) {
    follow_leaders(topic);
    tasks_.spawn(supervise());
  }

  const runtime::Future<Result<>>& outcome() const { return outcome_; }

 private:
  struct Partition {
    NodeId leader;
    Offset next;  // Unknown until the leader has said where to start.
    bool caught_up = false;
    std::string trouble;
  };

  void finish(Result<> outcome) {
    if (std::exchange(finished_, true)) return;
    loop_.post([done = outcome_.callback(), outcome = std::move(outcome)] { done(outcome); });
  }

  void follow_leaders(const Topic& topic) {
    for (const auto& each : topic.partitions) {
      if (options_.partition && each.partition_index != *options_.partition) continue;
      const auto [entry, is_new] = partitions_.try_emplace(each.partition_index);
      if (is_new && options_.offset) entry->second.next = Offset(*options_.offset);
      entry->second.leader = each.leader_id;
      if (brokers_.broker(each.leader_id) == nullptr) entry->second.trouble = "it has no leader";
    }
    for (const auto& [index, partition] : partitions_) {
      const bool reachable = brokers_.broker(partition.leader) != nullptr;
      if (reachable && leaders_.insert(partition.leader).second) tasks_.spawn(read_from(partition.leader));
    }
  }

  std::string first_trouble() const {
    for (const auto& [index, partition] : partitions_) {
      if (!partition.trouble.empty())
        return fmt::format("cannot read {}-{}: {}", tool_.topic, index, partition.trouble);
    }
    return {};
  }

  // Silence does not count while records are known to wait, or before a leader has answered.
  bool nothing_more_to_expect() const {
    return std::ranges::all_of(partitions_, [](const auto& entry) {
      return entry.second.caught_up || !entry.second.trouble.empty();
    });
  }

  Task<> supervise() {
    Instant last_record = loop_.now(), last_metadata = loop_.now(), last_calm = loop_.now();
    int64_t printed_before = 0;
    while (true) {
      co_await runtime::sleep(loop_, retry_delay);
      const Instant now = loop_.now();
      const std::string trouble = first_trouble();
      if (std::exchange(printed_before, printed_) != printed_) last_record = now;
      if (options_.timeout_ms && now - last_record >= Millis(*options_.timeout_ms) &&
          nothing_more_to_expect()) {
        co_return trouble.empty() ? finish({}) : finish(fail(Failure::timed_out, "{}", trouble));
      }
      if (trouble.empty()) last_calm = now;
      if (now - last_calm >= quiet_trouble) {
        print_error(trouble + "; still trying", tool_.json);
        last_calm = now + 1min;
      }
      if (trouble.empty() && now - last_metadata < metadata_age) continue;
      last_metadata = now;
      const Result<Topic> topic = co_await brokers_.topic(tool_.topic);
      if (!topic || topic->error_code != ErrorCode::none) continue;
      if (topic->topic_id != topic_id_) {
        co_return finish(fail(Failure::not_found, "topic '{}' was deleted and created anew", tool_.topic));
      }
      follow_leaders(*topic);
    }
  }

  Task<> read_from(NodeId leader) {
    for (size_t turn = 0; !finished_; ++turn) {
      std::vector<int32_t> placed, unplaced;
      for (const auto& [index, partition] : partitions_) {
        if (partition.leader == leader) (partition.next.known() ? placed : unplaced).push_back(index);
      }
      rpc::Client& broker = *brokers_.broker(leader);
      if (!unplaced.empty()) co_await find_starts(broker, unplaced);
      if (!placed.empty()) {
        // A response fills up from the front, so each partition gets its turn there.
        std::ranges::rotate(placed, placed.begin() + static_cast<ptrdiff_t>(turn % placed.size()));
        co_await fetch(broker, placed);
      }
      const auto is_readable = [&](const auto& entry) {
        return entry.second.leader == leader && entry.second.trouble.empty();
      };
      if (std::ranges::none_of(partitions_, is_readable)) co_await runtime::sleep(loop_, retry_delay);
    }
  }

  void note_trouble(const std::vector<int32_t>& indexes, const std::string& trouble) {
    for (const int32_t index : indexes) partitions_[index].trouble = trouble;
  }

  // The partition, if its part of a response can be used.
  Partition* accept(int32_t index, ErrorCode code) {
    const auto found = partitions_.find(index);
    if (found == partitions_.end()) return nullptr;
    Partition& partition = found->second;
    partition.trouble = code == ErrorCode::none ? "" : explain(code);
    if (code == ErrorCode::offset_out_of_range) {
      finish(fail(Failure::invalid,
                  "{}-{} has no offset {}. --from-beginning starts at the oldest that it has", tool_.topic,
                  index, partition.next));
    } else if (code != ErrorCode::none && !is_transient(code)) {
      finish(fail(Failure::other, "cannot read {}-{}: {}", tool_.topic, index, code));
    }
    return code == ErrorCode::none ? &partition : nullptr;
  }

  Task<> find_starts(rpc::Client& broker, std::vector<int32_t> indexes) {
    protocol::ListOffsetsRequest request;
    request.replica_id = NodeId();
    request.isolation_level = only_committed() ? 1 : 0;
    request.timeout_ms = static_cast<int32_t>(to_millis(request_timeout));
    request.topics.push_back({tool_.topic, {}});
    for (const int32_t index : indexes) {
      // All that is in a partition added later is new.
      const bool oldest = options_.from_beginning || index >= partitions_at_start_;
      request.topics.front().partitions.push_back(
          {.partition_index = index, .timestamp = oldest ? earliest : latest});
    }
    const auto response = co_await broker.call(request, request_timeout);
    if (!response) co_return note_trouble(indexes, response.error().message);
    for (const auto& topic : response->topics) {
      for (const auto& answer : topic.partitions) {
        Partition* partition = accept(answer.partition_index, answer.error_code);
        if (partition != nullptr && !partition->next.known()) partition->next = answer.offset;
      }
    }
  }

  Task<> fetch(rpc::Client& broker, std::vector<int32_t> indexes) {
    protocol::FetchRequest request;
    request.isolation_level = only_committed() ? 1 : 0;
    request.min_bytes = 1;
    request.max_bytes = response_bytes;
    request.max_wait_ms = longest_wait_ms;
    request.topics.push_back({tool_.topic, topic_id_, {}});
    for (const int32_t index : indexes) {
      const Partition& partition = partitions_[index];
      if (!partition.caught_up) request.max_wait_ms = 10;
      request.topics.front().partitions.push_back(
          {.partition = index, .fetch_offset = partition.next, .partition_max_bytes = partition_bytes});
    }
    const auto response = co_await broker.call(request, request_timeout);
    if (!response) co_return note_trouble(indexes, response.error().message);
    if (response->error_code != ErrorCode::none)
      co_return note_trouble(indexes, explain(response->error_code));
    for (const auto& topic : response->responses) {
      for (const auto& answer : topic.partitions) {
        Partition* partition = accept(answer.partition_index, answer.error_code);
        if (partition == nullptr || finished_) continue;
        show(answer);
        partition->caught_up =
            partition->next >= (only_committed() ? answer.last_stable_offset : answer.high_watermark);
      }
    }
    // A broker answers at once if any partition has an error.
    if (!first_trouble().empty()) co_await runtime::sleep(loop_, retry_delay);
  }

  void show(const Fetched& fetched) {
    const int32_t index = fetched.partition_index;
    const Bytes records = fetched.records.gather().value_or(Bytes());
    AbortedBatches aborted(fetched);
    protocol::BatchSplitter batches(records.span());
    std::string text;
    Result<> read;
    for (auto batch = batches.next(); batch && read && !has_enough(); batch = batches.next()) {
      read = render(index, *batch, aborted.next_is_aborted(*batch), text);
    }
    if (read && !has_enough() && batches.malformed()) read = fail(Failure::corrupt, "it is not a batch");
    if (const Result<> printed = print(text); !printed) {
      // A reader that has seen enough, as `head` does, is no failure.
      return finish(printed.error().kind == Failure::closed ? Result<>{} : printed);
    }
    if (!read) {
      return finish(fail(Failure::corrupt, "{}-{} is damaged at offset {}: {}", tool_.topic, index,
                         partitions_[index].next, read.error().message));
    }
    if (has_enough()) finish({});
  }

  Result<> render(int32_t index, protocol::BatchView batch, bool is_aborted, std::string& text) {
    if (!batch.crc_matches()) return fail(Failure::corrupt, "the checksum does not match");
    Offset& next = partitions_[index].next;
    for (const protocol::Record& record : SKIDWAY_TRY(protocol::read_records(batch, decompressor_))) {
      if (batch.is_control() || is_aborted || record.offset < next || has_enough()) continue;
      ++printed_;
      if (tool_.json) {
        text += as_json(tool_.topic, index, record);
        continue;
      }
      const ByteSpan null = as_bytes("null");
      if (options_.key_separator)
        text.append(as_text(record.key.value_or(null))).append(*options_.key_separator);
      text.append(as_text(record.value.value_or(null))).push_back('\n');
    }
    next = std::max(next, batch.end_offset());
    return {};
  }

  bool only_committed() const { return options_.isolation_level == "read_committed"; }
  bool has_enough() const { return printed_ == options_.max_messages; }

  Brokers& brokers_;
  runtime::Loop& loop_;
  ToolOptions tool_;
  ConsumeOptions options_;
  Uuid topic_id_;
  int64_t partitions_at_start_;
  std::map<int32_t, Partition> partitions_;
  std::set<NodeId> leaders_;
  protocol::Decompressor decompressor_;
  int64_t printed_ = 0;
  bool finished_ = false;
  runtime::Future<Result<>> outcome_;
  runtime::TaskScope tasks_;
};

Task<Result<>> run(Brokers& brokers, ToolOptions tool, ConsumeOptions options) {
  const Result<Topic> topic = co_await brokers.existing_topic(tool.topic);
  if (!topic) co_return std::unexpected(topic.error());
  if (Result<> exists = check_partition(*topic, options.partition); !exists) co_return exists;
  Consumer consumer(brokers, tool, options, *topic);
  const runtime::Future<Result<>>& outcome = consumer.outcome();
  co_return co_await outcome;
}

}  // namespace

Result<> consume(const ToolOptions& tool, const ConsumeOptions& options) {
  return with_brokers(tool, [&](Brokers& brokers) { return run(brokers, tool, options); });
}

}  // namespace skidway::cli
