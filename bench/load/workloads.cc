#include "workloads.h"

#include <algorithm>
#include <atomic>
#include <barrier>
#include <chrono>
#include <deque>
#include <numeric>
#include <thread>

#include "clients.h"
#include "records.h"

namespace skidway::bench {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr int64_t customers = 997;

int32_t partition_of(RecordId id, const Workload& workload) {
  return static_cast<int32_t>((id.producer + id.sequence) % workload.partitions);
}

// A record for each partition goes ahead, so that connections and producer ids are there at the start.
int64_t records_per_producer(const Workload& workload) {
  return workload.partitions + workload.records / workload.producers;
}

void read_back(const Workload& workload, const Records& records) {
  std::vector<int32_t> partitions(workload.partitions);
  std::iota(partitions.begin(), partitions.end(), 0);
  // With a shorter queue, librdkafka stops fetching for a second whenever it is full.
  Consumer consumer(workload, "read-back", partitions,
                    {{"check.crcs", "true"},
                     {"fetch.wait.max.ms", "10"},
                     {"queued.min.messages", "10000000"},
                     {"queued.max.messages.kbytes", "2000000"}});
  std::vector<int64_t> seen(static_cast<size_t>(workload.producers) * workload.partitions);
  std::string scratch;
  for (int64_t left = records_per_producer(workload) * workload.producers; left > 0; --left) {
    const Consumer::Message message = consumer.poll(30'000);
    if (!message) give_up("{} acknowledged records cannot be read back", left);
    const std::optional<RecordId> id = records.recognise(Consumer::value_of(message), scratch);
    if (!id || partition_of(*id, workload) != message->partition ||
        id->sequence / workload.partitions !=
            seen.at(id->producer * workload.partitions + message->partition)++) {
      give_up("offset {} of partition {} holds the wrong record", message->offset, message->partition);
    }
  }
}

// Members, each on a thread, that note when each record came.
class Group {
 public:
  Group(const Workload& workload, const Records& records, const std::string& name, int32_t size,
        int64_t total)
      : records_(records), partitions_(workload.partitions), arrivals_(total), read_per_customer_(customers) {
    for (int32_t member = 0; member < size; ++member) {
      std::vector<int32_t> share;
      for (int32_t partition = member; !workload.join_groups && partition < partitions_; partition += size) {
        share.push_back(partition);
      }
      // Frequent heartbeats only shorten the first rebalance.
      Consumer& consumer =
          members_.emplace_back(workload, name, share, ClientSettings{{"heartbeat.interval.ms", "1000"}});
      threads_.emplace_back([this, &consumer](const std::stop_token& stop) { read(consumer, stop); });
    }
  }

  bool settled() const {
    int total = 0;
    for (const Consumer& member : members_) {
      const int owned = member.owned_partitions();
      if (owned == 0) return false;
      total += owned;
    }
    return total == partitions_;
  }
  int64_t received() const { return received_; }
  Clock::time_point arrival(int64_t sequence) const { return arrivals_[sequence]; }

 private:
  void read(Consumer& consumer, const std::stop_token& stop) {
    std::string scratch;
    while (!stop.stop_requested()) {
      const Consumer::Message message = consumer.poll(100);
      if (!message) continue;
      const Clock::time_point now = Clock::now();
      const std::optional<RecordId> id = records_.recognise(Consumer::value_of(message), scratch);
      if (!id || id->sequence / customers != read_per_customer_[id->sequence % customers]++) {
        give_up("offset {} of partition {} is damaged or out of order", message->offset, message->partition);
      }
      arrivals_.at(id->sequence) = now;
      ++received_;
    }
  }

  const Records& records_;
  int32_t partitions_;
  std::vector<Clock::time_point> arrivals_;
  std::vector<std::atomic<int64_t>> read_per_customer_;
  std::atomic<int64_t> received_ = 0;
  std::deque<Consumer> members_;
  std::vector<std::jthread> threads_;
};

template <class Condition>
void wait_for_groups(const std::deque<Group>& groups, std::string_view what, Condition condition) {
  const Clock::time_point deadline = Clock::now() + 90s;
  while (!std::ranges::all_of(groups, condition)) {
    if (Clock::now() > deadline) give_up("the groups did not {}", what);
    std::this_thread::sleep_for(10ms);
  }
}

}  // namespace

void flood(const Workload& workload, const Stopwatch& stopwatch) {
  const Records records(workload.record_bytes);
  std::barrier<> together(workload.producers + 1);
  const auto produce = [&](int32_t index) {
    Producer producer(workload);
    std::string value;
    const auto send = [&](int64_t from, int64_t to) {
      for (RecordId id{index, from}; id.sequence < to; ++id.sequence) {
        records.make(id, value);
        producer.send(partition_of(id, workload), {}, value);
        producer.wait_for_room(workload.window);
      }
      producer.flush();
      // Once to say that the part is done, and once to hear that the stopwatch has been pressed.
      together.arrive_and_wait();
      together.arrive_and_wait();
    };
    send(0, workload.partitions);
    send(workload.partitions, records_per_producer(workload));
  };

  std::vector<std::jthread> threads;
  for (int32_t index = 0; index < workload.producers; ++index) threads.emplace_back(produce, index);
  for (const auto* press : {&stopwatch.start, &stopwatch.stop}) {
    together.arrive_and_wait();
    (*press)();
    together.arrive_and_wait();
  }
  threads.clear();
  read_back(workload, records);
}

std::vector<double> pace(const Workload& workload, const Stopwatch& stopwatch) {
  const Records records(workload.record_bytes);
  const int64_t ahead = customers;
  const int64_t total = ahead + workload.records;
  std::deque<Group> groups;
  for (const int32_t size : workload.group_sizes) {
    groups.emplace_back(workload, records, fmt::format("{}-{}", workload.topic, groups.size()), size, total);
  }
  Producer producer(workload);
  wait_for_groups(groups, "share out the partitions", &Group::settled);

  Clock::time_point start;
  const auto due = [&](int64_t nth) {
    return start + Clock::duration(1s) * nth / workload.records_per_second;
  };
  const auto send = [&](int64_t from, int64_t to) {
    std::string value;
    start = Clock::now();
    for (int64_t sequence = from; sequence < to; ++sequence) {
      records.make({0, sequence}, value);
      std::this_thread::sleep_until(due(sequence - from));
      producer.send(RD_KAFKA_PARTITION_UA, fmt::format("customer-{}", sequence % customers), value);
      producer.take_acknowledgements();
    }
    producer.flush();
    wait_for_groups(groups, "get every record", [&](const Group& group) { return group.received() == to; });
  };
  send(0, ahead);
  stopwatch.start();
  send(ahead, total);
  stopwatch.stop();

  std::vector<double> latencies;
  for (const Group& group : groups) {
    for (int64_t nth = 0; nth < workload.records; ++nth) {
      latencies.push_back(static_cast<double>((group.arrival(ahead + nth) - due(nth)) / 1.0ms));
    }
  }
  return latencies;
}

}  // namespace skidway::bench
