#include "broker/handlers.h"
#include "broker/repeats.h"
#include "broker/transaction_home.h"
#include "protocol/messages/describe_transactions_request.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::DescribeTransactionsRequest> exchange) {
  using Described = protocol::DescribeTransactionsResponse::TransactionState;
  const auto gathering =
      std::make_shared<Gathering<protocol::DescribeTransactionsRequest>>(std::move(exchange));
  std::vector<std::string>& ids = gathering->exchange.request.transactional_ids;
  drop_repeats(ids, [](const std::string& id) { return id; });
  gathering->response.transaction_states.resize(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    gathering->expect();
    broker.ask<Described>(
        home_of_transaction(broker, ids[i]),
        [id = ids[i]](Broker& there, auto answer) { answer(there.transactions().describe(id)); },
        [gathering, i](Described described) {
          gathering->response.transaction_states[i] = std::move(described);
          gathering->arrived();
        });
  }
  gathering->arrived();
}

}  // namespace skidway::broker
