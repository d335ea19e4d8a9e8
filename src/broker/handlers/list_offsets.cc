#include <map>

#include "broker/handlers.h"
#include "broker/partition_queries.h"
#include "protocol/messages/list_offsets_request.h"

namespace skidway::broker {
namespace {

using protocol::ListOffsetsRequest;
using replication::Partition;
using Answer = protocol::ListOffsetsResponse::ListOffsetsPartitionResponse;

// Negative timestamps are questions.
constexpr int64_t latest = -1;
constexpr int64_t earliest = -2;
constexpr int64_t largest_timestamp = -3;
constexpr int64_t earliest_local = -4;
constexpr int64_t latest_tiered = -5;
constexpr int64_t earliest_pending_upload = -6;

bool version_may_ask(int64_t timestamp, int16_t version) {
  switch (timestamp) {
    case largest_timestamp:
      return version >= 7;
    case earliest_local:
      return version >= 8;
    case latest_tiered:
      return version >= 9;
    case earliest_pending_upload:
      return version >= 11;
    default:
      return timestamp >= earliest;
  }
}

struct Query {
  // A search by time needs the largest timestamp of every segment, which the pool reads.
  void operator()(Partition& partition, Answer answer, runtime::Callback<Answer> done) const {
    auto finish = [query = *this, asked = partition.shared_from_this(), answer = std::move(answer),
                   done = std::move(done)]() mutable {
      answer.error_code = query.fill_in(*asked, answer);
      done(std::move(answer));
    };
    const bool by_time = timestamp >= 0 || timestamp == largest_timestamp;
    by_time && !partition.stopped() ? partition.log().survey(std::move(finish)) : finish();
  }

  ErrorCode fill_in(Partition& partition, Answer& answer) const {
    const ErrorCode error =
        partition.check_leader(current_leader_epoch, asker == replication::Reader::debugging);
    if (error != ErrorCode::none) return error;
    if (!version_may_ask(timestamp, version)) return ErrorCode::unsupported_version;
    const bool consumer = asker == NodeId();
    const Offset end = !consumer        ? partition.log().end_offset()
                       : committed_only ? partition.last_stable_offset()
                                        : partition.high_watermark();
    const Result<std::optional<log::TimestampedOffset>> found = find(partition, end);
    if (!found) return ErrorCode::kafka_storage_error;

    const bool visible = *found && (timestamp == latest || (*found)->offset < end || asks_for_start());
    // The last leader may have shown more than this one can yet, and an answer must never go back.
    const bool behind = partition.high_watermark() < partition.epoch_start_offset() ||
                        (committed_only && partition.log().producers() == nullptr);
    if (consumer && behind && (timestamp == latest || !visible)) {
      return version >= 5 ? ErrorCode::offset_not_available : ErrorCode::leader_not_available;
    }
    if (!visible) return ErrorCode::none;
    answer.timestamp = (*found)->timestamp_ms;
    answer.offset = (*found)->offset;
    answer.leader_epoch = (*found)->epoch;
    answer.old_style_offsets = {answer.offset};
    return ErrorCode::none;
  }

  bool asks_for_start() const { return timestamp == earliest || timestamp == earliest_local; }

  Result<std::optional<log::TimestampedOffset>> find(Partition& partition, Offset end) const {
    log::Log& log = partition.log();
    if (timestamp == latest) return log::TimestampedOffset{-1, end, partition.leader_epoch()};
    if (asks_for_start())
      return log::TimestampedOffset{-1, log.start_offset(), log.epoch_of(log.start_offset())};
    if (timestamp == largest_timestamp) return log.find_largest_timestamp();
    if (timestamp >= 0) return log.find_timestamp(timestamp);
    return std::nullopt;  // Nothing is tiered.
  }

  NodeId asker;
  LeaderEpoch current_leader_epoch;
  int64_t timestamp;
  int16_t version;
  bool committed_only;
};

}  // namespace

void handle(Broker& broker, Exchange<ListOffsetsRequest> exchange) {
  const auto gathering = std::make_shared<Gathering<ListOffsetsRequest>>(std::move(exchange));
  const ListOffsetsRequest& request = gathering->exchange.request;
  // How often each partition is named.
  std::map<std::string_view, std::map<int32_t, int>> mentions;
  for (const auto& topic : request.topics) {
    std::map<int32_t, int>& of_topic = mentions[topic.name];
    for (const auto& partition : topic.partitions) ++of_topic[partition.partition_index];
  }
  gathering->response.topics.reserve(request.topics.size());
  for (const auto& topic : request.topics) {
    gathering->response.topics.push_back({topic.name});
    std::vector<Answer>& answers = gathering->response.topics.back().partitions;
    answers.reserve(topic.partitions.size());
    std::map<int32_t, int>& of_topic = mentions[topic.name];
    for (const auto& partition : topic.partitions) {
      const int32_t index = partition.partition_index;
      const int times = std::exchange(of_topic[index], 0);
      if (times > 0) answers.push_back({index, ErrorCode::invalid_request});
      if (times != 1) continue;
      const Query query{request.replica_id, partition.current_leader_epoch, partition.timestamp,
                        gathering->exchange.version(), request.isolation_level == 1};
      ask_partition(broker, gathering, topic.name, index, &answers.back(), query);
    }
  }
  gathering->arrived();
}

}  // namespace skidway::broker
