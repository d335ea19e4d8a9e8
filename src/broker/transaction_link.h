// What one loop asks of brokers for the sake of transactions: as a coordinator it sends markers to the
// leaders of partitions, and as a leader it asks coordinators about their transactions.
#pragma once

#include "broker/broker.h"
#include "broker/peer_calls.h"
#include "coordinator/transaction/transactions.h"
#include "protocol/messages/add_partitions_to_txn_request.h"
#include "protocol/messages/write_txn_markers_request.h"

namespace skidway::broker {

class TransactionLink final : public coordinator::TransactionHost {
 public:
  explicit TransactionLink(Broker& broker);

  const metadata::Image& image() const override { return broker_.image(); }
  void next_producer_id(runtime::Callback<ProducerId> done) override;
  void send(NodeId leader, coordinator::Markers markers, runtime::Callback<const Receipts&> done) override;

  // For one partition. NETWORK_EXCEPTION if there was no answer, which may be said within this call.
  void enlist(coordinator::Enlistment enlistment, runtime::Callback<ErrorCode> done);

 private:
  Broker& broker_;
  PeerCalls<protocol::WriteTxnMarkersRequest> markers_;
  PeerCalls<protocol::AddPartitionsToTxnRequest> enlistments_;
};

// What the handlers of those two requests do, for this broker's own. They are in the handlers' files.
void write_markers(Broker& broker, protocol::WriteTxnMarkersRequest request,
                   runtime::Callback<protocol::WriteTxnMarkersResponse> done);
void enlist_for_leader(Broker& broker, protocol::AddPartitionsToTxnRequest request,
                       runtime::Callback<protocol::AddPartitionsToTxnResponse> done);

}  // namespace skidway::broker
