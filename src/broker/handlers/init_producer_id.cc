#include "broker/controller_link.h"
#include "broker/handlers.h"
#include "broker/transaction_home.h"
#include "protocol/messages/init_producer_id_request.h"

namespace skidway::broker {
namespace {

constexpr int16_t first_version_with_fenced = 4;

}  // namespace

void handle(Broker& broker, Exchange<protocol::InitProducerIdRequest> exchange) {
  const protocol::InitProducerIdRequest& request = exchange.request;
  auto answer = [version = exchange.version(), reply = exchange.take_reply()](
                    ErrorCode error, coordinator::Producer producer) mutable {
    reply({0, fencing_for(error, version, first_version_with_fenced), producer.id, producer.epoch});
  };
  const coordinator::Producer claimed{request.producer_id, request.producer_epoch};
  if (claimed.id.known() != (claimed.epoch >= 0) || request.transactional_id == "")
    return answer(ErrorCode::invalid_request, {});
  if (request.transactional_id) {
    const auto init = [claimed, timeout_ms = request.transaction_timeout_ms](auto& transactions,
                                                                             const auto& id, auto reply) {
      transactions.init(id, claimed, timeout_ms, std::move(reply));
    };
    return ask_coordinator(broker, *request.transactional_id, init, std::move(answer));
  }
  broker.controller().next_producer_id(broker.loop(), [answer = std::move(answer)](ProducerId id) mutable {
    id.known() ? answer(ErrorCode::none, {id, 0}) : answer(ErrorCode::coordinator_load_in_progress, {});
  });
}

}  // namespace skidway::broker
