// For requests that put a question to each of a list of partitions, on whichever loops those live.
#pragma once

#include <memory>
#include <string>

#include "broker/broker.h"
#include "broker/exchange.h"

namespace skidway::broker {

// Has `query(partition, draft, done)` complete the answer, at once or later, on the loop of the partition.
// `answer` points into the response, and must stay where it is.
template <class Request, class Answer, class Query>
void ask_partition(Broker& broker, const std::shared_ptr<Gathering<Request>>& gathering,
                   const std::string& topic, int32_t index, Answer* answer, Query query) {
  if (broker.image().partition(topic, index) == nullptr) {
    answer->error_code = ErrorCode::unknown_topic_or_partition;
    return;
  }
  gathering->expect();
  broker.ask<Answer>(
      broker.home_of(topic, index),
      [name = TopicPartition{topic, index}, draft = *answer, query](Broker& home,
                                                                    runtime::Callback<Answer> done) mutable {
        replication::Partition* partition = home.replicas().find(name.topic, name.partition);
        if (partition != nullptr) return query(*partition, std::move(draft), std::move(done));
        draft.error_code = home.replicas().absence(name.topic, name.partition);
        done(std::move(draft));
      },
      [gathering, answer](Answer given) {
        *answer = std::move(given);
        gathering->arrived();
      });
}

// The same where `query(partition, answer)` fills in the answer at once, and gives its error code.
template <class Request, class Answer, class Query>
void query_partition(Broker& broker, const std::shared_ptr<Gathering<Request>>& gathering,
                     const std::string& topic, int32_t index, Answer* answer, Query query) {
  ask_partition(broker, gathering, topic, index, answer,
                [query](replication::Partition& partition, Answer draft, runtime::Callback<Answer> done) {
                  draft.error_code = query(partition, draft);
                  done(std::move(draft));
                });
}

}  // namespace skidway::broker
