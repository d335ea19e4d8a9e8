// A simulated machine with one log directory, which a test starts, stops and crashes.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <string>

#include "log/directory.h"
#include "protocol/record_batch.h"
#include "sim/runtime/world.h"

namespace skidway::log {

using Contents = std::map<int64_t, std::string>;

inline Bytes batch_of(const std::string& value, int count = 1, protocol::BatchOptions options = {},
                      int64_t timestamp_ms = 1000) {
  protocol::BatchBuilder builder(options);
  for (int i = 0; i < count; ++i) builder.add(timestamp_ms + i, std::nullopt, as_bytes(value));
  return builder.finish();
}

inline Contents contents_of(const runtime::Payload& payload) {
  Contents contents;
  const Bytes bytes = payload.gather().value();
  protocol::BatchSplitter batches(bytes.span());
  while (const auto batch = batches.next()) {
    EXPECT_TRUE(batch->crc_matches());
    protocol::RecordReader records(*batch, batch->body());
    for (protocol::Record record; records.next(record);)
      contents[record.offset.value] = as_text(*record.value);
  }
  EXPECT_TRUE(batches.rest().empty());
  return contents;
}

inline Contents contents_of(Log& log, size_t max_bytes = 1 << 20) {
  Contents contents;
  for (Offset next = log.start_offset(); next < log.end_offset();
       next = Offset(contents.rbegin()->first + 1)) {
    Contents part = contents_of(log.read(next, max_bytes, log.end_offset(), true).value().batches);
    SKIDWAY_CHECK(part.contains(next.value), "a read starts with the offset asked for");
    contents.merge(part);
  }
  return contents;
}

struct Node {
  explicit Node(uint64_t seed = 1) : world(seed) { EXPECT_TRUE(disk.make_directories(path)); }

  Result<> start() {
    loop = &machine.add_loop();
    recovered = SKIDWAY_TRY(world.finish(recover_directory(*loop, path)));
    directory = std::make_unique<Directory>(*loop, path, static_cast<int>(world.random().below(3)), limits);
    for (const RecoveredLog& log : recovered.logs) {
      partitions.insert(log.partition.partition);
      directory->adopt(log, options);
    }
    return {};
  }

  Log* find(int32_t partition = 0) const { return directory->find({"orders", partition}); }
  Log& create(int32_t partition = 0) {
    partitions.insert(partition);
    return directory->create({"orders", partition}, world.random().uuid(), options);
  }
  void settle(Log& log) {
    EXPECT_TRUE(world.run_until([&] { return log.durable_offset() == log.end_offset(); }));
  }

  std::vector<LogOffsets> offsets() const {
    std::vector<LogOffsets> all;
    for (const int32_t partition : partitions) {
      if (const Log* log = find(partition)) all.push_back(LogOffsets::of(*log, log->durable_offset()));
    }
    return all;
  }

  void stop() {
    std::optional<Result<>> closed;
    directory->close([&](Result<> outcome) { closed = std::move(outcome); });
    ASSERT_TRUE(world.run_until([&] { return closed.has_value(); }));
    ASSERT_TRUE(*closed);
    ASSERT_TRUE(write_clean_stop(disk, path, offsets(), BrokerEpoch(13)));
    cut_power();
  }
  void kill() {
    machine.kill([&] { directory.reset(); });
  }
  void cut_power() {
    machine.cut_power([&] { directory.reset(); });
  }

  void overwrite(const std::string& file, uint64_t position, std::string_view text) {
    EXPECT_TRUE(
        disk.open(path + "/" + file, runtime::OpenMode::write).value()->write(position, as_bytes(text)));
  }
  std::string text_of(const std::string& file) {
    return std::string(disk.read_file(path + "/" + file).value().text());
  }

  const std::string path = "/data";
  sim::World world;
  sim::Machine& machine = world.add_machine("node");
  sim::SimDisk& disk = machine.disk();
  runtime::Loop* loop = nullptr;
  LogOptions options;
  DirectoryOptions limits;
  RecoveredDirectory recovered;
  std::set<int32_t> partitions;
  std::unique_ptr<Directory> directory;
};

}  // namespace skidway::log
