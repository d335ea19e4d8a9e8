#include "broker/cluster_view.h"
#include "broker/handlers.h"
#include "replication/fetch_sessions.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::FetchRequest> exchange) {
  auto add_hints_and_reply = [&broker, peer = exchange.raw.peer,
                              reply = exchange.take_reply()](protocol::FetchResponse response) mutable {
    const ClusterView cluster(broker, *peer);
    for (auto& topic : response.responses) {
      for (auto& partition : topic.partitions) {
        cluster.add_leader_hint(partition.error_code, topic.topic, partition.partition_index,
                                partition.current_leader, response.node_endpoints);
      }
    }
    reply(response);
  };
  broker.fetch_sessions().fetch(std::move(exchange.request), exchange.version(),
                                std::move(add_hints_and_reply));
}

}  // namespace skidway::broker
