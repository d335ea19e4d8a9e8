#include "node/formation.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>

#include "protocol/messages/api_versions_request.h"
#include "protocol/messages/describe_cluster_request.h"
#include "protocol/messages/sasl_authenticate_request.h"
#include "protocol/messages/sasl_handshake_request.h"
#include "rpc/client.h"
#include "rpc/server.h"

namespace skidway::node {
namespace {

using protocol::FoundClusterRequest;
using protocol::FoundClusterResponse;

constexpr int8_t controller_endpoints = 2;
constexpr Duration reminder_interval = 10s;

// What an empty controller serves until it has a cluster.
void serve_while_empty(const FoundClusterResponse& own, rpc::Request request) {
  const int16_t version = request.version();
  if (request.api_key() == FoundClusterRequest::api_key && version == 0) {
    return request.reply(rpc::Reply::of(protocol::encode(own, version)));
  }
  using protocol::ApiVersionsRequest;
  if (request.api_key() != ApiVersionsRequest::api_key) {
    return request.reply(rpc::Reply::close("this node does not belong to a cluster yet"));
  }
  const bool known = version >= 0 && version <= ApiVersionsRequest::max_version;
  protocol::ApiVersionsResponse response;
  if (!known) response.error_code = protocol::ErrorCode::unsupported_version;
  response.api_keys = {
      {std::to_underlying(ApiVersionsRequest::api_key), 0, ApiVersionsRequest::max_version},
      {std::to_underlying(FoundClusterRequest::api_key), 0, 0},
      {std::to_underlying(protocol::ApiKey::sasl_handshake), 0, protocol::SaslHandshakeRequest::max_version},
      {std::to_underlying(protocol::ApiKey::sasl_authenticate), 0,
       protocol::SaslAuthenticateRequest::max_version}};
  request.reply(rpc::Reply::of(protocol::encode(response, known ? version : int16_t{0})));
}

// Asks the founders, again and again, until there is a cluster to be part of.
class Search {
 public:
  // `directory_id` is zero for a node that cannot be a founder.
  Search(runtime::Loop& loop, const config::Settings& settings, Uuid directory_id)
      : loop_(loop), settings_(settings), logger_(loop.logger("formation")), directory_id_(directory_id) {
    for (const auto& [id, endpoint] : settings.controller_quorum_voters) add_founder(id, endpoint);
    if (!founders_.empty()) return;
    for (const Endpoint& endpoint : settings.controller_quorum_bootstrap_servers) add_founder({}, endpoint);
  }

  // Yields the cluster id and the founders.
  runtime::Task<FoundClusterResponse> run() {
    Instant last_news = loop_.now();
    Instant next_report = loop_.now() + 250ms;
    std::string awaited;
    for (;;) {
      const runtime::Future<> round;
      ask_all(round.callback());
      co_await round;
      for (const Founder& founder : founders_) {
        if (founder.answer && founder.answer->cluster_id) co_return *founder.answer;
      }
      const Result<std::string> list = list_founders();
      if (list) co_return proposal(*list);

      if (list.error().message != std::exchange(awaited, list.error().message)) {
        last_news = loop_.now();
        next_report = std::min(next_report, loop_.now() + 250ms);
      }
      if (loop_.now() >= next_report) {
        logger_.info("This node is empty, and waits for {}", awaited);
        next_report = loop_.now() + reminder_interval;
      }
      // Nodes that are started together find each other at once, and a long wait stays cheap.
      co_await runtime::sleep(loop_, std::clamp<Duration>((loop_.now() - last_news) / 8, 1ms, 100ms));
    }
  }

 private:
  struct Founder {
    NodeId id;  // Unknown for a bootstrap server.
    std::unique_ptr<rpc::Client> client;
    Result<FoundClusterResponse> answer;
  };

  void add_founder(NodeId id, const Endpoint& endpoint) {
    founders_.push_back({id, std::make_unique<rpc::Client>(loop_, endpoint, "skidway-formation")});
  }

  // `done` is called when all have answered or failed, or as soon as one has a cluster.
  void ask_all(runtime::Job done) {
    on_round_ended_ = std::move(done);
    unanswered_ = founders_.size();
    for (Founder& founder : founders_) {
      founder.client->send(FoundClusterRequest{settings_.node_id},
                           settings_.controller_quorum_request_timeout,
                           [this, &founder](Result<FoundClusterResponse> answer) {
                             if (!answer && answer.error().kind == Failure::unsupported)
                               return ask_kafka(founder);
                             on_answer(founder, std::move(answer));
                           });
    }
  }

  void ask_kafka(Founder& founder) {
    protocol::DescribeClusterRequest request;
    request.endpoint_type = controller_endpoints;
    founder.client->send(request, settings_.controller_quorum_request_timeout,
                         [this, &founder](const Result<protocol::DescribeClusterResponse>& described) {
                           on_answer(founder, cluster_of(described));
                         });
  }

  static Result<FoundClusterResponse> cluster_of(const Result<protocol::DescribeClusterResponse>& described) {
    if (!described) return std::unexpected(described.error());
    if (described->error_code == protocol::ErrorCode::mismatched_endpoint_type) {
      return fail(Failure::invalid, "that is a broker's listener, not a controller's");
    }
    if (described->error_code != protocol::ErrorCode::none || described->cluster_id.empty()) {
      return fail(Failure::other, "it answers {}", protocol::error_name(described->error_code));
    }
    return FoundClusterResponse{.cluster_id = described->cluster_id};
  }

  void on_answer(Founder& founder, Result<FoundClusterResponse> answer) {
    founder.answer = std::move(answer);
    const bool ended = --unanswered_ == 0 || (founder.answer && founder.answer->cluster_id);
    if (ended && on_round_ended_) std::exchange(on_round_ended_, nullptr)();
  }

  // The list of founders if it is for this node to propose it, or else what to wait for.
  Result<std::string> list_founders() const {
    std::map<NodeId, std::string> entries;
    std::map<NodeId, Uuid> directories;
    std::vector<std::string> missing;
    for (const auto& [id, client, answer] : founders_) {
      const std::string name =
          id.known() ? fmt::format("node {} at {}", id, client->endpoint()) : client->endpoint().to_string();
      if (!answer) {
        missing.push_back(fmt::format("{} ({})", name, answer.error().message));
      } else if (id.known() && id != answer->node_id) {
        missing.push_back(
            fmt::format("{} (node {} is there: correct controller.quorum.voters)", name, answer->node_id));
      } else if (directories.emplace(answer->node_id, answer->directory_id).first->second !=
                 answer->directory_id) {
        missing.push_back(
            fmt::format("{} (another founder has node.id={} too: change one)", name, answer->node_id));
      } else {
        entries.emplace(answer->node_id,
                        fmt::format("{}@{}:{}", answer->node_id, client->endpoint(), answer->directory_id));
      }
    }
    if (!missing.empty()) return fail(Failure::other, "{}", absl::StrJoin(missing, ", "));
    const auto [lowest, directory] = *directories.begin();
    if (directory_id_.is_zero() || directory != directory_id_) {
      return fail(Failure::other, "node {} to form the cluster", lowest);
    }
    return absl::StrJoin(entries, ",", [](std::string* text, const auto& entry) { *text += entry.second; });
  }

  FoundClusterResponse proposal(std::string founders) {
    return {.cluster_id = loop_.random().uuid().to_string(), .founders = std::move(founders)};
  }

  runtime::Loop& loop_;
  const config::Settings& settings_;
  const Logger logger_;
  const Uuid directory_id_;
  std::vector<Founder> founders_;
  size_t unanswered_ = 0;
  runtime::Job on_round_ended_;
};

Result<Genesis> genesis_alone(runtime::Loop& loop, const config::Settings& settings, const Storage& storage) {
  if (!storage.cluster_id().empty()) {
    return fail(
        Failure::corrupt,
        "{} is empty, but this node's other directories hold cluster {}, whose metadata log was there: "
        "restore it, or correct log.dirs and metadata.log.dir",
        settings.metadata_log_dir, storage.cluster_id());
  }
  const Uuid directory_id = loop.random().uuid();
  return Genesis{loop.random().uuid().to_string(), directory_id, sole_voter(settings, directory_id)};
}

Genesis genesis_in(const FoundClusterResponse& cluster, const config::Settings& settings, Uuid directory_id) {
  Genesis genesis{*cluster.cluster_id, directory_id};
  genesis.founders = cluster.founders;
  const raft::VoterSet founders = parse_voters(cluster.founders, settings).value_or(raft::VoterSet());
  const bool is_founder = founders.contains({settings.node_id, directory_id});
  if (is_founder && settings.controller_quorum_voters.empty()) genesis.voters = founders;
  genesis.lost_promises = settings.is_controller && !is_founder;
  return genesis;
}

runtime::Task<Result<Genesis>> genesis_with_others(runtime::Loop* loop, config::Settings settings,
                                                   Storage* storage, CurrentGate gate) {
  FoundClusterResponse own;
  std::unique_ptr<rpc::Server> server;
  // A node with data of a cluster must not look empty, or the others might form a new one with it.
  if (settings.is_controller && storage->cluster_id().empty()) {
    const Result<Uuid> reserved = storage->reserve_directory_id(loop->random());
    if (!reserved) co_return std::unexpected(reserved.error());
    own = {settings.node_id, *reserved};
    const config::Listener& listener = *settings.listener(settings.controller_listener_names.front());
    auto listening = rpc::Server::listen(
        *loop, listener.endpoint, [own](rpc::Request request) { serve_while_empty(own, std::move(request)); },
        std::move(gate));
    if (!listening) {
      co_return fail(listening.error().kind,
                     "listeners: cannot listen on {}://{}: {}. Free the port, or choose another",
                     listener.name, listener.endpoint, listening.error().message);
    }
    server = std::move(*listening);
  }
  Search search(*loop, settings, own.directory_id);
  const FoundClusterResponse cluster = co_await search.run();
  co_return genesis_in(cluster, settings, own.directory_id);
}

Result<> format_with(runtime::Loop& loop, const config::Settings& settings, Storage& storage,
                     Genesis genesis) {
  genesis.bootstrap_records = SKIDWAY_TRY(bootstrap_records(settings));
  genesis.timestamp_ms = loop.wall_time_ms();
  for (const std::string& path : SKIDWAY_TRY(storage.format(genesis, loop.random()))) {
    loop.logger("formation").info("Formatted {} for cluster {}", path, genesis.cluster_id);
  }
  return {};
}

}  // namespace

runtime::Task<Result<Storage>> form_or_join(runtime::Loop& loop, config::Settings settings,
                                            CurrentGate gate) {
  Result<Storage> storage = Storage::open(loop.disk(), settings);
  if (!storage) co_return std::move(storage);
  // A formatted node may still have an empty directory, such as a new disk.
  Result<Genesis> genesis = Genesis{storage->cluster_id()};
  if (!storage->formatted() && settings.alone) genesis = genesis_alone(loop, settings, *storage);
  if (!storage->formatted() && !settings.alone) {
    runtime::Task<Result<Genesis>> search = genesis_with_others(&loop, settings, &*storage, std::move(gate));
    genesis = co_await search;
  }
  if (!genesis) co_return std::unexpected(genesis.error());
  const Result<> formatted = format_with(loop, settings, *storage, std::move(*genesis));
  if (!formatted) co_return std::unexpected(formatted.error());
  co_return std::move(storage);
}

FoundClusterResponse answer_founder(NodeId node_id, const Storage& storage) {
  return {node_id, storage.identity().directory_id, storage.cluster_id(), storage.founders()};
}

}  // namespace skidway::node
