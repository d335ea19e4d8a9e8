// The way from a connection's loop to the loop of a group.
#pragma once

#include <string_view>

#include "broker/broker.h"
#include "broker/exchange.h"
#include "broker/repeats.h"
#include "coordinator/group/groups.h"

namespace skidway::broker {

inline Broker& home_of_group(Broker& broker, std::string_view group_id) {
  return broker.home_of(coordinator::offsets_topic, broker.groups().partition_of(group_id));
}

template <class Request>
coordinator::Caller caller_of(const Exchange<Request>& exchange) {
  // Kafka shows a host as Java prints an address that has no name.
  return {exchange.version(), exchange.client_id(), "/" + exchange.peer().remote.host,
          exchange.peer().principal.to_string()};
}

// Answers with a part for each group, which `ask(groups, id, answer)` gives on the loop of that group.
template <class Request, class Part, class Ask>
void ask_each_group(Broker& broker, Exchange<Request> exchange, std::vector<std::string> ids,
                    std::vector<Part> Request::Response::* parts, Ask ask) {
  const auto gathering = std::make_shared<Gathering<Request>>(std::move(exchange));
  drop_repeats(ids, [](const std::string& id) { return id; });
  (gathering->response.*parts).resize(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    gathering->expect();
    broker.ask<Part>(
        home_of_group(broker, ids[i]),
        [ask, id = ids[i]](Broker& there, auto answer) { ask(there.groups(), id, std::move(answer)); },
        [gathering, parts, i](Part part) {
          (gathering->response.*parts)[i] = std::move(part);
          gathering->arrived();
        });
  }
  gathering->arrived();
}

}  // namespace skidway::broker
