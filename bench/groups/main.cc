// Plays groups of consumers, as its only argument describes in JSON. It prints "connected", "formed" and
// "done", and after each waits for a line, so that its caller can read the brokers' clocks and memory.

#include <nlohmann/json.hpp>

#include <iostream>

#include "group.h"

namespace skidway::bench {

struct Job {
  std::string host;
  uint16_t port = 0;
  std::string topic;
  std::string protocol;
  int groups = 1;
  // These three are for each group, and the commits for each of its members.
  int members = 1;
  int rebalances = 0;
  int commits = 0;
  int pause_ms = 1;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Job, host, port, topic, protocol, groups, members, rebalances,
                                                commits, pause_ms)

namespace {

void announce(const char* event) {
  std::cout << event << std::endl;
  std::string reply;
  std::getline(std::cin, reply);
}

Task<> work(Group& group, const Job& job) {
  for (int number = 0; number < job.rebalances; ++number) co_await group.replace_member(number);
  co_await group.commit(job.commits);
}

Task<Result<>> play(cli::Brokers& brokers, Job job) {
  const Result<cli::Topic> topic = co_await brokers.existing_topic(job.topic);
  if (!topic) co_return std::unexpected(topic.error());
  std::deque<Group> groups;
  for (int number = 0; number < job.groups; ++number) {
    groups.emplace_back(brokers, *topic, fmt::format("{}-{}-{}", job.topic, job.protocol, number),
                        job.protocol == "classic", Millis(job.pause_ms));
    co_await groups.back().connect(job.members);
  }
  announce("connected");
  const auto settle = [](Group& group) { return group.settle(); };
  co_await for_all(brokers.loop(), groups, settle);
  announce("formed");
  const auto work_in = [&job](Group& group) { return work(group, job); };
  co_await for_all(brokers.loop(), groups, work_in);
  announce("done");
  if (job.commits > 0) {
    for (Group& group : groups) co_await group.check_offsets(job.commits);
  }
  co_return Result<>();
}

}  // namespace
}  // namespace skidway::bench

int main(int count, char** arguments) {
  using namespace skidway;
  if (count != 2) {
    std::cerr << "bench_groups takes one job in JSON. `make bench` runs it.\n";
    return 2;
  }
  const auto job = nlohmann::json::parse(arguments[1]).get<bench::Job>();
  linux::Process::raise_open_file_limit();
  const Result<> played = cli::with_brokers({.bootstrap_servers = {{job.host, job.port}}},
                                            [&](cli::Brokers& brokers) { return bench::play(brokers, job); });
  if (!played) std::cerr << "bench_groups: " << played.error().message << '\n';
  return played ? 0 : 1;
}
