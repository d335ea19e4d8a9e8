// Runs the workload that its only argument describes in JSON. It prints "start" and "stop" around the
// measured part, and after each waits for a line, so that its caller can read the brokers' clocks. Its last
// line is a JSON array of the latencies, if the workload has any.

#include <nlohmann/json.hpp>

#include <iostream>

#include "workloads.h"

namespace skidway::bench {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Workload, bootstrap, topic, partitions, records, record_bytes,
                                                client_settings, producer_settings, producers, window,
                                                records_per_second, group_sizes, join_groups)

namespace {

void announce(const char* event) {
  std::cout << event << std::endl;
  std::string reply;
  std::getline(std::cin, reply);
}

}  // namespace
}  // namespace skidway::bench

int main(int count, char** arguments) {
  using namespace skidway::bench;
  if (count != 2) {
    std::cerr << "bench_load takes one workload in JSON. `make bench` runs it.\n";
    return 2;
  }
  const auto workload = nlohmann::json::parse(arguments[1]).get<Workload>();
  const Stopwatch stopwatch{[] { announce("start"); }, [] { announce("stop"); }};
  std::vector<double> latencies;
  if (workload.records_per_second > 0) {
    latencies = pace(workload, stopwatch);
  } else {
    flood(workload, stopwatch);
  }
  std::cout << nlohmann::json(latencies) << '\n';
}
