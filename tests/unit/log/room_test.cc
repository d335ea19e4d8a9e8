#include "log/room.h"

#include <gtest/gtest.h>

#include "sim/runtime/world.h"

namespace skidway::log {
namespace {

TEST(Room, LoopsThatFillItInTheSameMomentLeaveTheReserveToInternalTopics) {
  constexpr int64_t capacity = 64 << 20;
  constexpr int64_t batch_bytes = 20'000;
  sim::World world(1);
  sim::Machine& machine = world.add_machine("node");
  machine.disk().volume("/data").capacity = capacity;
  runtime::Loop& loop = machine.add_loop();
  ASSERT_TRUE(loop.disk().make_directories("/data"));
  ASSERT_TRUE(loop.disk().replace_file("/data/meta.properties", {}));
  const auto room = std::make_shared<Room>(loop.disk(), loop.logger("log"), "/data", -1);
  RoomMeter first(loop, room, 2);
  RoomMeter second(machine.add_loop(), room, 2);

  // Nothing is written before the turns end.
  int64_t admitted = 0;
  while (first.admit(batch_bytes, false) && second.admit(batch_bytes, false)) admitted += 2 * batch_bytes;
  EXPECT_NEAR(static_cast<double>(admitted), capacity * 0.9, 4 * batch_bytes);
  EXPECT_EQ(room->level(), Room::Level::low);
}

}  // namespace
}  // namespace skidway::log
