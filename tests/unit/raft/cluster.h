// A simulated quorum of the shipped code. As it runs, it checks that an epoch has one leader, and that an
// offset which any node has seen committed holds the same for every node ever after.
#pragma once

#include <gtest/gtest.h>

#include <deque>

#include "protocol/messages/add_raft_voter_request.h"
#include "protocol/messages/api_versions_request.h"
#include "protocol/messages/begin_quorum_epoch_request.h"
#include "protocol/messages/describe_quorum_request.h"
#include "protocol/messages/end_quorum_epoch_request.h"
#include "protocol/messages/fetch_request.h"
#include "protocol/messages/fetch_snapshot_request.h"
#include "protocol/messages/remove_raft_voter_request.h"
#include "protocol/messages/update_raft_voter_request.h"
#include "protocol/messages/vote_request.h"
#include "raft/files.h"
#include "rpc/server.h"
#include "sim/runtime/world.h"

namespace skidway::raft {

struct History {
  std::map<LeaderEpoch, NodeId> leaders;
  // By base offset.
  std::map<Offset, std::pair<LeaderEpoch, std::vector<Bytes>>> batches;
  size_t records = 0;
};

class Node : Listener {
 public:
  Node(sim::World& world, History& history, int id, config::Properties properties)
      : id(id),
        machine(world.add_machine(fmt::format("n{}", id))),
        properties(std::move(properties)),
        history_(history) {}

  Files files() { return {machine.disk(), "/data"}; }
  bool running() const { return quorum != nullptr; }
  bool leads() const { return running() && quorum->leadership().leader == id; }

  void start() {
    config::Settings settings = config::Settings::from(properties).value();
    settings.set_host_name(machine.host());
    ASSERT_TRUE(machine.disk().make_directories("/data"));
    loop = &machine.add_loop();
    auto opened =
        Quorum::open(*loop, settings, identity, [this](const Error& error) { failure = error.message; });
    ASSERT_TRUE(opened) << opened.error().message;
    quorum = std::move(*opened);
    if (settings.is_controller) {
      const uint16_t port = settings.listeners.at(0).endpoint.port;
      server_ =
          rpc::Server::listen(*loop, {"", port}, [this](rpc::Request request) { serve(request); }).value();
    }
    delivered = high_watermark_ = Offset(0);
    snapshot.reset();
    quorum->add_listener(*this);
    quorum->start();
  }
  void kill() {
    machine.kill([this] { destroy(); });
  }
  void cut_power() {
    machine.cut_power([this] { destroy(); });
  }
  void wipe() {
    ASSERT_TRUE(machine.disk().remove("/data"));
    machine.disk().sync_everything();
  }
  // As it would come out of joining the cluster with an empty disk.
  void replace_disk() {
    if (running()) kill();
    wipe();
    ++identity.directory_id.high;
    ASSERT_TRUE(files().set_lost_promises(true));
  }
  ReplicaKey key() const { return {id, identity.directory_id}; }
  protocol::AddRaftVoterRequest addition() const {
    return {"cluster", 30'000, id, identity.directory_id, {{"CONTROLLER", machine.host(), 9093}}};
  }
  protocol::RemoveRaftVoterRequest removal() const { return {"cluster", id, identity.directory_id}; }
  // Without waiting for the answer.
  template <class Request>
  void tell(Request request) {
    quorum->handle(std::move(request), Request::max_version, [](const typename Request::Response&) {});
  }

  NodeId id;
  sim::Machine& machine;
  config::Properties properties;
  Identity identity{"cluster", {1, static_cast<uint64_t>(id.value)}};
  int16_t newest_vote_version = protocol::VoteRequest::max_version;
  runtime::Loop* loop = nullptr;
  std::unique_ptr<Quorum> quorum;
  Offset delivered;
  std::optional<Snapshot> snapshot;
  std::string failure;

 private:
  void destroy() {
    server_.reset();
    quorum.reset();
  }

  void on_snapshot(const Snapshot& loaded) override {
    snapshot = loaded;
    delivered = loaded.end_offset;
  }
  void on_commit(const CommittedBatch& batch) override {
    EXPECT_EQ(std::exchange(delivered, batch.end_offset), batch.base_offset);
    EXPECT_GE(quorum->high_watermark(), high_watermark_) << "the high watermark never falls";
    high_watermark_ = quorum->high_watermark();
    const std::pair contents(batch.epoch, batch.records);
    const auto [known, is_new] = history_.batches.emplace(batch.base_offset, contents);
    EXPECT_TRUE(known->second == contents) << "offset " << batch.base_offset.value << " changed";
    if (is_new) history_.records += batch.records.size();
  }
  void on_leadership(Leadership leadership) override {
    if (!leadership.leader.known()) return;
    EXPECT_EQ(history_.leaders.emplace(leadership.epoch, leadership.leader).first->second, leadership.leader);
    if (leadership.leader == id) {
      EXPECT_EQ(delivered, quorum->end_offset());
    }
  }

  template <class... Requests>
  void serve_any_of(rpc::Request& request) {
    const int16_t version = request.version();
    if (request.api_key() == protocol::ApiKey::api_versions) {
      protocol::ApiVersionsResponse response;
      response.api_keys = {
          {std::to_underlying(Requests::api_key), Requests::min_version, Requests::max_version}...};
      response.api_keys.front().max_version = newest_vote_version;
      response.api_keys.push_back({std::to_underlying(protocol::ApiKey::api_versions), 0, 4});
      response.supported_features = {{"kraft.version", 0, newest_kraft_version}};
      return request.reply(rpc::Reply::of(protocol::encode(response, version)));
    }
    ((request.api_key() == Requests::api_key ? serve_as<Requests>(request) : void()), ...);
  }
  template <class Request>
  void serve_as(rpc::Request& request) {
    const int16_t version = request.version();
    quorum->handle(
        protocol::decode<Request>(request.body, version).value(), version,
        [reply = std::move(request.reply), version](const typename Request::Response& response) mutable {
          reply(rpc::Reply::of(protocol::encode(response, version)));
        });
  }
  void serve(rpc::Request& request) {
    serve_any_of<protocol::VoteRequest, protocol::BeginQuorumEpochRequest, protocol::EndQuorumEpochRequest,
                 protocol::FetchRequest, protocol::FetchSnapshotRequest, protocol::DescribeQuorumRequest,
                 protocol::AddRaftVoterRequest, protocol::RemoveRaftVoterRequest,
                 protocol::UpdateRaftVoterRequest>(request);
  }

  History& history_;
  Offset high_watermark_;
  std::unique_ptr<rpc::Server> server_;
};

// Voters 1 to `voter_count`, and an observer after them.
struct Cluster {
  Cluster(uint64_t seed, int voter_count, int16_t kraft_version) : world(seed) {
    std::string quorum;
    VoterSet voters;
    for (int id = 1; id <= voter_count; ++id) {
      quorum += kraft_version == 0 ? fmt::format("{0}@n{0}:9093,", id) : fmt::format("n{}:9093,", id);
      voters.voters.push_back(
          {{NodeId(id), {1, static_cast<uint64_t>(id)}}, {{"CONTROLLER", {fmt::format("n{}", id), 9093}}}});
    }
    for (int id = 1; id <= voter_count + 1; ++id) {
      const bool votes = id <= voter_count;
      Node& node = nodes.emplace_back(
          world, history, id,
          config::Properties{
              {"node.id", std::to_string(id)},
              {"process.roles", votes ? "controller" : "broker"},
              {"listeners", fmt::format("{}://n{}:9093", votes ? "CONTROLLER" : "PLAINTEXT", id)},
              {"controller.listener.names", "CONTROLLER"},
              {"log.dirs", "/data"},
              {kraft_version == 0 ? "controller.quorum.voters" : "controller.quorum.bootstrap.servers",
               quorum}});
      if (votes && kraft_version == 1) {
        EXPECT_TRUE(node.files().write_snapshot({}, encode_snapshot({{}, Membership{1, voters}}, 0)));
      }
    }
  }
  ~Cluster() {
    for (Node& node : nodes) {
      EXPECT_EQ(node.failure, "");
      if (node.running()) node.kill();
    }
  }

  Node& observer() {
    return *std::ranges::find(nodes, "broker", [](Node& node) { return node.properties["process.roles"]; });
  }
  // An empty controller that is not a voter, on a machine of its own. By default it has a new id.
  Node& add_controller(std::optional<NodeId> id = {}) {
    const int number = static_cast<int>(nodes.size()) + 1;
    config::Properties properties = nodes[0].properties;
    properties.erase("controller.quorum.voters");
    properties["node.id"] = id.value_or(NodeId(number)).to_string();
    properties["listeners"] = fmt::format("CONTROLLER://n{}:9093", number);
    properties["controller.quorum.bootstrap.servers"] = "n1:9093,n2:9093,n3:9093";
    Node& node = nodes.emplace_back(world, history, number, std::move(properties));
    node.id = id.value_or(node.id);
    EXPECT_TRUE(node.files().set_lost_promises(true));
    return node;
  }
  template <class Request>
  typename Request::Response ask(Node& node, Request request) {
    std::optional<typename Request::Response> answer;
    node.quorum->handle(std::move(request), Request::max_version,
                        [&](typename Request::Response response) { answer = std::move(response); });
    EXPECT_TRUE(world.run_until([&] { return answer.has_value(); }));
    return answer.value();
  }
  // Whether every running node comes to have just these voters.
  bool comes_to_have_voters(const std::vector<Node*>& voters) {
    const auto has_them = [&](Node& node) {
      return !node.running() ||
             (node.quorum->kraft_version() == 1 && node.quorum->voters().size() == voters.size() &&
              std::ranges::all_of(voters,
                                  [&](Node* voter) { return node.quorum->voters().contains(voter->key()); }));
    };
    return world.run_until([&] { return std::ranges::all_of(nodes, has_them); }, 10s);
  }
  void start_all() {
    for (Node& node : nodes) {
      if (!node.running()) node.start();
    }
  }
  // The one of the latest epoch, if several believe that they lead.
  Node* leader() {
    Node* latest = nullptr;
    for (Node& node : nodes) {
      if (node.leads() &&
          (latest == nullptr || node.quorum->leadership().epoch > latest->quorum->leadership().epoch)) {
        latest = &node;
      }
    }
    return latest;
  }
  Node& other_voter_than(const Node& node) { return nodes[node.id == NodeId(1) ? 1 : 0]; }
  // Of three.
  Node& third_voter(const Node& one, const Node& other) { return nodes[5 - one.id.value - other.id.value]; }

  Result<Offset> append(Node& node) {
    const Bytes values[] = {Bytes::copy_of(fmt::format("a{}", ++appends)), Bytes::copy_of("b")};
    return node.quorum->append(node.quorum->leadership().epoch, values);
  }
  // Whether a leader emerges, and a new record reaches every running node.
  bool commits(Duration limit = 20s) {
    const Instant deadline = world.now() + limit;
    while (world.now() < deadline &&
           world.run_until([&] { return leader() != nullptr; }, deadline - world.now())) {
      const Result<Offset> offset = append(*leader());
      const auto everywhere = [&] {
        return offset && std::ranges::all_of(
                             nodes, [&](Node& node) { return !node.running() || node.delivered > *offset; });
      };
      if (world.run_until(everywhere, std::min<Duration>(1s, deadline - world.now()))) return true;
    }
    return false;
  }
  void isolate(const Node& node) {
    for (const Node& other : nodes) {
      if (&other != &node) world.cut(node.machine.host(), other.machine.host());
    }
  }

  sim::World world;
  History history;
  std::deque<Node> nodes;
  int appends = 0;
};

}  // namespace skidway::raft
