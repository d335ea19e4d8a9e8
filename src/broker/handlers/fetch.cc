#include "broker/access/rules.h"
#include "broker/cluster_view.h"
#include "broker/handlers.h"
#include "replication/fetch_sessions.h"

namespace skidway::broker {

namespace {

using protocol::FetchRequest;
using Refused = std::vector<protocol::FetchResponse::FetchableTopicResponse>;

constexpr int16_t first_version_with_topic_ids = 13;
constexpr int16_t first_version_with_replica_state = 15;

// Takes out the topics that the sender may not read. An unknown id is among them, since it may turn out to be
// one.
Refused refuse_forbidden(const Access& access, FetchRequest& request, int16_t version) {
  const NodeId reader =
      version >= first_version_with_replica_state ? request.replica_state.replica_id : request.replica_id;
  if (reader.known() ? access.demand(Operation::cluster_action, Resource::cluster)
                     : reader == replication::Reader::debugging &&
                           access.allows(Operation::cluster_action, Resource::cluster))
    return {};
  const bool by_id = version >= first_version_with_topic_ids;
  Refused refused;
  std::erase_if(request.topics, [&](const auto& topic) {
    const ErrorCode error = reader.known()
                                ? ErrorCode::topic_authorization_failed
                                : check_topic(access, Operation::read, topic.topic, topic.topic_id, by_id);
    if (error == ErrorCode::none) return false;
    refused.push_back({topic.topic, topic.topic_id});
    for (const auto& asked : topic.partitions)
      refused.back().partitions.push_back(
          {.partition_index = asked.partition, .error_code = error, .high_watermark = Offset()});
    return true;
  });
  return refused;
}

}  // namespace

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
  // A session holds only what its reader may read, and ends when the ACLs change. So a reader that asks for
  // more gets none, and is checked each time.
  const Access access = broker.access(exchange.raw);
  Refused refused =
      access.is_checked() ? refuse_forbidden(access, exchange.request, exchange.version()) : Refused();
  if (!refused.empty() && std::exchange(exchange.request.session_epoch, -1) > 0)
    return exchange.reply({.error_code = ErrorCode::fetch_session_id_not_found});
  auto add_hints_and_reply = [&broker, peer = exchange.raw.peer, refused = std::move(refused),
                              reply = exchange.take_reply()](protocol::FetchResponse response) mutable {
    const ClusterView cluster(broker, *peer);
    for (auto& topic : response.responses) {
      for (auto& partition : topic.partitions) {
        cluster.add_leader_hint(partition.error_code, topic.topic, partition.partition_index,
                                partition.current_leader, response.node_endpoints);
      }
    }
    std::ranges::move(refused, std::back_inserter(response.responses));
    reply(response);
  };
  broker.fetch_sessions().fetch(std::move(exchange.request), exchange.version(),
                                std::move(add_hints_and_reply), access.rights());
}

}  // namespace skidway::broker
