#include "sim/cluster.h"

#include <gtest/gtest.h>

namespace skidway::sim {
namespace {

constexpr uint16_t client_port = 9092;

std::string host_of(int node) { return fmt::format("node{}", node + 1); }

}  // namespace

Cluster::Cluster(World& world, Layout layout) : world_(world), layout_(std::move(layout)) {
  for (int node = 0; node < layout_.controllers + layout_.brokers; ++node) {
    nodes_.push_back({world.add_machine(host_of(node))});
  }
  for (int node = 0; node < size(); ++node) start(node);
}

std::vector<Endpoint> Cluster::broker_endpoints() const {
  std::vector<Endpoint> endpoints;
  for (int node = 0; node < size(); ++node) {
    if (is_broker(node)) endpoints.push_back({host_of(node), client_port});
  }
  return endpoints;
}

config::Settings Cluster::settings_of(int node) const {
  std::string roles, listeners, quorum;
  const auto add = [](std::string& list, const std::string& item) {
    list += (list.empty() ? "" : ",") + item;
  };
  if (is_broker(node)) {
    add(roles, "broker");
    add(listeners, fmt::format("PLAINTEXT://{}:{}", host_of(node), client_port));
  }
  if (node < layout_.controllers) {
    add(roles, "controller");
    add(listeners, fmt::format("CONTROLLER://{}:9093", host_of(node)));
  }
  for (int voter = 0; voter < layout_.controllers; ++voter) {
    add(quorum,
        fmt::format("{}{}:9093", layout_.static_voters ? fmt::format("{}@", voter + 1) : "", host_of(voter)));
  }
  config::Properties properties = layout_.settings;
  properties.insert({
      {"node.id", std::to_string(node + 1)},
      {"process.roles", roles},
      {"listeners", listeners},
      {"controller.listener.names", "CONTROLLER"},
      {layout_.static_voters ? "controller.quorum.voters" : "controller.quorum.bootstrap.servers", quorum},
      {"log.dirs", "/data"},
      {"offsets.topic.num.partitions", "3"},
  });
  return config::Settings::from(properties).value();
}

void Cluster::start(int node) {
  Member& member = nodes_[node];
  member.ended = false;
  node::Resources resources{member.machine.add_loop()};
  // The number of loops differs from run to run, as it may when a node moves to another machine.
  for (uint64_t loops = 1 + world_.random().below(3); loops > 0; --loops) {
    resources.data_loops.push_back(&member.machine.add_loop());
  }
  member.process =
      std::make_unique<node::Node>(std::move(resources), settings_of(node), [&member](Result<> outcome) {
        member.ended = true;
        if (!outcome) ADD_FAILURE() << member.machine.host() << " gave up: " << outcome.error().message;
      });
}

void Cluster::kill(int node) {
  machine(node).kill([&] { nodes_[node].process.reset(); });
}

void Cluster::cut_power(int node) {
  machine(node).cut_power([&] { nodes_[node].process.reset(); });
}

void Cluster::stop(int node) {
  nodes_[node].process->stop();
  EXPECT_TRUE(world_.run_until([&] { return nodes_[node].ended; })) << host_of(node) << " does not stop";
  kill(node);
}

}  // namespace skidway::sim
