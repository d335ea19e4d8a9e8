#include "broker/controller_link.h"
#include "broker/handlers.h"
#include "protocol/messages/init_producer_id_request.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::InitProducerIdRequest> exchange) {
  const protocol::InitProducerIdRequest& request = exchange.request;
  const auto refusal = [](ErrorCode code) {
    return protocol::InitProducerIdResponse{
        .error_code = code, .producer_id = ProducerId(), .producer_epoch = -1};
  };
  const bool half_an_identity = request.producer_id.known() != (request.producer_epoch >= 0);
  if (half_an_identity || request.transactional_id == "")
    return exchange.reply(refusal(ErrorCode::invalid_request));
  if (request.transactional_id) return exchange.reply(refusal(ErrorCode::not_coordinator));
  broker.controller().next_producer_id(
      broker.loop(), [refusal, reply = exchange.take_reply()](ProducerId id) mutable {
        reply(id.known() ? protocol::InitProducerIdResponse{.producer_id = id}
                         : refusal(ErrorCode::coordinator_load_in_progress));
      });
}

}  // namespace skidway::broker
