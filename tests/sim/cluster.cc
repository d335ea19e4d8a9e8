#include "sim/cluster.h"

#include <gtest/gtest.h>

#include <ranges>

namespace skidway::sim {
namespace {

constexpr uint16_t client_port = 9092;

std::string host_of(int node) { return fmt::format("node{}", node + 1); }

}  // namespace

Cluster::Cluster(World& world, Layout layout) : world_(world), layout_(std::move(layout)) {
  for (int node = 0; node < layout_.controllers + layout_.brokers; ++node) {
    nodes_.push_back({world.add_machine(host_of(node))});
    for (const char* directory : {first_directory, second_directory})
      volume(node, directory).capacity = layout_.capacity;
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
  if (node >= layout_.controllers)
    properties.insert(layout_.broker_settings.begin(), layout_.broker_settings.end());
  properties.insert({
      {"node.id", std::to_string(node + 1)},
      {"process.roles", roles},
      {"listeners", listeners},
      {"controller.listener.names", "CONTROLLER"},
      {layout_.static_voters ? "controller.quorum.voters" : "controller.quorum.bootstrap.servers", quorum},
      {"log.dirs", layout_.two_directories && is_broker(node)
                       ? fmt::format("{},{}", first_directory, second_directory)
                       : first_directory},
      {"offsets.topic.num.partitions", "3"},
  });
  return config::Settings::from(properties).value();
}

void Cluster::start(int node) {
  Member& member = nodes_[node];
  member.may_give_up = member.machine.disk().failing || member.machine.disk().failing_syncs;
  node::Resources resources{member.machine.add_loop()};
  // The number of loops differs from run to run, as it may when a node moves to another machine.
  for (uint64_t loops = 1 + world_.random().below(3); loops > 0; --loops) {
    resources.data_loops.push_back(&member.machine.add_loop());
  }
  member.process = std::make_unique<node::Node>(std::move(resources), settings_of(node),
                                                [this, node](Result<> outcome) { on_ended(node, outcome); });
}

// What a node with a faulty directory is meant to stop for.
bool Cluster::is_excused(int node, const Error& error) {
  if (layout_.two_directories && error.message.contains("could not tell the controller")) return true;
  // Formatting needs every directory.
  const bool unformatted =
      !machine(node).disk().exists(fmt::format("{}/meta.properties", second_directory)) ||
      !machine(node).disk().exists(fmt::format("{}/meta.properties", first_directory));
  if (layout_.two_directories && unformatted && error.message.contains(second_directory)) return true;
  // A start needs some room; a node that has started must do without.
  for (const std::string& line : world_.log_lines() | std::views::reverse) {
    if (!line.contains(host_of(node) + " ")) continue;
    if (line.contains("lifecycle: registered") || line.contains("is ready")) return false;
    if (line.contains("starts as node")) return error.kind == Failure::no_space;
  }
  return false;
}

void Cluster::on_ended(int node, const Result<>& outcome) {
  Member& member = nodes_[node];
  if (!outcome && !member.may_give_up && !is_excused(node, outcome.error()))
    ADD_FAILURE() << host_of(node) << " gave up: " << outcome.error().message;
  // It cannot be destroyed from within its own turn.
  world_.after(0s, lifetime_.guard([this, node, ended = member.machine.run()] {
    if (machine(node).run() != ended) return;
    kill(node);
    if (keep_running_ && !testing::Test::HasFailure()) start(node);
  }));
}

void Cluster::kill(int node) {
  machine(node).kill([&] { nodes_[node].process.reset(); });
}

void Cluster::cut_power(int node) {
  machine(node).cut_power([&] { nodes_[node].process.reset(); });
}

void Cluster::begin_stop(int node) { nodes_[node].process->stop(); }

void Cluster::stop(int node) {
  begin_stop(node);
  EXPECT_TRUE(world_.run_until([&] { return !running(node); })) << host_of(node) << " does not stop";
}

void Cluster::fail_disk(int node, bool only_syncs) {
  (only_syncs ? machine(node).disk().failing_syncs : machine(node).disk().failing) = true;
  nodes_[node].may_give_up = true;
}

void Cluster::mend_disk(int node) {
  machine(node).disk().failing = machine(node).disk().failing_syncs = false;
  for (const char* directory : {first_directory, second_directory})
    volume(node, directory) = {.capacity = layout_.capacity};
}

void Cluster::wipe(int node) {
  cut_power(node);
  machine(node).disk().wipe();
}

}  // namespace skidway::sim
