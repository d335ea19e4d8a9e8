#include "broker/handlers.h"
#include "broker/partition_queries.h"
#include "metadata/topic_name.h"
#include "protocol/messages/delete_records_request.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::DeleteRecordsRequest> exchange) {
  using Answer = protocol::DeleteRecordsResponse::DeleteRecordsPartitionResult;
  const auto gathering = std::make_shared<Gathering<protocol::DeleteRecordsRequest>>(std::move(exchange));
  const protocol::DeleteRecordsRequest& request = gathering->exchange.request;
  gathering->response.topics.reserve(request.topics.size());
  for (const auto& topic : request.topics) {
    gathering->response.topics.push_back({topic.name});
    std::vector<Answer>& answers = gathering->response.topics.back().partitions;
    answers.reserve(topic.partitions.size());
    for (const auto& [index, offset] : topic.partitions) {
      answers.push_back({index, Offset(), ErrorCode::invalid_topic_exception});
      if (metadata::is_internal_topic(topic.name) && broker.image().topic(topic.name) != nullptr) continue;
      const auto deletion = [below = offset, timeout = Millis(request.timeout_ms)](
                                replication::Partition& partition, Answer answer,
                                runtime::Callback<Answer> done) {
        partition.delete_records(
            below, timeout,
            [answer, done = std::move(done)](const replication::AppendOutcome& outcome) mutable {
              const bool deleted = outcome.error == ErrorCode::none;
              done({answer.partition_index, deleted ? outcome.log_start_offset : Offset(), outcome.error});
            });
      };
      ask_partition(broker, gathering, topic.name, index, &answers.back(), deletion);
    }
  }
  gathering->arrived();
}

}  // namespace skidway::broker
