// Decisions that create, grow and delete topics. A topic that is refused leaves no record, and the others of
// its request go ahead.
#pragma once

#include "controller/draft.h"
#include "protocol/messages/create_partitions_request.h"
#include "protocol/messages/create_topics_request.h"
#include "protocol/messages/delete_topics_request.h"

namespace skidway::controller {

// As in Kafka.
constexpr int64_t most_partitions_per_request = 10000;

protocol::CreateTopicsResponse decide(Draft& draft, const protocol::CreateTopicsRequest& request);
protocol::CreatePartitionsResponse decide(Draft& draft, const protocol::CreatePartitionsRequest& request);
protocol::DeleteTopicsResponse decide(Draft& draft, const protocol::DeleteTopicsRequest& request);

// The same error for every topic of a request.
protocol::CreateTopicsResponse refusal(const protocol::CreateTopicsRequest& request, const Refusal& reason);
protocol::CreatePartitionsResponse refusal(const protocol::CreatePartitionsRequest& request,
                                           const Refusal& reason);
protocol::DeleteTopicsResponse refusal(const protocol::DeleteTopicsRequest& request, const Refusal& reason);

// How many brokers a request's new topics would use if the cluster had them.
struct BrokerDemand {
  size_t replicas = 0;  // For one partition.
  size_t ideal = 0;     // So that leaders need not crowd on the first brokers to come up, either.
};
BrokerDemand broker_demand(const metadata::Image& image, const config::Settings& settings,
                           const protocol::CreateTopicsRequest& request);

}  // namespace skidway::controller
