#include "sim/reshuffler.h"

#include "metadata/image.h"
#include "protocol/messages/alter_partition_reassignments_request.h"
#include "protocol/messages/describe_balance_request.h"
#include "protocol/messages/incremental_alter_configs_request.h"
#include "protocol/messages/set_broker_duty_request.h"
#include "protocol/messages/set_replica_count_request.h"

namespace skidway::sim {
namespace {

using runtime::Task;

constexpr std::array topics = {payments_topic, payments_topic, "accounts", "events", "__consumer_offsets"};

protocol::IncrementalAlterConfigsRequest setting(int8_t type, std::string name, std::string key,
                                                 std::string value) {
  return {.resources = {{type, std::move(name), {{std::move(key), 0, std::move(value)}}}}};
}

protocol::IncrementalAlterConfigsRequest cluster_setting(std::string key, std::string value) {
  return setting(metadata::ConfigResource::broker, "", std::move(key), std::move(value));
}

}  // namespace

Reshuffler::Reshuffler(World& world, std::vector<Endpoint> brokers, std::vector<NodeId> ids)
    : world_(world),
      loop_(world.add_machine("reshuffler").add_loop()),
      brokers_(std::move(brokers)),
      ids_(std::move(ids)),
      route_(loop_, brokers_, 0) {
  task_.spawn(meddle());
}

// Never one alone, since the simulator may wipe a disk.
std::vector<NodeId> Reshuffler::some_brokers() {
  std::vector<NodeId> left = ids_;
  std::vector<NodeId> chosen;
  for (uint64_t count = 2 + loop_.random().below(3); count > 0; --count) {
    const auto next = left.begin() + static_cast<ptrdiff_t>(loop_.random().below(left.size()));
    chosen.push_back(*next);
    left.erase(next);
  }
  return chosen;
}

Task<> Reshuffler::meddle() {
  runtime::Random& random = loop_.random();
  while (true) {
    co_await runtime::sleep(loop_, random.between(0ms, random.one_in(3) ? 3s : 200ms));
    const std::string topic = topics[random.below(topics.size())];
    const std::string side = random.one_in(2) ? "leader" : "follower";
    const uint64_t draw = random.below(16);
    if (draw < 10) {
      const auto index = static_cast<int32_t>(topic == payments_topic ? random.below(3) : 0);
      protocol::AlterPartitionReassignmentsRequest request{.topics = {{topic, {{index, some_brokers()}}}}};
      co_await route_.ask_around(request);
      if (draw >= 3) continue;
      request.topics[0].partitions[0].replicas.reset();
      co_await route_.ask_around(request);
    } else if (draw < 12) {
      const protocol::SetBrokerDutyRequest request{
          some_brokers().front(), static_cast<int8_t>(random.one_in(2) ? 0 : random.below(3))};
      co_await route_.ask_around(request);
    } else if (draw < 13) {
      const protocol::SetReplicaCountRequest request{topic, static_cast<int16_t>(some_brokers().size())};
      co_await route_.ask_around(request);
    } else {
      const auto request = draw == 13   ? cluster_setting("balancer.running", "true")
                           : draw == 14 ? cluster_setting(side + ".replication.throttled.rate",
                                                          random.one_in(2) ? "100000" : "300000")
                                        : setting(metadata::ConfigResource::topic, topic,
                                                  side + ".replication.throttled.replicas", "*");
      co_await route_.ask_around(request);
    }
  }
}

Task<> Reshuffler::settle() {
  const auto error_of = [](const auto& response) { return response.error_code; };
  const auto first_error = [](const auto& response) { return response.responses.at(0).error_code; };
  // A broker may still be forwarding an earlier request.
  co_await runtime::sleep(loop_, 5s);
  for (bool even = false; !even;) {
    for (const NodeId id : ids_) {
      const protocol::SetBrokerDutyRequest request{id};
      co_await route_.insist(request, error_of);
    }
    // Producers alone write more than the throttles let through.
    for (const char* key : {"leader.replication.throttled.rate", "follower.replication.throttled.rate",
                            "balancer.bytes.per.second"}) {
      const auto lift = cluster_setting(key, "10000000");
      co_await route_.insist(lift, first_error);
    }
    const auto start = cluster_setting("balancer.running", "true");
    co_await route_.insist(start, first_error);
    co_await runtime::sleep(loop_, 2s);
    const protocol::DescribeBalanceRequest question;
    const protocol::DescribeBalanceResponse balance = co_await route_.insist(question, error_of);
    const auto [fewest, most] =
        std::ranges::minmax(balance.brokers, {}, [](const auto& load) { return load.replicas; });
    even = !balance.running && balance.moves.empty() &&
           most.replicas - fewest.replicas <= std::max(2, most.replicas / 10);
    awaited_ = fmt::format("{} moves, with {} to {} replicas on a broker: {}", balance.moves.size(),
                           fewest.replicas, most.replicas, balance.obstacle.value_or("no obstacle"));
  }
  settled_ = true;
}

testing::AssertionResult Reshuffler::finish() {
  task_.cancel();
  task_.spawn(settle());
  if (world_.run_until([this] { return settled_; }, 120s)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "two minutes were not enough for " << awaited_;
}

}  // namespace skidway::sim
