#include "sim/route.h"

#include "protocol/messages/find_coordinator_request.h"
#include "protocol/messages/metadata_request.h"

namespace skidway::sim {

void Route::fix_on(NodeId broker) {
  connect(broker);
  fixed_ = true;
}

Route Route::twin() const {
  Route other(loop_, brokers_, partition_, topic_);
  other.transactional_id_ = transactional_id_;
  if (client_) other.connect(client_->endpoint());
  return other;
}

runtime::Task<> Route::back_off() {
  if (!fixed_) client_.reset();
  co_await runtime::sleep(loop_, backoff);
}

runtime::Task<> Route::create(protocol::CreateTopicsRequest request) {
  using protocol::ErrorCode;
  while (true) {
    const auto response = co_await ask_around(request);
    const ErrorCode error = response ? response->topics.at(0).error_code : ErrorCode::network_exception;
    if (error == ErrorCode::none || error == ErrorCode::topic_already_exists) co_return;
    co_await runtime::sleep(loop_, backoff);
  }
}

runtime::Task<Route::TopicMetadata> Route::describe() {
  const protocol::MetadataRequest request{.topics = {{{.name = topic_}}}, .allow_auto_topic_creation = false};
  while (true) {
    auto response = co_await ask_around(request);
    if (response && response->topics.at(0).error_code == protocol::ErrorCode::none)
      co_return response->topics[0];
  }
}

runtime::Task<> Route::find() {
  NodeId broker;
  const protocol::FindCoordinatorRequest request{
      .key_type = static_cast<int8_t>(transactional_id_ ? 1 : 0),
      .coordinator_keys = {transactional_id_.value_or(ledger_group)}};
  while (!broker.known()) {
    if (partition_) {
      const TopicMetadata metadata = co_await describe();
      broker = metadata.partitions.at(*partition_).leader_id;
    } else if (const auto response = co_await ask_around(request)) {
      broker = response->coordinators.at(0).node_id;
    }
  }
  connect(broker);
}

}  // namespace skidway::sim
