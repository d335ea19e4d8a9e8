#include "broker/cluster_view.h"

namespace skidway::broker {

std::optional<BrokerAddress> ClusterView::address_of(NodeId id, bool even_if_fenced) const {
  const metadata::Broker* registered = broker_.image().broker(id);
  if (registered == nullptr || (registered->fenced && !even_if_fenced)) return std::nullopt;
  const metadata::Listener* listener = registered->listener(peer_.listener);
  if (listener == nullptr) return std::nullopt;
  // The machine's name often means nothing to the client, but the address that it reached evidently works.
  const bool lone = broker_.image().brokers.size() == 1 && !broker_.settings().advertised_listeners_given;
  const bool everywhere = lone && broker_.settings().listener(peer_.listener)->endpoint.host.empty();
  const Endpoint& endpoint = everywhere ? peer_.local : listener->endpoint;
  return BrokerAddress{id, endpoint.host, endpoint.port, registered->rack};
}

std::vector<BrokerAddress> ClusterView::brokers(bool with_fenced) const {
  std::vector<BrokerAddress> addresses;
  for (const auto& [id, registered] : broker_.image().brokers) {
    if (std::optional<BrokerAddress> address = address_of(id, with_fenced))
      addresses.push_back(std::move(*address));
  }
  return addresses;
}

bool ClusterView::reachable(NodeId id) const {
  const metadata::Broker* registered = broker_.image().broker(id);
  return registered != nullptr && !registered->fenced && registered->listener(peer_.listener) != nullptr;
}

// This broker where it can be, since it is the one that will show the client's change at once.
NodeId ClusterView::stand_in_for_controller() const {
  if (reachable(broker_.settings().node_id)) return broker_.settings().node_id;
  const std::vector<BrokerAddress> others = brokers();
  return others.empty() ? NodeId() : others.front().id;
}

}  // namespace skidway::broker
