#include <algorithm>

#include "broker/handlers.h"
#include "coordinator/transaction/transactions.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::ListTransactionsRequest> exchange) {
  const auto request = std::make_shared<const protocol::ListTransactionsRequest>(std::move(exchange.request));
  const auto listing = std::make_shared<Collection<protocol::ListTransactionsResponse>>(
      [&broker, request, reply = exchange.take_reply()](protocol::ListTransactionsResponse all) mutable {
        broker.transactions().keep_matching(request->transactional_id_pattern.value_or(""), std::move(all),
                                            std::move(reply));
      });
  for (Broker* each : broker.all()) {
    listing->expect();
    broker.ask<protocol::ListTransactionsResponse>(
        *each, [request](Broker& there, auto answer) { answer(there.transactions().list(*request)); },
        [listing](protocol::ListTransactionsResponse part) {
          protocol::ListTransactionsResponse& all = listing->response;
          if (part.error_code != ErrorCode::none) all.error_code = part.error_code;
          all.unknown_state_filters = std::move(part.unknown_state_filters);
          std::ranges::move(part.transaction_states, std::back_inserter(all.transaction_states));
          listing->arrived();
        });
  }
  listing->arrived();
}

}  // namespace skidway::broker
