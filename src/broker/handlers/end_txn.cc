#include "broker/handlers.h"
#include "broker/transaction_home.h"
#include "metadata/features.h"
#include "protocol/messages/end_txn_request.h"

namespace skidway::broker {
namespace {

constexpr int16_t first_version_with_fenced = 2;
constexpr int16_t first_version_with_new_epoch = 5;

}  // namespace

void handle(Broker& broker, Exchange<protocol::EndTxnRequest> exchange) {
  const protocol::EndTxnRequest& request = exchange.request;
  const int16_t version = exchange.version();
  const auto end = [claimed = coordinator::Producer{request.producer_id, request.producer_epoch},
                    commit = request.committed, version](auto& transactions, const auto& id, auto reply) {
    const int16_t protocol =
        version >= first_version_with_new_epoch ? metadata::epoch_per_transaction_version : 0;
    transactions.end(id, claimed, commit, protocol, std::move(reply));
  };
  ask_coordinator(
      broker, request.transactional_id, end,
      [version, reply = exchange.take_reply()](ErrorCode error, coordinator::Producer next) mutable {
        reply({0, fencing_for(error, version, first_version_with_fenced), next.id, next.epoch});
      });
}

}  // namespace skidway::broker
