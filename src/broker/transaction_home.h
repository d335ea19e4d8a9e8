// The way from a connection's loop to the loop of a transaction.
#pragma once

#include <string>

#include "broker/broker.h"
#include "coordinator/transaction/transactions.h"
#include "metadata/topic_name.h"

namespace skidway::broker {

inline Broker& home_of_transaction(Broker& broker, std::string_view id) {
  return broker.home_of(metadata::transactions_topic, broker.transactions().partition_of(id));
}

// Runs `ask(transactions, id, reply)` there, and `done(error, producer)` back here.
template <class Ask, class Done>
void ask_coordinator(Broker& broker, const std::string& id, Ask ask, Done done) {
  using Answer = std::pair<ErrorCode, coordinator::Producer>;
  broker.ask<Answer>(
      home_of_transaction(broker, id),
      [id, ask](Broker& there, runtime::Callback<Answer> answer) {
        ask(there.transactions(), id,
            [answer = std::move(answer)](ErrorCode error, coordinator::Producer producer) mutable {
              answer({error, producer});
            });
      },
      [done = std::move(done)](Answer answer) mutable { done(answer.first, answer.second); });
}

// For a request's version, and the first version of that request which has PRODUCER_FENCED.
inline ErrorCode fencing_for(ErrorCode error, int16_t version, int16_t first_with_fenced) {
  return error == ErrorCode::producer_fenced && version < first_with_fenced
             ? ErrorCode::invalid_producer_epoch
             : error;
}

}  // namespace skidway::broker
