// Small requests of one kind to other brokers, and to this one. What is asked of a broker in a turn, or while
// all connections to it are busy, leaves as one request.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "replication/replica_set.h"
#include "rpc/client.h"

namespace skidway::broker {

template <class Request>
class PeerCalls {
 public:
  using Response = typename Request::Response;
  using Serve = runtime::Callback<Request, runtime::Callback<Response>>;

  struct Part {
    // False if it cannot share this request. It must fit into an empty one.
    std::move_only_function<bool(Request&)> add_to;
    // With null if there was no answer. Never from within `send`.
    runtime::Callback<const Response*> done;
  };

  // `serve` stands in for a request to this broker.
  PeerCalls(replication::ReplicaSet& replicas, Duration timeout, Serve serve)
      : replicas_(replicas), timeout_(timeout), serve_(std::move(serve)) {}

  void send(NodeId broker, Part part) {
    peers_[broker].waiting.push_back(std::move(part));
    schedule(broker);
  }

 private:
  // A connection serves one such request at a time, and one may have to wait for a slow replica.
  static constexpr size_t most_connections = 4;
  static constexpr size_t most_parts = 128;

  struct Peer {
    std::deque<Part> waiting;
    std::vector<std::unique_ptr<rpc::Client>> idle;
    std::map<const rpc::Client*, std::unique_ptr<rpc::Client>> busy;
    bool scheduled = false;
  };

  void schedule(NodeId broker) {
    Peer& peer = peers_[broker];
    if (peer.waiting.empty() || std::exchange(peer.scheduled, true)) return;
    replicas_.loop().defer(lifetime_.guard([this, broker, &peer] {
      peer.scheduled = false;
      while (!peer.waiting.empty() && peer.busy.size() < most_connections) dispatch(broker, peer);
    }));
  }

  void dispatch(NodeId broker, Peer& peer) {
    Request request;
    std::vector<Part> parts;
    for (; !peer.waiting.empty() && parts.size() < most_parts && peer.waiting.front().add_to(request);
         peer.waiting.pop_front())
      parts.push_back(std::move(peer.waiting.front()));
    auto answer = [parts = std::move(parts)](const Response* response) mutable {
      for (Part& part : parts) part.done(response);
    };
    if (broker == replicas_.current_settings().node_id) {
      return serve_(std::move(request),
                    lifetime_.guard([answer = std::move(answer)](const Response& response) mutable {
                      answer(&response);
                    }));
    }
    rpc::Client* client = take_client(broker, peer);
    if (client == nullptr) return answer(nullptr);
    client->send(
        std::move(request), timeout_,
        [this, broker, &peer, client, answer = std::move(answer)](const Result<Response>& response) mutable {
          peer.idle.push_back(std::move(peer.busy.extract(client).mapped()));
          schedule(broker);
          answer(response ? &*response : nullptr);
        });
  }

  // Null if the broker's address is not known.
  rpc::Client* take_client(NodeId broker, Peer& peer) {
    const config::Settings& settings = replicas_.current_settings();
    const metadata::Broker* known = replicas_.image().broker(broker);
    const metadata::Listener* listener =
        known != nullptr ? known->listener(settings.inter_broker_listener_name) : nullptr;
    if (listener == nullptr) return nullptr;
    std::erase_if(peer.idle, [&](const auto& client) { return client->endpoint() != listener->endpoint; });
    if (peer.idle.empty()) {
      peer.idle.push_back(std::make_unique<rpc::Client>(replicas_.loop(), listener->endpoint,
                                                        fmt::format("broker-{}", settings.node_id)));
    }
    rpc::Client* client = peer.idle.back().get();
    peer.busy[client] = std::move(peer.idle.back());
    peer.idle.pop_back();
    return client;
  }

  replication::ReplicaSet& replicas_;
  Duration timeout_;
  Serve serve_;
  std::map<NodeId, Peer> peers_;
  runtime::Lifetime lifetime_;
};

}  // namespace skidway::broker
