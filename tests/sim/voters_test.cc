// The voters change while faults strike, and a quorum that is gone for good is rebuilt.

#include <gtest/gtest.h>

#include "node/quorum_recovery.h"
#include "protocol/messages/add_raft_voter_request.h"
#include "protocol/messages/describe_quorum_request.h"
#include "protocol/messages/remove_raft_voter_request.h"
#include "protocol/messages/update_features_request.h"
#include "sim/nemesis.h"
#include "sim/probes.h"
#include "sim/runtime/dying_disk.h"
#include "sim/workload.h"

namespace skidway::sim {
namespace {

using runtime::Task;
using Voters = std::map<NodeId, Uuid>;

constexpr std::string_view probes[] = {
    "Adding voter",        "Removing voter",        "Raising kraft.version",
    "hands the lead over", "Replacing this node's", "Loaded the leader's snapshot",
};

// Takes some controllers out of the quorum and puts them back, again and again, through any broker.
class Operator {
 public:
  Operator(World& world, Cluster& cluster, std::vector<NodeId> movable)
      : world_(world),
        cluster_(cluster),
        loop_(world.add_machine("quorum operator").add_loop()),
        brokers_(cluster.broker_endpoints()),
        route_(loop_, brokers_),
        movable_(std::move(movable)) {
    tasks_.spawn(run());
  }

  // From now on it only adds. The others must see to themselves.
  bool restores_all_voters() {
    removes_ = false;
    return world_.run_until([&] { return whole_; });
  }

 private:
  Uuid directory_of(NodeId id) {
    const auto meta = config::read_properties(cluster_.machine(id.value - 1).disk(), "/data/meta.properties");
    return meta && meta->contains("directory.id") ? Uuid::parse(meta->at("directory.id")).value_or(Uuid())
                                                  : Uuid();
  }

  Task<Voters> describe() {
    const protocol::DescribeQuorumRequest request{{{"__cluster_metadata", {{0}}}}};
    const auto answer = co_await route_.ask_around(request);
    Voters voters;
    if (!answer) co_return voters;
    for (const auto& voter : answer->topics.at(0).partitions.at(0).current_voters)
      voters[voter.replica_id] = voter.replica_directory_id;
    co_return voters;
  }

  Task<> run() {
    while (true) {
      co_await runtime::sleep(loop_, loop_.random().between(0ms, 500ms));
      const Voters voters = co_await describe();
      if (voters.empty()) continue;
      whole_ = !removes_ && std::cmp_equal(voters.size(), cluster_.layout().controllers) &&
               std::ranges::all_of(
                   voters, [this](const auto& voter) { return voter.second == directory_of(voter.first); });
      const NodeId id = movable_[loop_.random().below(movable_.size())];
      if (voters.begin()->second.is_zero()) {
        const protocol::UpdateFeaturesRequest request{.feature_updates = {{"kraft.version", 1}}};
        if (!removes_ || loop_.random().one_in(10)) std::ignore = co_await route_.ask_around(request);
      } else if (!voters.contains(id)) {
        const protocol::AddRaftVoterRequest request{
            std::nullopt, 1000, id, directory_of(id), {{"CONTROLLER", fmt::format("node{}", id), 9093}}};
        std::ignore = co_await route_.ask_around(request);
      } else if (removes_) {
        const protocol::RemoveRaftVoterRequest request{std::nullopt, id, voters.at(id)};
        std::ignore = co_await route_.ask_around(request);
      }
    }
  }

  World& world_;
  Cluster& cluster_;
  runtime::Loop& loop_;
  std::vector<Endpoint> brokers_;
  Route route_;
  std::vector<NodeId> movable_;
  bool removes_ = true;
  bool whole_ = false;
  runtime::TaskScope tasks_;
};

void change_voters_under_faults(World& world) {
  runtime::Random& random = world.random();
  Layout layout = Layout::any(world);
  layout.controllers = random.one_in(2) ? 4 : 5;
  layout.settings["metadata.log.max.record.bytes.between.snapshots"] = random.one_in(2) ? "3000" : "1000000";
  Cluster cluster(world, layout);
  Workload workload(world, cluster.broker_endpoints(), 2);
  ASSERT_TRUE(workload.makes_progress(1));

  // Three stay, so that the one disk that may be wiped is never needed for a majority.
  std::vector<NodeId> movable;
  const auto first = static_cast<int>(random.below(layout.controllers));
  for (int i = 3; i < layout.controllers; ++i) movable.emplace_back((first + i) % layout.controllers + 1);
  Operator quorum_operator(world, cluster, movable);
  Nemesis(world, cluster, true).rage(3s);
  cluster.keep_running();
  ASSERT_TRUE(workload.makes_progress(5));
  EXPECT_TRUE(quorum_operator.restores_all_voters());
  EXPECT_TRUE(workload.finish());

  constexpr std::string_view leading = "Leading the quorum in epoch ";
  std::set<std::string_view> epochs;
  for (const std::string_view line : world.log_lines()) {
    const size_t at = line.find(leading);
    EXPECT_TRUE(at == std::string_view::npos || epochs.insert(line.substr(at)).second) << "twice: " << line;
  }
}

TEST(Voters, ChangeUnderFaultsAndLoseNothing) {
  for_each_seed_reaching(probes, 40, 40, change_voters_under_faults);
}

Result<> recover_on(World& world, Cluster& cluster, int node, runtime::Disk& disk) {
  auto recovery = SKIDWAY_TRY(node::QuorumRecovery::plan(disk, cluster.settings_of(node), {}));
  return recovery.run(world.random(), 0);
}

int leader_of_the_quorum(const World& world) {
  int node = -1;
  for (const std::string& line : world.log_lines()) {
    if (line.contains("Leading the quorum")) node = line.at(line.find("node") + 4) - '1';
  }
  return node;
}

TEST(Recovery, FromOneNodeOfThreeLosesNothingThoughItsPowerIsCutAtEveryStep) {
  for_each_seed(4, [](World& world) {
    Cluster cluster(world, {.static_voters = world.random().one_in(2)});
    Workload workload(world, cluster.broker_endpoints(), 3);
    ASSERT_TRUE(workload.makes_progress(30));
    const int survivor = leader_of_the_quorum(world);
    cluster.kill(survivor);
    for (const int step : {1, 2}) cluster.wipe((survivor + step) % 3);

    SimDisk& disk = cluster.machine(survivor).disk();
    disk.sync_everything();
    for (int changes = 0, finished = 0; finished == 0; ++changes) {
      ASSERT_LT(changes, 200);
      DyingDisk dying(disk, changes);
      finished = recover_on(world, cluster, survivor, dying) ? 1 : 0;
      disk.failing = disk.failing_syncs = false;
      disk.cut_power();
    }
    for (const int step : {0, 1, 2}) cluster.start((survivor + step) % 3);
    ASSERT_TRUE(workload.makes_progress(5));
    EXPECT_TRUE(Operator(world, cluster, {NodeId(1), NodeId(2), NodeId(3)}).restores_all_voters());
    EXPECT_TRUE(workload.finish());
  });
}

// The copy has an ISR, leader epochs, broker epochs and producer ids that are all out of date.
TEST(Recovery, FromACopyThatIsFarBehindTheBrokersCostsNoRecord) {
  for_each_seed(6, [](World& world) {
    Cluster cluster(world, {.brokers = 3, .static_voters = world.random().one_in(2)});
    Workload workload(world, cluster.broker_endpoints(), 3);
    ASSERT_TRUE(workload.makes_progress(5));
    cluster.kill(0);
    for (const int broker : world.random().one_in(2) ? std::vector{3, 4} : std::vector<int>()) {
      cluster.kill(broker);
      ASSERT_TRUE(workload.makes_progress(20));
      cluster.start(broker);
      world.run_for(2s);
    }
    // It falls out of every ISR, and is the first to be back.
    cluster.machine(5).frozen = true;
    ASSERT_TRUE(workload.makes_progress(20));
    const std::vector<Endpoint> brokers = cluster.broker_endpoints();
    Route route(world.add_machine("visitor").add_loop(), brokers);
    const Route::TopicMetadata before = world.finish(route.describe());
    for (const int controller : {1, 2}) cluster.wipe(controller);
    ASSERT_TRUE(workload.makes_progress(20));
    const Result<> recovered = recover_on(world, cluster, 0, cluster.machine(0).disk());
    ASSERT_TRUE(recovered) << recovered.error().message;

    // One that has registered since the copy, or holds a newer topic, has to start again.
    for (const int broker : {3, 4, 5}) {
      cluster.allow_giving_up(broker);
      cluster.machine(broker).frozen = true;
    }
    cluster.keep_running();
    cluster.start(0);
    cluster.machine(5).frozen = false;
    world.run_for(3s);
    for (const int broker : {3, 4}) cluster.machine(broker).frozen = false;
    world.run_for(3s);
    EXPECT_TRUE(workload.makes_progress(50));
    const Route::TopicMetadata after = world.finish(route.describe());
    for (size_t index = 0; index < after.partitions.size(); ++index)
      EXPECT_GT(after.partitions[index].leader_epoch, before.partitions[index].leader_epoch);
    EXPECT_EQ(world.times_logged("loses committed records"), 0);
    EXPECT_GT(world.times_logged("is the most complete"), 0);
  });
}

}  // namespace
}  // namespace skidway::sim
