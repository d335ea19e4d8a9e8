#include "node/formation.h"

#include <gtest/gtest.h>

#include <deque>

#include "metadata/records.h"
#include "protocol/messages/api_versions_request.h"
#include "protocol/messages/describe_cluster_request.h"
#include "raft/files.h"
#include "rpc/server.h"
#include "sim/runtime/dying_disk.h"
#include "sim/runtime/world.h"

namespace skidway::node {
namespace {

config::Settings settings_of(const std::string& text) {
  return config::Settings::from(config::parse_properties("log.dirs=/a\n" + text, "test").value()).value();
}

std::string member(int id, bool static_voters, bool controller = true) {
  return fmt::format(
      "node.id={0}\nprocess.roles={1}\nlisteners={2}://"
      "n{0}:9093\ncontroller.listener.names=CONTROLLER\n{3}\n",
      id, controller ? "controller" : "broker", controller ? "CONTROLLER" : "PLAINTEXT",
      static_voters ? "controller.quorum.voters=1@n1:9093,2@n2:9093,3@n3:9093"
                    : "controller.quorum.bootstrap.servers=n3:9093,n1:9093,n2:9093");
}

// Serves one API, always with the same answer.
template <class Request>
std::unique_ptr<rpc::Server> answer_with(runtime::Loop& loop, typename Request::Response answer) {
  const auto serve = [answer](rpc::Request request) {
    protocol::ApiVersionsResponse versions;
    versions.api_keys = {{std::to_underlying(Request::api_key), Request::min_version, Request::max_version}};
    request.reply(rpc::Reply::of(request.api_key() == Request::api_key
                                     ? protocol::encode(answer, request.version())
                                     : protocol::encode(versions, request.version())));
  };
  return rpc::Server::listen(loop, {"", 9093}, serve).value();
}

// A node as far as its storage.
struct Founder {
  Founder(sim::World& world, int id, const std::string& properties)
      : machine(world.add_machine(fmt::format("n{}", id))), settings(settings_of(properties)) {}
  ~Founder() { cut_power(); }

  void start() {
    if (std::exchange(running, true)) return;
    tasks.spawn(run(&machine.add_loop()));
  }
  runtime::Task<> run(runtime::Loop* loop) {
    storage.emplace(co_await form_or_join(*loop, settings));
    if (*storage && settings.is_controller) {
      server = answer_with<protocol::FoundClusterRequest>(*loop, answer_founder(settings.node_id, **storage));
    }
  }
  void cut_power() {
    if (!std::exchange(running, false)) return;
    machine.cut_power([this] {
      tasks.cancel();
      server.reset();
      storage.reset();
    });
  }
  raft::Files files() { return {machine.disk(), "/a"}; }

  sim::Machine& machine;
  config::Settings settings;
  bool running = false;
  std::optional<Result<Storage>> storage;
  std::unique_ptr<rpc::Server> server;
  runtime::TaskScope tasks;
};

// Three founders and a broker.
struct Founding {
  Founding(uint64_t seed, bool static_voters) : world(seed) {
    for (int id = 1; id <= 4; ++id) nodes.emplace_back(world, id, member(id, static_voters, id <= 3));
  }

  bool forms() {
    for (Founder& node : nodes) node.start();
    return world.run_until(
        [&] { return std::ranges::all_of(nodes, [](Founder& node) { return node.storage.has_value(); }); });
  }
  bool logged(std::string_view text) const {
    return std::ranges::any_of(world.log_lines(),
                               [&](const std::string& line) { return line.contains(text); });
  }

  sim::World world;
  std::deque<Founder> nodes;
};

TEST(Formation, FoundersAgreeWhoeverLosesPowerWhenever) {
  for (uint64_t seed = 1; seed <= 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const bool static_voters = seed % 2 == 0;
    Founding cluster(seed, static_voters);
    runtime::Random& random = cluster.world.random();
    std::set<std::string> cluster_ids;
    for (int step = 0; step < 20; ++step) {
      for (Founder& node : cluster.nodes) node.start();
      cluster.world.run_for(random.between(0ms, 4ms));
      Founder& victim = cluster.nodes[random.below(4)];
      if (victim.storage) cluster_ids.insert(victim.storage->value().cluster_id());
      victim.cut_power();
    }
    ASSERT_TRUE(cluster.forms());
    for (Founder& node : cluster.nodes) {
      cluster_ids.insert(node.storage->value().cluster_id());
      EXPECT_FALSE(node.files().has_lost_promises());
      const Result<raft::SnapshotContents> zero = node.files().read_snapshot({});
      ASSERT_EQ(zero.has_value(), !static_voters && node.settings.is_controller);
      for (size_t other = 0; zero && other < 3; ++other) {
        const Founder& voter = cluster.nodes[other];
        EXPECT_TRUE(zero->membership->voters.contains(
            {voter.settings.node_id, (*voter.storage)->identity().directory_id}));
      }
    }
    EXPECT_EQ(cluster_ids.size(), 1);
  }
}

TEST(Formation, NothingFormsUntilAllFoundersAreUpAndTheLogSaysWhoIsMissing) {
  Founding cluster(1, true);
  cluster.nodes[0].start();
  cluster.nodes[1].start();
  cluster.world.run_for(5s);
  EXPECT_FALSE(cluster.nodes[0].storage || cluster.nodes[1].storage);
  EXPECT_TRUE(cluster.logged("waits for node 3 at n3:9093"));
  EXPECT_TRUE(cluster.forms());
}

TEST(Formation, AWipedFounderJoinsTheOldClusterWithoutItsPromises) {
  Founding cluster(2, true);
  ASSERT_TRUE(cluster.forms());
  Founder& wiped = cluster.nodes[0];
  const std::string cluster_id = wiped.storage->value().cluster_id();
  wiped.cut_power();
  ASSERT_TRUE(wiped.machine.disk().remove("/a"));
  ASSERT_TRUE(cluster.forms());
  EXPECT_EQ(wiped.storage->value().cluster_id(), cluster_id);
  EXPECT_TRUE(wiped.files().has_lost_promises());
}

TEST(Formation, ABrokerLearnsTheClusterIdFromAControllerWithoutThePrivateRequest) {
  Founding cluster(3, false);
  Founder& kafka = cluster.nodes[1];
  kafka.running = true;
  kafka.server =
      answer_with<protocol::DescribeClusterRequest>(kafka.machine.add_loop(), {.cluster_id = "theirs"});
  cluster.nodes[3].start();
  ASSERT_TRUE(cluster.world.run_until([&] { return cluster.nodes[3].storage.has_value(); }));
  EXPECT_EQ(cluster.nodes[3].storage->value().cluster_id(), "theirs");
}

TEST(Formation, ALoneNodeFormatsItselfAndLaterANewDiskButNotOverItsLostMetadata) {
  sim::World world(4);
  Founder node(world, 1, "");
  node.start();
  const raft::Identity identity = node.storage.value().value().identity();
  node.cut_power();
  node.settings = settings_of("log.dirs=/a,/b");
  node.start();
  EXPECT_EQ(node.storage->value().directory_id("/a"), identity.directory_id);
  EXPECT_FALSE(node.storage->value().directory_id("/b").is_zero());
  node.cut_power();
  ASSERT_TRUE(node.machine.disk().remove("/a"));
  node.start();
  EXPECT_TRUE(node.storage->error().message.contains("/a is empty, but"));
}

struct Formatting : testing::Test {
  Result<Formatted> format_with(const std::string& properties, const FormatOptions& options) {
    return format(disk, random, 0, settings_of(properties), options);
  }
  std::string refusal(const std::string& properties) {
    const Result<Storage> storage = Storage::open(disk, settings_of(properties));
    return storage ? "" : storage.error().message;
  }

  sim::SimDisk disk{1};
  runtime::Random random{1};
};

TEST_F(Formatting, APowerCutAtAnyStepLeavesDirectoriesEmptyOrWhole) {
  const config::Settings settings = settings_of("log.dirs=/a,/b");
  bool finished = false;
  for (int changes = 0; !finished; ++changes) {
    for (uint64_t seed = 1; seed <= 5; ++seed) {
      sim::SimDisk fresh(seed);
      sim::DyingDisk dying(fresh, changes);
      finished = format(dying, random, 0, settings, {"id"}).has_value();
      fresh.failing = fresh.failing_syncs = false;
      fresh.cut_power();
      const Result<Formatted> again =
          format(fresh, random, 0, settings, {.cluster_id = "id", .ignore_formatted = true});
      ASSERT_TRUE(again) << again.error().message;
      EXPECT_TRUE(!finished || again->directories.empty());
      const Storage storage = Storage::open(fresh, settings).value();
      EXPECT_EQ(storage.bootstrap_records().value().size(), 5U);
      const raft::SnapshotContents zero = raft::Files(fresh, "/a").read_snapshot({}).value();
      EXPECT_TRUE(zero.membership->voters.contains({NodeId(1), storage.directory_id("/a")}));
    }
  }
}

TEST_F(Formatting, FlagsDecideTheVotersAndTheBootstrapRecords) {
  const Uuid own = random.uuid();
  const std::string properties = member(2, false) + "min.insync.replicas=3";
  ASSERT_TRUE(format_with(
      properties, {.cluster_id = "id",
                   .initial_controllers = fmt::format("1@[::1]:1:{},2@n2:9093:{}", random.uuid(), own),
                   .release_version = "4.0",
                   .features = {"share.version=0"}}));
  const Storage storage = Storage::open(disk, settings_of(properties)).value();
  EXPECT_EQ(storage.identity().directory_id, own);
  const std::vector<Bytes> records = storage.bootstrap_records().value();
  EXPECT_EQ(
      std::get<protocol::FeatureLevelRecord>(metadata::decode_record(records.at(0)).value()).feature_level,
      25);
  EXPECT_EQ(std::get<protocol::ConfigRecord>(metadata::decode_record(records.at(1)).value()).value, "3");

  const std::vector<Bytes> newer_layout{Bytes::copy_of("record")};
  ASSERT_TRUE(raft::Files(disk, "/a").write_snapshot({}, raft::encode_snapshot({newer_layout}, 0)));
  EXPECT_EQ(storage.bootstrap_records().value(), newer_layout);
}

TEST_F(Formatting, BadFlagsAreNamedAndWriteNothing) {
  const std::pair<FormatOptions, std::string> cases[] = {
      {{.cluster_id = "id"}, "exactly one of --standalone"},
      {{.no_initial_controllers = true}, "--cluster-id"},
      {{.cluster_id = "a\nb", .standalone = true}, "--cluster-id"},
      {{.cluster_id = "id", .initial_controllers = "1@n1:9093"}, "write id@host:port:directory-id"},
      {{.cluster_id = "id", .initial_controllers = "2@n2:1:" + random.uuid().to_string()},
       "must list node 1"},
      {{.standalone = true, .release_version = "3.8"}, "use one from 3.9-IV0 to 4.4-IV2"},
      {{.standalone = true, .features = {"share.version=1"}}, "skidway has levels 0 to 0"},
      {{.standalone = true, .features = {"kraft.version=0"}}, "kraft.version=0"},
  };
  for (const auto& [options, expected] : cases) {
    const Result<Formatted> formatted = format_with(member(1, false), options);
    ASSERT_FALSE(formatted) << expected;
    EXPECT_TRUE(formatted.error().message.contains(expected)) << formatted.error().message;
  }
  EXPECT_FALSE(disk.exists("/a"));
}

TEST_F(Formatting, ADirectoryThatIsNotThisNodesToUseIsNamed) {
  ASSERT_TRUE(disk.make_directories("/a/lost+found"));
  ASSERT_TRUE(format_with("", {"one"}));
  ASSERT_TRUE(format_with("log.dirs=/b", {"two"}));
  EXPECT_TRUE(format_with("", {"one"}).error().message.contains("/a is already formatted"));
  EXPECT_TRUE(format_with("", {.cluster_id = "two", .ignore_formatted = true})
                  .error()
                  .message.contains("/a belongs to cluster one"));
  EXPECT_TRUE(refusal("log.dirs=/a,/b").contains("/b belongs to cluster two"));
  EXPECT_TRUE(refusal("node.id=2").contains("/a belongs to node 1"));
  {
    const Result<Storage> holder = Storage::open(disk, settings_of(""));
    EXPECT_TRUE(refusal("").contains("/a is locked"));
  }
  ASSERT_TRUE(disk.replace_file("/b/meta.properties", disk.read_file("/a/meta.properties")->span()));
  EXPECT_TRUE(refusal("log.dirs=/a,/b").contains("one is a copy"));
  ASSERT_TRUE(disk.replace_file("/b/meta.properties", {}));
  EXPECT_TRUE(refusal("log.dirs=/b").contains("/b/meta.properties is damaged"));
  ASSERT_TRUE(disk.make_directories("/c/orders-0"));
  EXPECT_TRUE(refusal("log.dirs=/c").contains("/c holds orders-0 but no meta.properties"));
  ASSERT_TRUE(raft::Files(disk, "/a").write_promise({}, {}));
  ASSERT_TRUE(disk.remove("/a/meta.properties"));
  EXPECT_TRUE(refusal("").contains("/a holds __cluster_metadata-0/quorum-state"));
}

}  // namespace
}  // namespace skidway::node
