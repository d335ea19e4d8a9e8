// A classic group, a consumer group and one that keeps changing its protocol, under every fault.
#include <deque>

#include "protocol/messages/create_topics_request.h"
#include "sim/group_member.h"
#include "sim/nemesis.h"
#include "sim/seeds.h"

namespace skidway::sim {
namespace {

using Protocol = SimulatedGroup::Protocol;

constexpr std::string_view probes[] = {"did not commit", "moves to the classic protocol",
                                       "moves to the consumer protocol", "sent no heartbeat within",
                                       "did not join again in time"};

runtime::Task<bool> create_topic(Route* route) {
  protocol::CreateTopicsRequest request{.timeout_ms = 1000};
  request.topics.push_back({payments_topic, group_partitions, 1});
  const auto answer = co_await route->ask_around(std::move(request));
  const protocol::ErrorCode error =
      answer ? answer->topics.at(0).error_code : protocol::ErrorCode::request_timed_out;
  co_return error == protocol::ErrorCode::none || error == protocol::ErrorCode::topic_already_exists;
}

// Until every partition of every group has had its offset confirmed and committed anew.
void expect_progress(World& world, std::span<SimulatedGroup> groups) {
  std::vector<int64_t> since;
  for (SimulatedGroup& group : groups) since.push_back(group.ledger.tick());
  for (size_t i = 0; i < groups.size(); ++i) {
    const GroupLedger& ledger = groups[i].ledger;
    for (int32_t partition = 0; partition < group_partitions; ++partition) {
      const auto advanced = [&] {
        return ledger.confirmed[partition] > since[i] && ledger.newest(partition) > since[i];
      };
      ASSERT_TRUE(world.run_until(advanced, 90s)) << "in group " << groups[i].id << ", partition "
                                                  << partition << " has no owner, or has lost a commit";
    }
  }
}

// Returns how often a former owner was refused.
int run_groups_under_faults(World& world) {
  runtime::Random& random = world.random();
  Layout layout = Layout::any(world);
  const std::string session = std::to_string(group_session.count());
  layout.settings = {{"group.min.session.timeout.ms", session},
                     {"group.consumer.min.session.timeout.ms", session},
                     {"group.consumer.session.timeout.ms", session},
                     {"group.consumer.min.heartbeat.interval.ms", "200"},
                     {"group.consumer.heartbeat.interval.ms", "200"},
                     {"group.consumer.assignment.interval.ms", random.one_in(2) ? "0" : "1000"},
                     {"group.consumer.assignors", random.one_in(3) ? "range" : "uniform"},
                     {"group.initial.rebalance.delay.ms", random.one_in(2) ? "0" : "500"},
                     {"offsets.topic.num.partitions", random.one_in(2) ? "1" : "3"},
                     {"offsets.commit.timeout.ms", "2000"},
                     {"replica.lag.time.max.ms", random.one_in(2) ? "1500" : "30000"},
                     {"log.dir.failure.timeout.ms", "3000"},
                     {"leader.imbalance.check.interval.seconds", "3"}};
  Cluster cluster(world, layout);
  const std::vector<Endpoint> brokers = cluster.broker_endpoints();
  runtime::Loop& loop = world.add_machine("consumers").add_loop();
  for (Route route(loop, brokers); !world.finish(create_topic(&route));) world.run_for(100ms);

  std::array<SimulatedGroup, 3> groups{
      {{"old", Protocol::classic}, {"new", Protocol::consumer}, {"mixed", Protocol::either}}};
  std::deque<GroupMember> members;
  runtime::TaskScope running;
  for (SimulatedGroup& group : groups) {
    for (const auto& instance_id : std::array<std::optional<std::string>, 3>{"static"})
      running.spawn(members.emplace_back(loop, brokers, group, instance_id).run());
  }
  expect_progress(world, groups);

  Nemesis(world, cluster, true).rage(6s);
  cluster.keep_running();
  expect_progress(world, groups);
  return std::ranges::min(groups, {}, [](const auto& group) { return group.ledger.refused_former_owners; })
      .ledger.refused_former_owners;
}

TEST(Groups, KeepOneOwnerAndEveryCommitUnderFaults) {
  std::map<std::string_view, std::ptrdiff_t> reached;
  int seeds = 0;
  for_each_seed(100, [&](World& world) {
    reached["a former owner's commit, in every group"] += run_groups_under_faults(world);
    ++seeds;
    for (const std::string_view probe : probes) reached[probe] += world.times_logged(probe);
  });
  for (const auto& [probe, count] : reached)
    EXPECT_TRUE(count > 0 || seeds < 30) << "no seed reached: " << probe;
}

}  // namespace
}  // namespace skidway::sim
