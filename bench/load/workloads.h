// The benchmarks' workloads, on librdkafka. Every record can be made again from its number, so what is read
// back is checked byte for byte. Any failure ends the program with a message.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace skidway::bench {

using ClientSettings = std::map<std::string, std::string>;

struct Workload {
  std::string bootstrap;
  std::string topic;
  int32_t partitions = 0;
  int64_t records = 0;  // Those that are measured; a few more go ahead of them.
  size_t record_bytes = 0;
  ClientSettings client_settings;  // For producers and consumers.
  ClientSettings producer_settings;

  // For `flood`.
  int32_t producers = 0;
  int64_t window = 0;  // The records that a producer may have unacknowledged.

  // For `pace`.
  int64_t records_per_second = 0;
  std::vector<int32_t> group_sizes;
  bool join_groups = true;  // Otherwise members share the partitions out by themselves.
};

// Called around the part that is to be measured, which leaves out connecting and reading back.
struct Stopwatch {
  std::function<void()> start;
  std::function<void()> stop;
};

// Produces as fast as the brokers acknowledge, and then reads everything back.
void flood(const Workload& workload, const Stopwatch& stopwatch);

// Produces keyed records at a fixed rate while groups read them. Returns, for every record and group, the
// milliseconds from when the record was due until the group had it.
std::vector<double> pace(const Workload& workload, const Stopwatch& stopwatch);

}  // namespace skidway::bench
