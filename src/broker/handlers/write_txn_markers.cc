#include "broker/handlers.h"
#include "broker/transaction_link.h"
#include "coordinator/group/groups.h"
#include "metadata/features.h"

namespace skidway::broker {
namespace {

using Request = protocol::WriteTxnMarkersRequest;
using Response = protocol::WriteTxnMarkersResponse;

// One partition's share of a request, on its way to that partition's loop.
struct Write {
  TopicPartition name;
  LeaderEpoch leader_epoch;
  coordinator::Producer producer;
  log::Marker marker;
  log::Origin origin;
};

void write_here(Broker& home, const Write& write, runtime::Callback<ErrorCode> done) {
  const auto& [topic, index] = write.name;
  replication::Partition* partition = home.replicas().find(topic, index);
  if (partition == nullptr) return done(home.replicas().absence(topic, index));
  if (const ErrorCode error = partition->check_leader(write.leader_epoch); error != ErrorCode::none)
    return done(error);
  if (coordinator::Shard* shard = topic == metadata::offsets_topic ? home.groups().shard(index) : nullptr)
    return shard->write_marker(write.producer, write.marker, write.origin, std::move(done));
  partition->append(
      log::marker_batch(write.producer.id, write.producer.epoch, write.marker, home.loop().wall_time_ms()),
      replication::Acks::all, home.settings().request_timeout,
      [done = std::move(done)](const replication::AppendOutcome& outcome) mutable { done(outcome.error); },
      write.origin);
}

ErrorCode check(const Broker& broker, const Request::WritableTxnMarker& marker, const std::string& topic,
                int32_t index) {
  if (!marker.producer_id.known() || marker.producer_epoch < 0) return ErrorCode::invalid_request;
  return broker.image().partition(topic, index) != nullptr ? ErrorCode::none
                                                           : ErrorCode::unknown_topic_or_partition;
}

}  // namespace

void write_markers(Broker& broker, Request request, runtime::Callback<Response> done) {
  const auto results = std::make_shared<Collection<Response>>(std::move(done));
  // Sized beforehand, since the answers are written through references.
  results->response.markers.reserve(request.markers.size());
  for (const Request::WritableTxnMarker& marker : request.markers) {
    results->response.markers.push_back({marker.producer_id});
    auto& topics = results->response.markers.back().topics;
    topics.reserve(marker.topics.size());
    const log::Origin origin{
        .coordinator = true,
        .epoch_per_transaction = marker.transaction_version >= metadata::epoch_per_transaction_version,
        .decision = marker.decision};
    for (const auto& [name, indexes, epochs] : marker.topics) {
      topics.push_back({name});
      topics.back().partitions.resize(indexes.size());
      for (size_t i = 0; i < indexes.size(); ++i) {
        auto& answer = topics.back().partitions[i] = {indexes[i], check(broker, marker, name, indexes[i])};
        if (answer.error_code != ErrorCode::none) continue;
        Write write{{name, indexes[i]},
                    i < epochs.size() ? epochs[i] : LeaderEpoch(),
                    {marker.producer_id, marker.producer_epoch},
                    {marker.transaction_result, marker.coordinator_epoch},
                    origin};
        results->expect();
        broker.ask<ErrorCode>(
            broker.home_of(name, indexes[i]),
            [write = std::move(write)](Broker& home, auto written) {
              write_here(home, write, std::move(written));
            },
            [results, &answer](ErrorCode error) {
              answer.error_code = error;
              results->arrived();
            });
      }
    }
  }
  results->arrived();
}

void handle(Broker& broker, Exchange<Request> exchange) {
  write_markers(broker, std::move(exchange.request), exchange.take_reply());
}

}  // namespace skidway::broker
