// A controller's state without a log: each decision takes effect at once.
#pragma once

#include <gtest/gtest.h>

#include "controller/configs.h"
#include "controller/membership.h"
#include "controller/partitions.h"
#include "controller/topics.h"
#include "unit/controller/requests.h"

namespace skidway::controller {

class Decisions : public testing::Test {
 protected:
  Decisions() {
    image.features.emplace(metadata::metadata_version_feature, metadata::newest_metadata_version);
  }

  template <class Request>
  typename Request::Response ask(const Request& request) {
    Draft draft({settings, sessions, random, "cluster", 1, next_offset}, image);
    auto response = decide(draft, request);
    image = draft.image();
    next_offset = next_offset + std::ssize(draft.records());
    return response;
  }

  void start(const protocol::BrokerRegistrationRequest& request) {
    ASSERT_EQ(ask(request).error_code, ErrorCode::none);
    ASSERT_FALSE(ask(heartbeat(image, request.broker_id.value)).is_fenced);
  }
  void start_brokers(int count) {
    for (int id = 1; id <= count; ++id) start(registration(id));
  }
  void stop(int id) {
    protocol::BrokerHeartbeatRequest request = heartbeat(image, id);
    request.want_fence = true;
    ASSERT_TRUE(ask(request).is_fenced);
  }
  ErrorCode create(const protocol::CreateTopicsRequest& request) {
    return ask(request).topics.at(0).error_code;
  }
  // Partition 0 of topic "t" on brokers 1, 2 and 3.
  void start_cluster() {
    start_brokers(3);
    ASSERT_EQ(create(creation("t")), ErrorCode::none);
    ASSERT_EQ(partition().replicas, nodes({1, 2, 3}));
  }
  const metadata::Partition& partition() const { return *image.partition("t", 0); }

  protocol::AlterPartitionRequest proposal(const std::vector<NodeId>& isr) const {
    protocol::AlterPartitionRequest::PartitionData data{.leader_epoch = partition().leader_epoch,
                                                        .partition_epoch = partition().partition_epoch};
    for (const NodeId id : isr) data.new_isr_with_epochs.push_back({id, image.broker(id)->epoch});
    return {partition().leader, image.broker(partition().leader)->epoch, {{image.topic("t")->id, {data}}}};
  }
  ErrorCode propose(const protocol::AlterPartitionRequest& request) {
    return ask(request).topics.at(0).partitions.at(0).error_code;
  }
  ErrorCode elect(int8_t type) {
    const protocol::ElectLeadersRequest request{type, {{{"t", {0}}}}};
    return ask(request).replica_election_results.at(0).partition_result.at(0).error_code;
  }
  // Sets the key, or deletes it.
  ErrorCode alter(const metadata::ConfigResource& resource, const std::string& key,
                  const std::optional<std::string>& value) {
    const config::Operation operation = value ? config::Operation::set : config::Operation::remove;
    protocol::IncrementalAlterConfigsRequest request;
    request.resources = {{resource.type, resource.name, {{key, std::to_underlying(operation), value}}}};
    return ask(request).responses.at(0).error_code;
  }
  // How often each broker comes at `rank` in a replica list.
  std::map<NodeId, int> spread(size_t rank) const {
    std::map<NodeId, int> counts;
    for (const auto& [name, topic] : image.topics) {
      for (const auto& [index, each] : topic.partitions) ++counts[each.replicas.at(rank)];
    }
    return counts;
  }

  config::Settings settings = config::Settings::from({}).value();
  Sessions sessions;
  runtime::Random random{1};
  metadata::Image image;
  Offset next_offset{10};
};

}  // namespace skidway::controller
