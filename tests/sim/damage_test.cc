// Segments that rot under a running cluster.

#include <gtest/gtest.h>

#include <algorithm>

#include "sim/accounts.h"
#include "sim/cluster.h"
#include "sim/seeds.h"

namespace skidway::sim {
namespace {

// Flips a bit in the records of the oldest segment.
void rot(World& world, SimDisk& disk, const std::string& folder) {
  const auto files = disk.list(folder).value();
  const auto oldest =
      std::ranges::find_if(files, [](const auto& file) { return file.name.ends_with(".log"); });
  const auto file = disk.open(folder + "/" + oldest->name, runtime::OpenMode::update).value();
  // Under the checksum, however little compaction has left of the first batch.
  const uint64_t position = 21 + world.random().below(40);
  std::array<uint8_t, 1> byte{};
  ASSERT_EQ(file->read(position, byte), 1);
  byte[0] ^= 1 << world.random().below(8);
  ASSERT_TRUE(file->write(position, ByteSpan(byte)));
  ASSERT_TRUE(file->sync());
}

TEST(Damage, IsRepairedFromAnotherReplicaThroughCrashesAndCompaction) {
  for_each_seed(20, [](World& world) {
    Layout layout;
    for (const auto& [key, value] : Accounts::node_settings()) layout.settings[key] = value;
    Cluster cluster(world, layout);
    Accounts accounts(world, cluster.broker_endpoints());
    world.run_for(10s);
    for (int node = 0; node < cluster.size(); ++node) {
      const std::string repaired = "It has been repaired";
      const std::ptrdiff_t repairs = world.times_logged(repaired);
      rot(world, cluster.machine(node).disk(), "/data/accounts-0");
      // At some step of the repair, which the next compaction sets off.
      ASSERT_TRUE(world.run_until([&] {
        return world.times_logged(fmt::format("node{} log: Cannot compact", node + 1)) > 0 ||
               world.times_logged(repaired) > repairs;
      }));
      world.run_for(world.random().between(0ms, 30ms));
      cluster.cut_power(node);
      cluster.start(node);
      world.run_for(15s);
    }
    EXPECT_TRUE(accounts.finish());
    EXPECT_GT(world.times_logged("It has been repaired"), 0);
  });
}

}  // namespace
}  // namespace skidway::sim
