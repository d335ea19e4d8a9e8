#include <gtest/gtest.h>

#include "base/bytes.h"
#include "base/endpoint.h"
#include "base/logger.h"
#include "base/queue.h"
#include "base/uuid.h"

namespace skidway {
namespace {

TEST(Uuid, HasKafkasText) {
  EXPECT_EQ((Uuid{0, 1}.to_string()), "AAAAAAAAAAAAAAAAAAAAAQ");
  EXPECT_EQ(Uuid::parse("4L6g3nShT-eMCtK--X86sw").value().to_string(), "4L6g3nShT-eMCtK--X86sw");
  EXPECT_FALSE(Uuid::parse("too-short"));
}

TEST(Endpoint, ReadsNamesAndBothKindsOfAddress) {
  EXPECT_EQ(Endpoint::parse("broker:9092").value(), (Endpoint{"broker", 9092}));
  EXPECT_EQ(Endpoint::parse(":1").value(), (Endpoint{"", 1}));
  EXPECT_EQ(Endpoint::parse("[::1]:9092").value().to_string(), "[::1]:9092");
  for (const char* bad : {"broker", "broker:", "broker:65536", "broker:-1", "broker:90x", "a b:1"}) {
    EXPECT_FALSE(Endpoint::parse(bad)) << bad;
  }
}

TEST(Bytes, ASliceOutlivesWhatItWasCutFrom) {
  ByteBuffer buffer;
  for (int i = 0; i < 100; ++i) buffer.append(as_bytes("0123456789"));
  const Bytes slice = buffer.take().slice(993, 4);
  EXPECT_EQ(slice.text(), "3456");
  EXPECT_FALSE(slice.shared());
  EXPECT_TRUE(buffer.empty());
}

TEST(Queue, KeepsItsOrderWhileItGrowsAndShrinks) {
  Queue<int> queue;
  int pushed = 0;
  int popped = 0;
  for (int round = 0; round < 200; ++round) {
    for (int i = 0; i < round % 7; ++i) queue.push_back(pushed++);
    for (int i = 0; i < round % 8 && !queue.empty(); ++i) EXPECT_EQ(queue.pop_front(), popped++);
    ASSERT_EQ(std::ssize(queue), pushed - popped);
  }
}

TEST(Logger, AClientsTextCannotStartALine) {
  EXPECT_EQ(escape_control_characters("a\nb\x1b[0m é"), "a\\x0ab\\x1b[0m é");
}

}  // namespace
}  // namespace skidway
