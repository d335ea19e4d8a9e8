// An operator who keeps changing min.insync.replicas, under every fault that the simulator has.

#include <gtest/gtest.h>

#include <algorithm>

#include "config/changes.h"
#include "protocol/messages/describe_configs_request.h"
#include "protocol/messages/incremental_alter_configs_request.h"
#include "sim/nemesis.h"
#include "sim/seeds.h"
#include "sim/workload.h"

namespace skidway::sim {
namespace {

using config::Operation;
using protocol::ErrorCode;
using runtime::Task;

constexpr int8_t topic_resource = 2;
constexpr int8_t broker_resource = 4;
// A list without an effect, in which each change leaves its number.
constexpr const char* list_key = "leader.replication.throttled.replicas";

class Operator {
 public:
  Operator(World& world, std::vector<Endpoint> brokers)
      : loop_(world.add_machine("operator").add_loop()), brokers_(std::move(brokers)) {}

  // The topic's minimum is 2, 3 or the cluster's, and the cluster's is 2 or 3.
  Task<> keep_changing() {
    Route route(loop_, brokers_);
    runtime::Random& random = loop_.random();
    for (int number = 0;; ++number) {
      const std::string mark = fmt::format("0:{}", number);
      const Operation operation = random.one_in(3) ? Operation::remove : Operation::set;
      protocol::IncrementalAlterConfigsRequest request;
      request.resources = {{topic_resource, payments_topic}, {broker_resource, ""}};
      request.resources[0].configs = {
          {"min.insync.replicas", std::to_underlying(operation), random.one_in(2) ? "2" : "3"},
          {list_key, std::to_underlying(Operation::append), mark}};
      request.resources[1].configs = {{"min.insync.replicas", 0, random.one_in(2) ? "2" : "3"}};
      const auto response = co_await route.ask_around(request);
      if (response && response->responses.at(0).error_code == ErrorCode::none) acknowledged_.push_back(mark);
      co_await runtime::sleep(loop_, random.between(0ms, 1s));
    }
  }

  // Ends once a broker shows every change that was acknowledged.
  Task<> find_changes() {
    Route route(loop_, brokers_, 0);
    protocol::DescribeConfigsRequest request;
    request.resources = {{topic_resource, payments_topic, std::vector<std::string>{list_key}}};
    const auto error_of = [this](const protocol::DescribeConfigsResponse& response) {
      if (response.results.at(0).error_code != ErrorCode::none) return response.results[0].error_code;
      const std::vector<std::string> marks = config::split_list(*response.results[0].configs.at(0).value);
      const auto is_there = [&](const std::string& mark) { return std::ranges::count(marks, mark) == 1; };
      return std::ranges::all_of(acknowledged_, is_there) ? ErrorCode::none : ErrorCode::invalid_config;
    };
    co_await route.insist(request, error_of);
  }

  size_t acknowledged() const { return acknowledged_.size(); }

 private:
  runtime::Loop& loop_;
  std::vector<Endpoint> brokers_;
  std::vector<std::string> acknowledged_;
};

TEST(ChangingSettings, LosesNoRecordAndNoChange) {
  for_each_seed(60, [](World& world) {
    Layout layout = Layout::any(world);
    layout.settings["replica.lag.time.max.ms"] = "1500";
    layout.settings["metadata.log.max.record.bytes.between.snapshots"] = "20000";
    Cluster cluster(world, layout);
    Workload workload(world, cluster.broker_endpoints(), 3);
    ASSERT_TRUE(workload.makes_progress(1));

    Operator admin(world, cluster.broker_endpoints());
    {
      runtime::TaskScope changing;
      changing.spawn(admin.keep_changing());
      ASSERT_TRUE(world.run_until([&] { return admin.acknowledged() > 0; }));
      Nemesis nemesis(world, cluster, true);
      for (int faults = 0; faults < 20; ++faults) {
        nemesis.strike();
        world.run_for(world.random().between(0ms, 4s));
        nemesis.relent(2);
      }
      nemesis.relent(1);
    }
    cluster.keep_running();
    ASSERT_TRUE(workload.makes_progress(5));
    EXPECT_TRUE(workload.finish());
    world.finish(admin.find_changes());
  });
}

}  // namespace
}  // namespace skidway::sim
