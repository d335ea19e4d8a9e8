#include "broker/handlers.h"
#include "broker/transaction_home.h"
#include "coordinator/group/groups.h"
#include "protocol/messages/add_offsets_to_txn_request.h"

namespace skidway::broker {
namespace {

constexpr int16_t first_version_with_fenced = 2;

}  // namespace

void handle(Broker& broker, Exchange<protocol::AddOffsetsToTxnRequest> exchange) {
  const protocol::AddOffsetsToTxnRequest& request = exchange.request;
  const auto enlist = [claimed = coordinator::Producer{request.producer_id, request.producer_epoch},
                       partition = broker.groups().partition_of(request.group_id)](
                          auto& transactions, const auto& id, auto reply) {
    transactions.enlist_offsets(id, claimed, partition, std::move(reply));
  };
  ask_coordinator(broker, request.transactional_id, enlist,
                  [version = exchange.version(), reply = exchange.take_reply()](
                      ErrorCode error, coordinator::Producer /*same*/) mutable {
                    reply({0, fencing_for(error, version, first_version_with_fenced)});
                  });
}

}  // namespace skidway::broker
