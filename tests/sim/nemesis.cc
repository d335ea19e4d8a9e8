#include "sim/nemesis.h"

#include "protocol/messages/alter_replica_log_dirs_request.h"

namespace skidway::sim {

void Nemesis::strike() {
  if (cluster_.layout().two_directories) move_replicas();
  const int node = any_node();
  const uint64_t draw = world_.random().below(20);
  const std::string deed = draw < 8    ? hit_process(node)
                           : draw < 10 ? hit_everything()
                           : draw < 14 ? hit_disk(node)
                                       : hit_network(node);
  world_.log(Severity::info, fmt::format("FAULT {}: {}", cluster_.machine(node).host(), deed));
}

std::string Nemesis::hit_process(int node) {
  Machine& machine = cluster_.machine(node);
  if (!cluster_.running(node)) cluster_.start(node);
  switch (world_.random().below(6)) {
    case 0:
      machine.frozen = true;
      return "frozen";
    case 1:
      machine.clock_error = world_.random().between(-10min, 10min);
      return "its clock jumps";
    case 2:
      cluster_.begin_stop(node);
      return "told to stop";
    case 3:
      if (!syncs_ && !may_lose_a_copy()) break;
      cluster_.cut_power(node);
      return "loses power";
    default:
      break;
  }
  cluster_.kill(node);
  if (world_.random().one_in(2)) return "killed";
  cluster_.start(node);
  return "killed, and back at once";
}

std::string Nemesis::hit_everything() {
  for (int node = 0; node < cluster_.size(); ++node) {
    cluster_.machine(node).disk().loses_all_unsynced = world_.random().one_in(2);
    syncs_ ? cluster_.cut_power(node) : cluster_.kill(node);
  }
  return syncs_ ? "all nodes lose power" : "all nodes are killed";
}

std::string Nemesis::hit_disk(int node) {
  Machine& machine = cluster_.machine(node);
  if (cluster_.layout().two_directories) {
    to_restart_.insert(node);
    if (world_.random().one_in(2)) return hit_second_directory(node);
  }
  if (cluster_.layout().capacity && world_.random().one_in(2)) return fill_disk(node);
  switch (world_.random().below(5)) {
    case 0:
      cluster_.fail_disk(node, world_.random().one_in(2));
      return "its disk fails";
    case 1:
      machine.pool_delay = 40s;
      return "its disk hangs";
    case 2:
      if (!may_lose_a_copy()) break;
      cluster_.wipe(node);
      return "wiped";
    default:
      break;
  }
  machine.pool_delay = world_.random().between(20ms, 1s);
  return "its disk is slow";
}

std::string Nemesis::hit_second_directory(int node) {
  SimDisk::Volume& volume = cluster_.volume(node, second_directory);
  switch (world_.random().below(3)) {
    case 0:
      volume.failing = true;
      return "its second directory fails";
    case 1:
      volume.unreadable = true;
      return "its second directory cannot be read";
    default:
      volume.hanging = true;
      return "its second directory hangs";
  }
}

// It is no fault, but the next one should find some under way.
void Nemesis::move_replicas() {
  runtime::Random& random = world_.random();
  if (operators_.empty()) {
    runtime::Loop& loop = world_.add_machine("nemesis").add_loop();
    for (const Endpoint& broker : cluster_.broker_endpoints())
      operators_.emplace_back(loop, broker, "nemesis");
  }
  protocol::AlterReplicaLogDirsRequest request{.dirs = {{first_directory}, {second_directory}}};
  for (const char* topic : {"payments", "accounts", "events", "__consumer_offsets"})
    request.dirs[random.below(2)].topics.push_back({topic, {static_cast<int32_t>(random.below(2))}});
  operators_[random.below(operators_.size())].send(std::move(request), 1s, [](const auto& /*answer*/) {});
  world_.run_for(random.between(0ms, 60ms));
}

std::string Nemesis::fill_disk(int node) {
  const bool second = cluster_.layout().two_directories && world_.random().one_in(2);
  const char* directory = second ? second_directory : first_directory;
  SimDisk::Volume& volume = cluster_.volume(node, directory);
  if (world_.random().one_in(2)) {
    volume.foreign_bytes = *volume.capacity;
    return fmt::format("{} is filled, and so is all that is freed there", directory);
  }
  volume.foreign_bytes +=
      cluster_.machine(node).disk().space(directory).value_or(runtime::Space()).free_bytes;
  return fmt::format("{} is filled", directory);
}

std::string Nemesis::hit_network(int node) {
  const std::string& host = cluster_.machine(node).host();
  switch (world_.random().below(6)) {
    case 0:
      world_.reset_connections(host);
      return "its connections are reset";
    case 1:
      world_.longest_latency = world_.random().between(5ms, 200ms);
      return "the network is slow";
    default:
      break;
  }
  const bool isolated = world_.random().one_in(2);
  const uint64_t ways = world_.random().below(4);
  for (int step = 1; step < cluster_.size(); ++step) {
    if (!isolated && step > 1) break;
    const std::string& other = cluster_.machine((node + step) % cluster_.size()).host();
    if (ways != 0) world_.cut_one_way(host, other);
    if (ways != 1) world_.cut_one_way(other, host);
  }
  return fmt::format("{} {}",
                     ways == 0   ? "cannot hear"
                     : ways == 1 ? "cannot reach"
                                 : "is cut off from",
                     isolated ? "all others" : "the next");
}

void Nemesis::rage(Duration longest_calm) {
  runtime::Random& random = world_.random();
  const Instant end = world_.now() + 60s;
  for (int faults = 0; faults < 10 || world_.now() < end; ++faults) {
    strike();
    world_.run_for(random.between(0ms, random.one_in(3) ? 5s : 200ms));
    relent(random.one_in(2) ? 1 : 2);
    world_.run_for(random.between(0ms, random.one_in(2) ? longest_calm : 100ms));
  }
  relent(1);
}

void Nemesis::relent(uint64_t odds) {
  runtime::Random& random = world_.random();
  if (random.one_in(odds)) world_.heal();
  for (int node = 0; node < cluster_.size(); ++node) {
    if (!random.one_in(odds)) continue;
    cluster_.machine(node).frozen = false;
    cluster_.machine(node).pool_delay = Machine::usual_pool_delay;
    cluster_.mend_disk(node);
    if (to_restart_.contains(node) && random.one_in(odds)) {
      to_restart_.erase(node);
      if (cluster_.running(node)) cluster_.kill(node);
    }
    if (!cluster_.running(node)) cluster_.start(node);
  }
}

}  // namespace skidway::sim
