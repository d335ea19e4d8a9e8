// Transactions in a log: who holds readers back, what counts as aborted, and what compaction leaves of them.
#include "keyed.h"
#include "log/repair.h"

namespace skidway::log {
namespace {

using protocol::ErrorCode;

class Transactions : public testing::Test, public Node {
 protected:
  explicit Transactions(uint64_t seed = 1) : Node(seed) {
    EXPECT_TRUE(start());
    create();
    settings.delete_retention_ms = 0;
  }

  Log& log() { return *find(); }
  // A coordinator's, so that there is no sequence to keep.
  ErrorCode write(int64_t producer, const std::string& key, int16_t epoch = 0) {
    const protocol::BatchOptions header{.producer_id = ProducerId(producer),
                                        .producer_epoch = epoch,
                                        .base_sequence = 0,
                                        .transactional = true};
    return error_of(
        log().append_as_leader(batch_of({{key, "v"}}, header), LeaderEpoch(0), {.coordinator = true}));
  }
  ErrorCode end(int64_t producer, bool commit, int16_t epoch = 0, Origin origin = {},
                int32_t coordinator = 0) {
    const Bytes marker = marker_batch(ProducerId(producer), epoch, {commit, LeaderEpoch(coordinator)}, 1000);
    return error_of(log().append_as_leader(marker, LeaderEpoch(0), origin));
  }
  static ErrorCode error_of(const Result<Appended, ErrorCode>& appended) {
    return appended ? ErrorCode::none : appended.error();
  }
  void roll() {
    log().roll();
    ASSERT_TRUE(world.run_until([&] { return log().archive_end() == log().end_offset(); }));
  }
  Offset stable() {
    EXPECT_TRUE(world.run_until([&] { return log().producers() != nullptr; }));
    return log().producers()->first_unstable_offset(log().end_offset()).value_or(log().end_offset());
  }
  bool compact(Offset settled = Offset(INT64_MAX)) {
    Offset until = stable();
    for (const SegmentSummary& segment : log().summaries()) {
      if (segment.base_offset <= stable()) until = segment.base_offset;
    }
    return world.finish(survey_and_compact(&log(), {settings, until, settled, 1 << 20})).has_value();
  }

  // The keys that a reader of committed records gets, by offset, and the markers that it passes.
  struct Reading {
    std::map<int64_t, std::string> keys;
    int markers = 0;
  };
  Reading read_committed(size_t max_bytes = 150) {
    Reading reading;
    const Offset limit = stable();
    for (Offset next = log().start_offset(); next < limit;) {
      const Records records = log().read(next, max_bytes, limit, true).value();
      std::vector<AbortedTransaction> aborted = log().aborted_in(next, records).value();
      const Bytes bytes = records.batches.gather().value();
      SKIDWAY_CHECK(!bytes.empty(), "a reader gets to the end");
      protocol::BatchSplitter batches(bytes.span());
      while (const auto batch = batches.next()) {
        next = batch->end_offset();
        const auto covers = [&](const AbortedTransaction& each) {
          return each.producer == batch->producer_id() && each.first_offset <= batch->last_offset();
        };
        protocol::Record record;
        if (!protocol::RecordReader(*batch, batch->body()).next(record)) continue;
        reading.markers += batch->is_control() ? 1 : 0;
        if (batch->is_control()) std::erase_if(aborted, covers);
        if (!batch->is_control() && std::ranges::none_of(aborted, covers))
          reading.keys[record.offset.value] = as_text(*record.key);
      }
    }
    return reading;
  }

  config::TopicSettings settings = config::TopicSettings::resolve();
};

TEST_F(Transactions, HoldReadersBackUntilTheirMarkersAreCommitted) {
  write(1, "a");
  write(2, "b");
  end(1, true);
  end(2, false);
  ProducerState& producers = *log().producers();
  EXPECT_EQ(producers.first_unstable_offset(Offset(2)), Offset(0));
  EXPECT_EQ(producers.first_unstable_offset(Offset(3)), Offset(1));
  EXPECT_EQ(producers.first_unstable_offset(Offset(4)), std::nullopt);
}

TEST_F(Transactions, AreNotEndedByAMarkerThatComesLate) {
  const Origin first{.decision = Offset(10)};
  write(1, "a");
  ASSERT_EQ(end(1, true, 0, first, 5), ErrorCode::none);
  EXPECT_EQ(end(1, true, 0, first, 5), ErrorCode::none) << "nothing is open, so it does no harm";
  write(1, "b");
  EXPECT_EQ(end(1, true, 0, first, 5), ErrorCode::invalid_producer_epoch);
  EXPECT_EQ(end(1, true, 0, {}, 4), ErrorCode::transaction_coordinator_fenced);
  EXPECT_EQ(end(1, true, 0, {.epoch_per_transaction = true}, 5), ErrorCode::invalid_producer_epoch);
  EXPECT_EQ(stable(), Offset(3));
  EXPECT_EQ(end(1, false, 1, {.epoch_per_transaction = true, .decision = Offset(11)}, 5), ErrorCode::none);
  EXPECT_EQ(write(1, "c"), ErrorCode::invalid_producer_epoch);
}

TEST_F(Transactions, OpenAgainWhenTheirMarkerIsTruncatedAfterARestart) {
  write(1, "a");
  end(1, false);
  stop();
  ASSERT_TRUE(start());
  log().truncate_to(Offset(1));
  EXPECT_EQ(stable(), Offset(0));
  end(1, true);
  stop();
  ASSERT_TRUE(start());
  EXPECT_EQ(read_committed().keys.size(), 1U);
}

TEST_F(Transactions, StayEndedWhenATruncationFallsBackOnASnapshotFromBeforeTheStart) {
  write(1, "a");
  roll();
  end(1, true);
  log().roll();
  write(2, "b");
  write(2, "c");
  log().raise_start(Offset(2));
  ASSERT_TRUE(world.run_until([&] { return !disk.exists(fmt::format("{}/orders-0/{:020}.log", path, 1)); }));
  world.run_for(1s);
  log().truncate_to(Offset(3));
  EXPECT_EQ(stable(), Offset(2));
}

TEST_F(Transactions, AreNotGuessedAtWhenBothAnIndexAndASegmentAreDamaged) {
  write(1, "a");
  end(1, false);
  roll();
  stop();
  overwrite(fmt::format("orders-0/{:020}.log", 0), 100, "damage");
  ASSERT_TRUE(disk.remove(fmt::format("{}/orders-0/{:020}.txnindex", path, 0)));
  EXPECT_FALSE(start());
}

TEST_F(Transactions, DoNotComeBackThroughARepairOfACopyThatNeverHadThem) {
  write(1, "aborted");
  end(1, false);
  write(1, "committed");
  end(1, true);
  const Bytes source = log().read(Offset(0), 5000, Offset(4), true).value().batches.gather().value();
  const std::pair<ProducerId, Offset> listed[] = {{ProducerId(1), Offset(0)}};
  EXPECT_EQ(without_unknown_aborts(source, listed, log().aborts()).text(), source.text());

  log().truncate_fully_and_start_at(Offset(0));
  ASSERT_TRUE(log().append_as_follower(without_unknown_aborts(source, listed, Aborts()), LeaderEpoch(0)));
  EXPECT_TRUE(log().aborts().between(Offset(0)).empty());
  EXPECT_EQ(read_committed().keys, (std::map<int64_t, std::string>{{2, "committed"}}));
}

TEST_F(Transactions, StayAbortedWhenTheirIndexIsLostOrDamaged) {
  write(1, "a");
  roll();
  end(1, false);
  write(1, "b");
  end(1, true);
  roll();
  const std::string index = fmt::format("orders-0/{:020}.txnindex", 1);
  const std::string sound = text_of(index);
  const std::function<void()> harms[] = {
      [&] { EXPECT_TRUE(disk.remove(path + "/" + index)); },
      [&] { overwrite(index, 9, "\x02"); },
      [&] { overwrite(index, sound.size(), "torn"); },
  };
  for (const auto& harm : harms) {
    stop();
    harm();
    ASSERT_TRUE(start());
    EXPECT_EQ(read_committed().keys, (std::map<int64_t, std::string>{{2, "b"}}));
    EXPECT_EQ(text_of(index), sound);
  }
}

TEST_F(Transactions, LoseTheirMarkersOnlyWhenNoReplicaCanNeedThem) {
  write(1, "kept");
  end(1, true, 1);
  write(1, "kept", 1);
  end(1, false, 2);
  write(1, "replaced", 2);
  end(1, true, 3);
  write(2, "replaced");
  end(2, true);
  roll();
  const std::map<int64_t, std::string> survivors{{0, "kept"}, {6, "replaced"}};
  for (const Offset settled : {Offset(0), Offset(0), Offset(7)}) {
    ASSERT_TRUE(compact(settled));
    EXPECT_EQ(read_committed().keys, survivors);
    EXPECT_EQ(read_committed().markers, 4);
  }
  ASSERT_TRUE(compact());
  EXPECT_EQ(read_committed().keys, survivors);
  EXPECT_EQ(read_committed().markers, 2);
  EXPECT_TRUE(log().aborts().between(Offset(0)).empty());
}

TEST_F(Transactions, KeepTheirProducersWhenOthersAreForgotten) {
  write(1, "open");
  for (int64_t producer = 2; producer < 10; ++producer) {
    write(producer, "k");
    end(producer, true);
  }
  log().producers()->shrink_to(3);
  std::vector<int64_t> known;
  for (const ProducerSummary& producer : log().producers()->summaries()) known.push_back(producer.id.value);
  EXPECT_EQ(known, (std::vector<int64_t>{1, 8, 9}));
}

// A list of what was appended is the model.
class TransactionsAtRandom : public Transactions, public testing::WithParamInterface<int> {
 protected:
  TransactionsAtRandom() : Transactions(GetParam()) {}

  struct Step {
    int64_t producer;
    std::optional<std::string> key;
    bool commit = false;
  };

  void expect_model() {
    steps.resize(log().end_offset().value);
    std::map<int64_t, std::vector<int64_t>> open;
    std::map<int64_t, std::string> committed;
    for (int64_t offset = 0; offset < std::ssize(steps); ++offset) {
      const Step& step = steps[offset];
      if (step.key) open[step.producer].push_back(offset);
      if (step.key) continue;
      for (const int64_t earlier : open[step.producer]) {
        if (step.commit) committed[earlier] = *steps[earlier].key;
      }
      open.erase(step.producer);
    }
    int64_t expected_stable = std::ssize(steps);
    for (const auto& [producer, offsets] : open) expected_stable = std::min(expected_stable, offsets.front());
    ASSERT_EQ(stable(), Offset(expected_stable));
    committed.erase(committed.lower_bound(expected_stable), committed.end());

    const std::map<int64_t, std::string> read = read_committed(world.random().one_in(2) ? 150 : 5000).keys;
    EXPECT_TRUE(std::ranges::includes(committed, read)) << "an aborted record was read";
    std::set<std::string> later;
    for (auto each = committed.rbegin(); each != committed.rend(); ++each) {
      const bool may_be_gone = !later.insert(each->second).second && Offset(each->first) < compacted;
      EXPECT_TRUE(may_be_gone || read.contains(each->first)) << "offset " << each->first << " is lost";
    }
  }

  std::vector<Step> steps;
  Offset compacted{0};
};

TEST_P(TransactionsAtRandom, MatchAModelThroughCrashesTruncationsAndCompaction) {
  runtime::Random& random = world.random();
  options.segment_bytes = 700;
  log().set_options(options);
  for (int round = 0; round < 40 && !HasFailure(); ++round) {
    for (uint64_t count = random.below(12); count > 0; --count) {
      Step step{static_cast<int64_t>(random.below(4)), std::nullopt, random.one_in(2)};
      if (random.one_in(2)) step.key = fmt::format("key {}", random.below(10));
      ASSERT_EQ(step.key ? write(step.producer, *step.key) : end(step.producer, step.commit),
                ErrorCode::none);
      steps.push_back(step);
    }
    world.run_for(random.between(0ms, random.one_in(2) ? 1ms : 50ms));
    const uint64_t event = log().durable_offset() == Offset(0) ? 5 : random.below(6);
    if (event == 0) cut_power();
    if (event == 1) stop();
    if (event <= 1) {
      ASSERT_TRUE(start());
    }
    if (event == 2) {
      // What compaction has judged was committed, and is never truncated.
      log().truncate_to(std::max(compacted, log().end_offset() - static_cast<int64_t>(random.below(8))));
      stable();
      world.run_for(100ms);
    }
    if (event == 3) {
      settle(log());
      compacted = log().end_offset();
      compact();
    }
    expect_model();
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, TransactionsAtRandom, testing::Range(1, 31));

}  // namespace
}  // namespace skidway::log
