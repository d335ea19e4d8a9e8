// Rolling, retention, compaction and repair, one rule at a time.
#include "keyed.h"
#include "log/repair.h"

namespace skidway::log {
namespace {

class Cleanup : public testing::Test, public Node {
 protected:
  void SetUp() override {
    ASSERT_TRUE(start());
    create();
  }

  Log& log() { return *find(); }
  void configure() { log().set_options(options); }
  void append(const std::vector<Entry>& entries, protocol::BatchOptions producer = {}) {
    ASSERT_TRUE(log().append_as_leader(batch_of(entries, producer), LeaderEpoch(0)));
  }
  void roll() {
    log().roll();
    ASSERT_TRUE(world.run_until([&] { return log().archive_end() == log().end_offset(); }));
  }
  // Segments of ten records each, with their offsets as keys and timestamps.
  void fill(int segments) {
    for (int i = 0; i < 10 * segments; ++i) {
      const int64_t offset = log().end_offset().value;
      append({{fmt::format("{:03}", offset), std::string(100, 'v'), offset}});
      if (i % 10 == 9) roll();
    }
  }
  std::string segment(int base, std::string_view ending = ".log") {
    return fmt::format("orders-0/{:020}{}", base, ending);
  }
  bool exists(const std::string& file) { return disk.exists(path + "/" + file); }

  Result<CompactionReport> compact(Offset settled = Offset(INT64_MAX)) {
    return world.finish(survey_and_compact(&log(), {settings, log().end_offset(), settled, 1 << 20}));
  }
  bool needs_compaction(int64_t now_ms) {
    return compaction_need(log(), settings, log().end_offset(), log().end_offset(), now_ms).has_value();
  }

  static runtime::Task<Result<Bytes>> rest_of(std::string file, Offset from) {
    protocol::BatchSplitter batches(as_bytes(file));
    ByteSpan rest = batches.rest();
    while (batches.next().value().end_offset() <= from) rest = batches.rest();
    co_return Bytes::copy_of(rest);
  }
  Mending mend_from(int base, const std::string& copy) {
    const Offset end = log().end_of_segment(Offset(base));
    return world.finish(
        mend(log().begin_chore(end), Offset(base), end, [&](Offset from) { return rest_of(copy, from); }));
  }

  config::TopicSettings settings = config::TopicSettings::resolve();
};

TEST_F(Cleanup, SegmentsRollByAgeAndByTheSizeOfTheirIndex) {
  options.segment_ms = 100;
  configure();
  for (const int64_t timestamp : {1000, 1100, 1101, 900, 1201}) append({{"k", "v", timestamp}});
  EXPECT_EQ(log().end_of_segment(Offset(0)), Offset(2));
  EXPECT_EQ(log().end_of_segment(Offset(2)), Offset(5));
  options.index_interval_bytes = 0;
  options.segment_index_bytes = 6 * 12;
  configure();
  for (int i = 0; i < 8; ++i) append({{"k", "v", 1101}});
  EXPECT_EQ(log().end_of_segment(Offset(2)), Offset(11));
}

TEST_F(Cleanup, FlushSettingsBoundWhatAPowerCutTakesFromThePageCache) {
  for (const bool by_count : {true, false}) {
    options = {.durability = Durability::page_cache};
    (by_count ? options.flush_messages : options.flush_ms) = 3;
    stop();
    ASSERT_TRUE(start());
    const Offset first = log().end_offset();
    for (int i = 0; i < 4; ++i) {
      append({{"k", "v"}});
      settle(log());
      if (!by_count && i == 2) world.run_for(50ms);
    }
    disk.loses_all_unsynced = true;
    cut_power();
    ASSERT_TRUE(start());
    EXPECT_EQ(log().end_offset(), first + 3);
  }
}

TEST_F(Cleanup, RetentionTakesWholeCommittedSegmentsByAgeOrSize) {
  fill(4);
  const auto start_at = [&](int64_t now_ms, int64_t committed) {
    return start_after_retention(log(), settings, Offset(committed), now_ms).value;
  };
  settings.retention_ms = 100;
  EXPECT_EQ(start_at(119, 40), 10);
  EXPECT_EQ(start_at(120, 40), 20);
  EXPECT_EQ(start_at(1000, 29), 20);
  EXPECT_EQ(start_at(1000, 40), 40);
  settings.retention_ms = -1;
  settings.retention_bytes = static_cast<int64_t>(log().size_bytes() / 4 + 1);
  EXPECT_EQ(start_at(1000, 40), 20);
}

TEST_F(Cleanup, AnEmptiedLogKeepsItsEndAndItsProducers) {
  const protocol::BatchOptions producer{
      .producer_id = ProducerId(7), .producer_epoch = 0, .base_sequence = 0};
  append({{"k", "v"}}, producer);
  settle(log());
  log().raise_start(Offset(1));
  ASSERT_TRUE(world.run_until([&] { return !exists(segment(0)); }));
  disk.loses_all_unsynced = true;
  cut_power();
  ASSERT_TRUE(start());
  EXPECT_FALSE(exists(segment(0))) << "the journal has forgotten it";
  EXPECT_EQ(log().start_offset(), Offset(1));
  EXPECT_TRUE(log().append_as_leader(batch_of({{"k", "v"}}, producer), LeaderEpoch(0)).value().duplicate);
}

TEST_F(Cleanup, AStartOffsetCrossesACleanStopInKafkasFileAndNeverReachesALaterTopic) {
  fill(1);
  log().raise_start(Offset(5));
  stop();
  EXPECT_EQ(text_of("log-start-offset-checkpoint"), "0\n1\norders 0 5\n");
  ASSERT_TRUE(disk.remove(path + "/orders-0/skidway-marks"));
  for (int run = 0; run < 2; ++run) {
    ASSERT_TRUE(start());
    EXPECT_EQ(log().start_offset(), Offset(5));
    if (run == 0) cut_power();
  }
  directory->remove(log());
  create();
  fill(1);
  cut_power();
  ASSERT_TRUE(start());
  EXPECT_EQ(log().start_offset(), Offset(0));
}

TEST_F(Cleanup, ATombstoneWaitsForItsTimeAndForEveryReplica) {
  settings.delete_retention_ms = 60'000;
  append({{"gone", "v"}, {"kept", "v"}});
  append({{"gone", std::nullopt}});
  roll();
  const Entries with_tombstone{{1, {"kept", "v"}}, {2, {"gone", std::nullopt}}};
  for (int pass = 0; pass < 2; ++pass) {
    ASSERT_TRUE(compact());
    EXPECT_EQ(entries_of(log()), with_tombstone);
  }
  EXPECT_FALSE(needs_compaction(loop->wall_time_ms()));
  world.run_for(61s);
  EXPECT_TRUE(needs_compaction(loop->wall_time_ms()));
  ASSERT_TRUE(compact(Offset(2)));
  EXPECT_EQ(entries_of(log()), with_tombstone);
  ASSERT_TRUE(compact(Offset(3)));
  EXPECT_EQ(entries_of(log()).size(), 1);
  EXPECT_FALSE(needs_compaction(loop->wall_time_ms()));
}

TEST_F(Cleanup, AProducersLastBatchLeavesItsHeader) {
  protocol::BatchOptions producer{.producer_id = ProducerId(7), .producer_epoch = 0, .base_sequence = 0};
  append({{"k", "first"}}, producer);
  producer.base_sequence = 1;
  append({{"k", "second"}}, producer);
  append({{"k", "another's"}});
  roll();
  ASSERT_TRUE(compact());
  const std::string file = text_of(segment(0));
  const protocol::BatchView first(as_bytes(file));
  EXPECT_EQ(first.record_count(), 0);
  EXPECT_EQ(first.last_sequence(), 1);
  EXPECT_EQ(entries_of(log()), (Entries{{2, {"k", "another's"}}}));
}

TEST_F(Cleanup, EpochsOutliveTheirRecords) {
  options.durability = Durability::page_cache;
  stop();
  ASSERT_TRUE(start());
  for (const int epoch : {1, 2, 2, 2})
    ASSERT_TRUE(log().append_as_leader(batch_of({{"k", "v"}}), LeaderEpoch(epoch)));
  roll();
  ASSERT_TRUE(compact());
  Log& copy = create(1);
  ASSERT_TRUE(copy.append_as_follower(Bytes::copy_of(text_of(segment(0))), LeaderEpoch(2)));
  EXPECT_EQ(copy.end_of_epoch(LeaderEpoch(1)).end_offset, Offset(1));

  log().raise_start(Offset(4));
  world.run_for(1s);
  kill();
  ASSERT_TRUE(start());
  EXPECT_EQ(log().epoch_of(Offset(3)), LeaderEpoch(2));
}

TEST_F(Cleanup, LagsAndTheRatioDecideWhenToCompact) {
  fill(3);
  settings.min_compaction_lag_ms = 100;
  EXPECT_FALSE(needs_compaction(108));
  EXPECT_EQ(compaction_need(log(), settings, Offset(30), Offset(0), 119).value().end, Offset(20));
  ASSERT_TRUE(compact());
  fill(1);
  settings.min_cleanable_dirty_ratio = 0.3;
  EXPECT_FALSE(needs_compaction(1000));
  settings.max_compaction_lag_ms = 900;
  EXPECT_TRUE(needs_compaction(1000));
}

TEST_F(Cleanup, AStartLooksOnlyAtTheNamesOfOldSegments) {
  fill(30);
  stop();
  // It would notice.
  for (int base = 0; base < 300; base += 10) overwrite(segment(base), 0, "rubbish rubbish rubbish");
  ASSERT_TRUE(start());
  EXPECT_EQ(log().end_offset(), Offset(300));
  EXPECT_TRUE(entries_of(log()).empty());
}

TEST_F(Cleanup, NoDamagedByteIsServedAndARepairRestoresTheFile) {
  fill(3);
  const Entries whole = entries_of(log());
  const std::string sound = text_of(segment(10));
  const size_t batch_size = sound.size() / 10;
  for (size_t position = 0; position < sound.size(); position += position % batch_size < 24 ? 1 : 37) {
    // Nothing vouches for the leader epoch, and no record depends on it.
    if (position % batch_size >= 12 && position % batch_size < 16) continue;
    SCOPED_TRACE(position);
    stop();
    overwrite(segment(10), position, std::string(1, static_cast<char>(sound[position] ^ 1 << position % 7)));
    ASSERT_TRUE(start());
    const Entries served = entries_of(log());
    ASSERT_EQ(served, Entries(whole.begin(), whole.find(10 + position / batch_size)));
    const Mending mending = mend_from(10, sound);
    ASSERT_TRUE(mending.damage.value().message.contains(
        fmt::format("{} is damaged at position {}:", segment(10), position / batch_size * batch_size)));
    ASSERT_EQ(text_of(segment(10)), sound);
    ASSERT_EQ(entries_of(log()), whole);
  }
}

TEST_F(Cleanup, AShortOrMissingSegmentIsNotTakenForAGap) {
  fill(3);
  const std::string sound = text_of(segment(10));
  for (const auto& [missing, compacted] : {std::pair(false, false), {true, false}, {false, true}}) {
    options.compacted = compacted;
    configure();
    const std::string file = path + "/" + segment(10);
    ASSERT_TRUE(missing ? disk.remove(file)
                        : disk.open(file, runtime::OpenMode::update).value()->truncate(sound.size() / 2));
    world.run_for(40s);
    EXPECT_EQ(entries_of(log()).size(), missing ? 10 : 15);
    EXPECT_TRUE(mend_from(10, sound).damage);
    EXPECT_EQ(entries_of(log()).size(), 30);
  }
}

TEST_F(Cleanup, ALogMayBeTruncatedAtAnyMomentOfARepair) {
  bool finished = false;
  for (int delay = 0; !finished; ++delay) {
    log().truncate_fully_and_start_at(Offset(0));
    fill(2);
    const std::string sound = text_of(segment(0));
    overwrite(segment(0), sound.size() / 2, "damage");
    runtime::Timer truncation(*loop);
    truncation.start(delay * 50us, [&] { log().truncate_fully_and_start_at(Offset(0)); });
    const Result<> outcome = mend_from(0, sound).outcome;
    finished = truncation.pending();
    ASSERT_TRUE(finished ? outcome.has_value() : outcome || outcome.error().kind == Failure::closed);
  }
}

TEST_F(Cleanup, ADamagedSegmentDoesNotLookOlderThanItIs) {
  fill(2);
  stop();
  ASSERT_TRUE(disk.open(path + "/" + segment(0), runtime::OpenMode::replace));
  ASSERT_TRUE(start());
  log().survey([] {});
  world.run_for(1s);
  settings.retention_ms = 100;
  EXPECT_EQ(start_after_retention(log(), settings, Offset(20), 105), Offset(0));
  EXPECT_EQ(start_after_retention(log(), settings, Offset(20), 120), Offset(20));
  EXPECT_FALSE(log().find_timestamp(5)) << "the answer lies in what is lost";
}

TEST_F(Cleanup, OldRecordsOfTheLastSegmentAreCheckedAfterANewAppend) {
  options.index_interval_bytes = 0;
  configure();
  for (int i = 0; i < 5; ++i) append({{"k", "value", i}});
  stop();
  overwrite(segment(0), 70, "rot");
  ASSERT_TRUE(start());
  append({{"k", "v"}});
  EXPECT_TRUE(entries_of(log()).empty());
}

TEST_F(Cleanup, RetentionMakesRoomOnADiskThatHasNone) {
  fill(3);
  disk.volume(path).capacity = 0;
  append({{"k", std::string(1000, 'v')}});
  log().raise_start(Offset(20));
  EXPECT_TRUE(world.run_until([&] { return !exists(segment(10)); }));
  disk.volume(path).capacity.reset();
  settle(log());
  EXPECT_EQ(entries_of(log()).size(), 11);
}

TEST_F(Cleanup, AnOldSegmentsIndexesAreRebuiltWhenTheyAreMissed) {
  options.index_interval_bytes = 100;
  configure();
  fill(2);
  stop();
  ASSERT_TRUE(disk.remove(path + "/" + segment(0, ".timeindex")));
  ASSERT_TRUE(start());
  std::vector<Offset> suspects;
  log().set_suspicion_listener([&](Offset base) { suspects.push_back(base); });
  log().survey([] {});
  world.run_for(1s);
  EXPECT_EQ(suspects, std::vector{Offset(0)});
  EXPECT_FALSE(mend_from(0, "").damage);
  EXPECT_TRUE(exists(segment(0, ".timeindex")));
  EXPECT_EQ(log().find_timestamp(7).value()->offset, Offset(7));
}

}  // namespace
}  // namespace skidway::log
