#include "broker/handlers.h"
#include "broker/partition_queries.h"
#include "protocol/messages/offset_for_leader_epoch_request.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::OffsetForLeaderEpochRequest> exchange) {
  using Answer = protocol::OffsetForLeaderEpochResponse::EpochEndOffset;
  const auto gathering =
      std::make_shared<Gathering<protocol::OffsetForLeaderEpochRequest>>(std::move(exchange));
  const auto& topics = gathering->exchange.request.topics;
  gathering->response.topics.reserve(topics.size());
  for (const auto& topic : topics) {
    gathering->response.topics.push_back({topic.topic});
    std::vector<Answer>& answers = gathering->response.topics.back().partitions;
    answers.reserve(topic.partitions.size());
    for (const auto& asked : topic.partitions) {
      answers.push_back({.partition = asked.partition});
      query_partition(broker, gathering, topic.topic, asked.partition, &answers.back(),
                      [asked](const replication::Partition& partition, Answer& answer) {
                        const ErrorCode error = partition.check_leader(asked.current_leader_epoch);
                        if (error != ErrorCode::none) return error;
                        const log::EpochEnd end = partition.log().end_of_epoch(asked.leader_epoch);
                        answer.leader_epoch = end.epoch;
                        answer.end_offset = end.end_offset;
                        return error;
                      });
    }
  }
  gathering->arrived();
}

}  // namespace skidway::broker
