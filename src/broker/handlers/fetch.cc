#include "broker/cluster_view.h"
#include "broker/handlers.h"
#include "replication/fetch_sessions.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::FetchRequest> exchange) {
  // A session keeps the name with each partition.
  for (const auto& topic : exchange.request.topics) {
    if (topic.topic.size() <= metadata::longest_topic_name) continue;
    return exchange.raw.reply(rpc::Reply::refuse("it fetches a name that is too long for a topic"));
  }
  // A reader that has reconnected closes its old session, which is on the loop of its old connection.
  if (const int32_t old = exchange.request.session_id; old > 0 && exchange.request.session_epoch <= 0) {
    Broker& owner = *broker.all()[replication::FetchSessions::loop_of(old, broker.all().size())];
    owner.loop().post([&owner, old] { owner.fetch_sessions().drop(old); });
  }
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
