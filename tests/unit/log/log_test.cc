#include "node.h"

namespace skidway::log {
namespace {

using protocol::ErrorCode;

const std::string first_segment = "orders-0/00000000000000000000";

class LogTest : public testing::Test, public Node {
 protected:
  void SetUp() override { ASSERT_TRUE(start()); }

  static void fill(Log& log, int batches, int epoch = 0) {
    for (int i = 0; i < batches; ++i) {
      const int64_t offset = log.end_offset().value;
      const Bytes batch = batch_of(std::string(200, 'x') + std::to_string(offset), 2, {}, 1000 + 10 * offset);
      ASSERT_TRUE(log.append_as_leader(batch, LeaderEpoch(epoch)));
    }
  }

  static Result<Appended, ErrorCode> produce(Log& log, int32_t sequence, int count = 1, int16_t epoch = 0) {
    const protocol::BatchOptions producer{
        .producer_id = ProducerId(7), .producer_epoch = epoch, .base_sequence = sequence};
    return log.append_as_leader(batch_of("v", count, producer), LeaderEpoch(0));
  }

  static Bytes replicated(std::initializer_list<std::pair<int, int>> offsets_and_epochs) {
    ByteBuffer bytes;
    for (const auto& [offset, epoch] : offsets_and_epochs) {
      bytes.append(
          batch_of("v", 1, {.base_offset = Offset(offset), .leader_epoch = LeaderEpoch(epoch)}).span());
    }
    return bytes.take();
  }
};

TEST_F(LogTest, AppendsOfATurnAreReadableAtOnceAndLeaveInOneWrite) {
  options.durability = Durability::page_cache;
  Log& log = create();
  fill(log, 1);
  settle(log);
  const uint64_t writes = disk.writes;
  const uint64_t syncs = disk.syncs;
  fill(log, 50);
  EXPECT_EQ(contents_of(log).size(), 102U);
  EXPECT_EQ(disk.writes, writes);
  EXPECT_EQ(log.durable_offset(), Offset(2));
  settle(log);
  EXPECT_EQ(disk.writes, writes + 1);
  EXPECT_EQ(disk.syncs, syncs);
}

TEST_F(LogTest, ReadsGiveWholeBatchesWithinBothLimits) {
  Log& log = create();
  fill(log, 1500);
  settle(log);
  for (const int64_t from : {1201, 2901}) {
    const size_t one = log.read(Offset(from), 1, log.end_offset(), true)->batches.size();
    EXPECT_TRUE(log.read(Offset(from), one - 1, log.end_offset(), false)->batches.empty());
    const Contents three = contents_of(log.read(Offset(from), 4 * one - 1, log.end_offset(), false)->batches);
    EXPECT_EQ(three.begin()->first, from - 1);
    EXPECT_EQ(three.size(), 6U);
    EXPECT_EQ(contents_of(log.read(Offset(from), 1 << 20, Offset(from + 4), true)->batches).size(), 4U);
  }
  EXPECT_TRUE(log.read(Offset(0), 1 << 20, log.end_offset(), true)->batches.parts()[0].in_file());
  EXPECT_TRUE(log.read(Offset(3000), 1 << 20, log.end_offset(), true)->batches.empty());
  EXPECT_EQ(log.read(Offset(3001), 1 << 20, log.end_offset(), true).error().kind, Failure::not_found);
}

TEST_F(LogTest, TimestampsAreFoundAcrossSegmentsAndTruncations) {
  options.segment_bytes = 20'000;
  Log& log = create();
  fill(log, 200, 3);
  settle(log);
  EXPECT_EQ(log.find_timestamp(0).value()->offset, Offset(0));
  EXPECT_EQ(log.find_timestamp(3001).value()->offset, Offset(201));
  EXPECT_EQ(log.find_timestamp(3002).value()->offset, Offset(202));
  EXPECT_EQ(log.find_timestamp(3002).value()->epoch, LeaderEpoch(3));
  EXPECT_FALSE(log.find_timestamp(9000).value());
  EXPECT_EQ(log.find_largest_timestamp().value()->offset, Offset(399));
  log.truncate_to(Offset(151));
  EXPECT_EQ(log.find_largest_timestamp().value()->offset, Offset(149));
}

TEST_F(LogTest, EpochsEndWhereTheNextStarts) {
  Log& log = create();
  fill(log, 2, 2);
  fill(log, 2, 5);
  log.assign_epoch(LeaderEpoch(7));
  const auto end_of = [&](int epoch) {
    const EpochEnd end = log.end_of_epoch(LeaderEpoch(epoch));
    return fmt::format("{}@{}", end.epoch, end.end_offset);
  };
  EXPECT_EQ(end_of(1), "1@0");
  EXPECT_EQ(end_of(4), "2@4");
  EXPECT_EQ(end_of(5), "5@8");
  EXPECT_EQ(end_of(7), "7@8");
  EXPECT_EQ(end_of(8), "-1@-1");
  EXPECT_EQ(log.epoch_of(Offset(4)), LeaderEpoch(5));
  log.truncate_to(Offset(4));
  EXPECT_EQ(log.last_epoch(), LeaderEpoch(2));
}

TEST_F(LogTest, FollowerTakesOnlyWholeSoundBatchesOfItsEpoch) {
  Log& log = create();
  const Bytes two = replicated({{0, 1}, {1, 1}});
  ASSERT_TRUE(log.append_as_follower(two.slice(0, two.size() - 1), LeaderEpoch(1)));
  EXPECT_EQ(log.end_offset(), Offset(1));
  ASSERT_TRUE(log.append_as_follower(replicated({{1, 1}, {2, 2}}), LeaderEpoch(1)));
  EXPECT_EQ(log.end_offset(), Offset(2));
  EXPECT_FALSE(log.append_as_follower(replicated({{1, 1}}), LeaderEpoch(1)));
  const Bytes damaged = replicated({{2, 1}, {3, 1}});
  damaged.mutable_data()[damaged.size() - 1] ^= 1;
  EXPECT_EQ(log.append_as_follower(damaged, LeaderEpoch(1)).error().kind, Failure::corrupt);
  EXPECT_EQ(log.end_offset(), Offset(2));
}

TEST_F(LogTest, SequencesStartAtZeroHaveNoGapsAndWrap) {
  Log& log = create();
  EXPECT_EQ(produce(log, 1).error(), ErrorCode::out_of_order_sequence_number);
  fill(log, 1);
  ASSERT_TRUE(produce(log, INT32_MAX - 1, 3));
  EXPECT_EQ(produce(log, 2).error(), ErrorCode::out_of_order_sequence_number);
  ASSERT_TRUE(produce(log, 1));
  EXPECT_TRUE(produce(log, INT32_MAX - 1, 3)->duplicate);
  EXPECT_EQ(produce(log, 2, 1, 1).error(), ErrorCode::out_of_order_sequence_number);
  ASSERT_TRUE(produce(log, 0, 1, 1));
  EXPECT_EQ(produce(log, 2, 1, 0).error(), ErrorCode::invalid_producer_epoch);
}

TEST_F(LogTest, TheLastFiveBatchesAreRecognisedAfterAStopACrashAndATruncation) {
  create();
  for (int sequence = 0; sequence < 8; ++sequence) ASSERT_TRUE(produce(*find(), sequence));
  const auto expect_window = [&](int first) {
    EXPECT_EQ(produce(*find(), first - 1).error(), ErrorCode::out_of_order_sequence_number);
    for (int sequence = first; sequence < first + 5; ++sequence) {
      const Appended retry = produce(*find(), sequence).value();
      EXPECT_TRUE(retry.duplicate);
      EXPECT_EQ(retry.first_offset, Offset(sequence));
    }
  };
  stop();
  ASSERT_TRUE(start());
  expect_window(3);
  ASSERT_TRUE(produce(*find(), 8));
  settle(*find());
  cut_power();
  ASSERT_TRUE(start());
  expect_window(4);
  find()->truncate_to(Offset(6));
  ASSERT_TRUE(world.run_until([&] { return produce(*find(), 5).has_value(); }));
  expect_window(1);
  EXPECT_FALSE(produce(*find(), 6)->duplicate);
}

TEST_F(LogTest, AnySequenceIsTakenOnceAProducersStateHasExpired) {
  options.producer_expiration_ms = 60'000;
  Log& log = create();
  ASSERT_TRUE(produce(log, 0));
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(produce(log, 9).error(), ErrorCode::out_of_order_sequence_number);
    fill(log, 1);
    settle(log);
    log.checkpoint([](const Result<>&) {});
    world.run_for(61s);
  }
  EXPECT_TRUE(produce(log, 9));
}

TEST_F(LogTest, ARestartSyncsWhatOnlyThePageCacheHeld) {
  options.durability = Durability::page_cache;
  fill(create(), 3);
  settle(*find());
  kill();
  ASSERT_TRUE(start());
  disk.loses_all_unsynced = true;
  cut_power();
  ASSERT_TRUE(start());
  EXPECT_EQ(find()->end_offset(), Offset(6));
}

TEST_F(LogTest, ATruncationMakesQueuedSlicesStale) {
  Log& log = create();
  fill(log, 200);
  settle(log);
  const Records records = log.read(Offset(0), 1 << 20, log.end_offset(), true).value();
  log.truncate_to(Offset(100));
  fill(log, 1, 1);
  settle(log);
  EXPECT_TRUE(records.batches.parts()[0].slice.stale());
}

TEST_F(LogTest, ALogTruncatedToNothingStaysEmptyAfterACleanStop) {
  options.durability = Durability::page_cache;
  fill(create(), 3);
  settle(*find());
  disk.sync_everything();
  find()->truncate_to(Offset(0));
  disk.loses_all_unsynced = true;
  stop();
  ASSERT_TRUE(start());
  EXPECT_EQ(find()->end_offset(), Offset(0));
}

TEST_F(LogTest, ATruncationThatOnlyThePageCacheHeldLastsOnceTheLogIsRecovered) {
  options.durability = Durability::page_cache;
  for (int run = 0; run < 2; ++run) {
    fill(run == 0 ? create() : *find(), 1);
    stop();
    ASSERT_TRUE(start());
  }
  ASSERT_TRUE(write_checkpoints(disk, path, offsets()));
  find()->truncate_to(Offset(2));
  world.run_for(1s);
  kill();
  ASSERT_TRUE(start());
  disk.loses_all_unsynced = true;
  stop();
  ASSERT_TRUE(start());
  EXPECT_EQ(find()->end_offset(), Offset(2));
}

TEST_F(LogTest, APowerCutUndoesNoTruncationEvenWithPageCacheDurability) {
  options.durability = Durability::page_cache;
  fill(create(), 3);
  settle(*find());
  disk.sync_everything();
  find()->truncate_to(Offset(2));
  world.run_for(1s);
  disk.loses_all_unsynced = true;
  cut_power();
  ASSERT_TRUE(start());
  EXPECT_EQ(find()->end_offset(), Offset(2));
}

TEST_F(LogTest, ALogThatStartsAnewIsDurableOnlyOnceItsStartIs) {
  create().truncate_fully_and_start_at(Offset(313));
  settle(*find());
  disk.loses_all_unsynced = true;
  cut_power();
  ASSERT_TRUE(start());
  ASSERT_NE(find(), nullptr);
  EXPECT_EQ(find()->end_offset(), Offset(313));
}

TEST_F(LogTest, SyncsDoNotGrowWithThePartitions) {
  const auto syncs_for = [&](int first, int count) {
    const uint64_t before = disk.syncs;
    for (int i = first; i < first + count; ++i) fill(create(i), 1);
    for (int i = first; i < first + count; ++i) settle(*find(i));
    return disk.syncs - before;
  };
  syncs_for(0, 1);
  EXPECT_EQ(syncs_for(1, 3), 1U);
  EXPECT_EQ(syncs_for(4, 300), 1U);
  disk.loses_all_unsynced = true;
  cut_power();
  ASSERT_TRUE(start());
  for (int i = 0; i < 304; ++i) EXPECT_EQ(find(i)->end_offset(), Offset(2));
}

TEST_F(LogTest, LargeAppendsAreWrittenOnce) {
  Log& log = create();
  fill(log, 1000);
  settle(log);
  EXPECT_LT(disk.bytes_written, log.size_bytes() + 1000);
}

TEST_F(LogTest, OpenFilesAreBoundedAndIdleLogsHaveNone) {
  kill();
  limits.max_open_logs = 4;
  ASSERT_TRUE(start());
  for (int i = 0; i < 20; ++i) fill(create(i), 1);
  settle(*find(19));
  EXPECT_EQ(disk.open_files, 4 + 1);
  world.run_for(60s);
  EXPECT_EQ(disk.open_files, 1) << "only the journal's";
  EXPECT_EQ(contents_of(*find(0)).size(), 2U);
}

TEST_F(LogTest, AFailedSyncTakesTheDirectoryOfflineForGood) {
  Log& log = create(0);
  Log& other = create(1);
  int told = 0;
  other.set_listener([&] { ++told; });
  directory->set_failure_listener([&](const Error&) { ++told; });
  disk.failing_syncs = true;
  fill(log, 1);
  ASSERT_TRUE(world.run_until([&] { return told == 2; }));
  disk.failing_syncs = false;
  world.run_for(60s);
  EXPECT_EQ(log.durable_offset(), Offset(0));
  EXPECT_EQ(produce(other, 0).error(), ErrorCode::kafka_storage_error);
}

TEST_F(LogTest, ACleanStopLeavesOnlyWhatKafkaKnows) {
  fill(create(0), 3, 4);
  create(1);
  settle(*find(0));
  EXPECT_TRUE(disk.exists("/data/skidway-journal"));
  disk.loses_all_unsynced = true;
  stop();
  EXPECT_FALSE(disk.exists("/data/skidway-journal"));
  EXPECT_EQ(text_of(".kafka_cleanshutdown"), R"({"version":0,"brokerEpoch":13})");
  EXPECT_EQ(text_of("replication-offset-checkpoint"), "0\n2\norders 0 6\norders 1 0\n");
  EXPECT_EQ(text_of("orders-0/leader-epoch-checkpoint"), "0\n1\n4 0\n");
  ASSERT_TRUE(start());
  EXPECT_EQ(recovered.previous_broker_epoch, BrokerEpoch(13));
  EXPECT_EQ(recovered.logs[0].high_watermark, Offset(6));
  EXPECT_FALSE(disk.exists("/data/.kafka_cleanshutdown"));
}

TEST_F(LogTest, TheStoredBrokerEpochHoldsOnlyWhileNothingIsLost) {
  fill(create(), 3);
  settle(*find());
  ASSERT_TRUE(store_broker_epoch(disk, path, BrokerEpoch(21)));
  ASSERT_TRUE(write_checkpoints(disk, path, offsets()));
  cut_power();
  ASSERT_TRUE(start());
  EXPECT_EQ(recovered.previous_broker_epoch, BrokerEpoch(21));
  kill();
  ASSERT_TRUE(disk.remove("/data/orders-0"));
  ASSERT_TRUE(start());
  EXPECT_FALSE(recovered.previous_broker_epoch.known());
}

TEST_F(LogTest, ATornTailIsCut) {
  fill(create(), 3);
  settle(*find());
  const uint64_t size = find()->size_bytes();
  kill();
  overwrite(first_segment + ".log", size,
            batch_of("torn", 1, {.base_offset = Offset(6)}).text().substr(0, 65));
  ASSERT_TRUE(start());
  EXPECT_EQ(find()->end_offset(), Offset(6));
  EXPECT_EQ(text_of(first_segment + ".log").size(), size);
}

TEST_F(LogTest, DamageToSyncedRecordsIsReportedAndNothingIsCut) {
  fill(create(), 3);
  const uint64_t size = find()->size_bytes();
  stop();
  overwrite(first_segment + ".log", size / 3 + 100, "rot");
  for (const bool clean : {true, false}) {
    if (!clean) std::ignore = disk.remove("/data/.kafka_cleanshutdown");
    const Error error = start().error();
    EXPECT_EQ(error.kind, Failure::corrupt);
    EXPECT_TRUE(error.message.starts_with(
        fmt::format("/data/{}.log is damaged at position {}", first_segment, size / 3)))
        << error.message;
    EXPECT_EQ(text_of(first_segment + ".log").size(), size);
  }
}

TEST_F(LogTest, MissingOrDamagedCachesAreRebuilt) {
  fill(create(), 100, 0);
  ASSERT_TRUE(produce(*find(), 0));
  fill(*find(), 100, 2);
  stop();
  for (const std::string& file : {first_segment + ".index", first_segment + ".timeindex",
                                  std::string("orders-0/00000000000000000401.snapshot"),
                                  std::string("orders-0/leader-epoch-checkpoint")}) {
    const std::string sound = text_of(file);
    for (const bool missing : {true, false}) {
      if (missing) {
        ASSERT_TRUE(disk.remove(path + "/" + file));
      } else {
        overwrite(file, sound.size() / 2, "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff");
      }
      ASSERT_TRUE(start());
      EXPECT_EQ(text_of(file), sound) << file;
      stop();
    }
  }
}

TEST_F(LogTest, ALogThatStandsAloneSyncsItselfAndLeavesOtherFilesAlone) {
  const auto open = [&] {
    loop = &machine.add_loop();
    return std::make_unique<Log>(
        *loop, recover_log(disk, loop->logger("log"), path, {"__cluster_metadata", 0}, Uuid{0, 1}).value(),
        options);
  };
  std::unique_ptr<Log> log = open();
  const std::string foreign = "/data/__cluster_metadata-0/00000000000000000000-0000000000.checkpoint";
  ASSERT_TRUE(disk.replace_file(foreign, as_bytes("kept")));
  fill(*log, 3, 1);
  settle(*log);
  disk.loses_all_unsynced = true;
  machine.cut_power([&] {
    log.reset();
    directory.reset();
  });
  log = open();
  EXPECT_EQ(log->end_offset(), Offset(6));
  EXPECT_EQ(log->last_epoch(), LeaderEpoch(1));
  EXPECT_TRUE(disk.exists(foreign));
  ASSERT_TRUE(start());
  EXPECT_TRUE(recovered.logs.empty());
}

}  // namespace
}  // namespace skidway::log
