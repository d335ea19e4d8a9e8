#include <set>

#include "broker/handlers.h"
#include "broker/partition_queries.h"
#include "metadata/topic_name.h"
#include "protocol/messages/describe_producers_request.h"

namespace skidway::broker {
namespace {

using Answer = protocol::DescribeProducersResponse::PartitionResponse;

// Any replica answers.
ErrorCode describe(replication::Partition& partition, Answer& answer) {
  if (const ErrorCode error = partition.check_leader(LeaderEpoch(), true); error != ErrorCode::none)
    return error;
  const log::ProducerState* producers = partition.log().producers();
  if (producers == nullptr) return ErrorCode::not_leader_or_follower;
  for (const log::ProducerSummary& each : producers->summaries()) {
    answer.active_producers.push_back({each.id, each.epoch, each.last_sequence, each.timestamp_ms,
                                       each.coordinator_epoch, each.transaction_start});
  }
  return ErrorCode::none;
}

}  // namespace

void handle(Broker& broker, Exchange<protocol::DescribeProducersRequest> exchange) {
  const auto gathering = std::make_shared<Gathering<protocol::DescribeProducersRequest>>(std::move(exchange));
  const auto& topics = gathering->exchange.request.topics;
  std::set<std::pair<std::string_view, int32_t>> seen;
  gathering->response.topics.reserve(topics.size());
  for (const auto& [name, indexes] : topics) {
    gathering->response.topics.push_back({name});
    std::vector<Answer>& answers = gathering->response.topics.back().partitions;
    answers.reserve(indexes.size());
    const bool valid = metadata::check_topic_name(name).has_value();
    for (const int32_t index : indexes) {
      if (!seen.emplace(name, index).second) continue;
      answers.push_back({index, ErrorCode::invalid_topic_exception});
      if (valid) query_partition(broker, gathering, name, index, &answers.back(), describe);
    }
  }
  gathering->arrived();
}

}  // namespace skidway::broker
