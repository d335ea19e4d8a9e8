#include "broker/transaction_link.h"

#include <algorithm>

#include "broker/controller_link.h"
#include "metadata/topic_name.h"

namespace skidway::broker {
namespace {

using coordinator::Enlistment;
using protocol::AddPartitionsToTxnRequest;
using protocol::WriteTxnMarkersRequest;

// A coordinator does not wait this long to send markers to a new leader.
constexpr Duration marker_timeout = 5s;
// A producer's records wait for it, also when the coordinator is frozen and has been replaced.
constexpr Duration enlistment_timeout = 2s;

WriteTxnMarkersRequest::WritableTxnMarker writable(const coordinator::Markers& markers) {
  WriteTxnMarkersRequest::WritableTxnMarker marker{
      .producer_id = markers.producer.id,
      .producer_epoch = markers.producer.epoch,
      .transaction_result = markers.marker.commit,
      .coordinator_epoch = markers.marker.coordinator_epoch,
      .transaction_version = static_cast<int8_t>(markers.protocol),
      .decision = markers.decision};
  for (const auto& [name, leader_epoch] : markers.partitions) {
    if (marker.topics.empty() || marker.topics.back().name != name.topic)
      marker.topics.push_back({name.topic});
    marker.topics.back().partition_indexes.push_back(name.partition);
    marker.topics.back().leader_epochs.push_back(leader_epoch);
  }
  return marker;
}

// A response goes by producer id, so a request has each just once.
bool add_markers(WriteTxnMarkersRequest& request, const coordinator::Markers& markers) {
  if (std::ranges::count(request.markers, markers.producer.id,
                         &WriteTxnMarkersRequest::WritableTxnMarker::producer_id) > 0)
    return false;
  request.markers.push_back(writable(markers));
  return true;
}

coordinator::TransactionHost::Receipts receipts_in(const protocol::WriteTxnMarkersResponse& response,
                                                   ProducerId producer) {
  coordinator::TransactionHost::Receipts receipts;
  for (const auto& marker : response.markers) {
    if (marker.producer_id != producer) continue;
    for (const auto& [topic, partitions] : marker.topics) {
      for (const auto& [index, error] : partitions) receipts[{topic, index}] = error;
    }
  }
  return receipts;
}

// Likewise by transactional id, and the partitions of one transaction share their entry.
bool add_enlistment(AddPartitionsToTxnRequest& request, const Enlistment& enlistment) {
  using Entry = AddPartitionsToTxnRequest::AddPartitionsToTxnTransaction;
  auto entry = std::ranges::find(request.transactions, enlistment.transactional_id, &Entry::transactional_id);
  if (entry == request.transactions.end()) {
    entry = request.transactions.insert(entry, {enlistment.transactional_id, enlistment.producer.id,
                                                enlistment.producer.epoch, enlistment.verify_only});
  }
  if (coordinator::Producer{entry->producer_id, entry->producer_epoch} != enlistment.producer ||
      entry->verify_only != enlistment.verify_only)
    return false;
  entry->least_coordinator_epoch =
      std::max(entry->least_coordinator_epoch, enlistment.least_coordinator_epoch);
  const auto& [name, index] = enlistment.partitions.front();
  auto topic =
      std::ranges::find(entry->topics, name, &AddPartitionsToTxnRequest::AddPartitionsToTxnTopic::name);
  if (topic == entry->topics.end()) topic = entry->topics.insert(topic, {name});
  if (std::ranges::count(topic->partitions, index) == 0) topic->partitions.push_back(index);
  return true;
}

ErrorCode verdict_in(const protocol::AddPartitionsToTxnResponse& response, const Enlistment& enlistment) {
  if (response.error_code != ErrorCode::none) return response.error_code;
  const auto& [name, index] = enlistment.partitions.front();
  for (const auto& [id, topics] : response.results_by_transaction) {
    if (id != enlistment.transactional_id) continue;
    for (const auto& topic : topics) {
      for (const auto& partition : topic.results_by_partition) {
        if (partition.partition_index == index && topic.name == name) return partition.partition_error_code;
      }
    }
  }
  return ErrorCode::network_exception;
}

}  // namespace

TransactionLink::TransactionLink(Broker& broker)
    : broker_(broker),
      markers_(broker.replicas(), marker_timeout, std::bind_front(write_markers, std::ref(broker))),
      enlistments_(broker.replicas(), enlistment_timeout,
                   std::bind_front(enlist_for_leader, std::ref(broker))) {}

void TransactionLink::next_producer_id(runtime::Callback<ProducerId> done) {
  broker_.controller().next_producer_id(broker_.loop(), std::move(done));
}

void TransactionLink::send(NodeId leader, coordinator::Markers markers,
                           runtime::Callback<const Receipts&> done) {
  auto receive = [producer = markers.producer.id, done = std::move(done)](const auto* response) mutable {
    done(response != nullptr ? receipts_in(*response, producer) : Receipts());
  };
  markers_.send(leader,
                {[markers = std::move(markers)](auto& request) { return add_markers(request, markers); },
                 std::move(receive)});
}

void TransactionLink::enlist(Enlistment enlistment, runtime::Callback<ErrorCode> done) {
  const metadata::Partition* home = image().partition(
      metadata::transactions_topic, broker_.transactions().partition_of(enlistment.transactional_id));
  if (home == nullptr || !home->leader.known()) return done(ErrorCode::coordinator_not_available);
  const auto asked = std::make_shared<const Enlistment>(std::move(enlistment));
  enlistments_.send(home->leader, {[asked](auto& request) { return add_enlistment(request, *asked); },
                                   [asked, done = std::move(done)](const auto* response) mutable {
                                     done(response != nullptr ? verdict_in(*response, *asked)
                                                              : ErrorCode::network_exception);
                                   }});
}

}  // namespace skidway::broker
