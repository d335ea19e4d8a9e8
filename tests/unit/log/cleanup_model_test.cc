// A log that rolls, loses its start and is compacted, against a list of all that was ever appended. Crashes
// and truncations come at any step.
#include <algorithm>
#include <cstdlib>

#include "keyed.h"

namespace skidway::log {
namespace {

class Life {
 public:
  explicit Life(uint64_t seed) : node_(seed), random_(node_.world.random()) {
    node_.options = {.segment_bytes = 1500, .index_interval_bytes = 200, .segment_ms = 900};
    node_.limits = {.large_write_bytes = 500, .journal_file_bytes = 1000 + random_.below(50'000)};
    if (random_.one_in(4)) node_.options.durability = Durability::page_cache;
    node_.disk.loses_all_unsynced = random_.one_in(4);
    EXPECT_TRUE(node_.start());
    node_.create();
  }

  void step() {
    const uint64_t choice = random_.below(100);
    if (choice < 40) {
      append();
    } else if (choice < 70) {
      node_.world.run_for(random_.between(0us, random_.one_in(30) ? 20s : 10ms));
    } else if (choice < 82) {
      committed_ = log().durable_offset();
      if (compacting_.empty()) compacting_.spawn(compact());
    } else if (choice < 84) {
      log().raise_start(committed_ - static_cast<int64_t>(random_.below(random_.one_in(8) ? 1 : 300)));
    } else if (choice < 86) {
      log().roll();
    } else if (choice < 89) {
      truncate();
    } else if (choice < 95) {
      check();
    } else {
      crash();
    }
  }

  int compactions = 0;
  int tombstones_gone = 0;

 private:
  Log& log() const { return *node_.find(); }

  void append() {
    std::vector<Entry> entries(1 + random_.below(4));
    for (Entry& entry : entries) {
      entry = {fmt::format("key{}", random_.below(30)), std::nullopt,
               static_cast<int64_t>(random_.below(1000))};
      if (!random_.one_in(5)) entry.value = std::to_string(++values_);
    }
    const auto codec = static_cast<protocol::Compression>(random_.one_in(2) ? 0 : random_.below(5));
    Offset offset = log().append_as_leader(batch_of(entries, {}, codec), LeaderEpoch(0)).value().first_offset;
    for (const Entry& entry : entries) all_[std::exchange(offset, offset + 1).value] = entry;
  }

  void truncate() {
    log().truncate_to(std::max(committed_, log().end_offset() - static_cast<int64_t>(random_.below(60))));
    all_.erase(all_.lower_bound(log().end_offset().value), all_.end());
    // What a crash may bring back meanwhile is the subject of another test.
    append();
    node_.settle(log());
  }

  runtime::Task<> compact() {
    CompactionOptions options{config::TopicSettings::resolve(), committed_, committed_,
                              random_.one_in(3) ? 1U : 1U << 16};
    options.settings.segment_bytes = 1500;
    options.settings.delete_retention_ms = 50;
    const Result<CompactionReport> report = co_await survey_and_compact(&log(), options);
    EXPECT_TRUE(report || report.error().kind == Failure::closed) << report.error().message;
    if (report) ++compactions;
  }

  void crash() {
    const uint64_t how = random_.below(5);
    const Offset durable = how == 0 ? log().end_offset() : log().durable_offset();
    const Offset durable_start = how == 0 ? log().start_offset() : log().durable_start_offset();
    const Offset start = log().start_offset();
    compacting_.cancel();
    if (how == 0) {
      node_.stop();
    } else {
      how == 1 || node_.options.durability == Durability::page_cache ? node_.kill() : node_.cut_power();
    }
    const Result<> started = node_.start();
    ASSERT_TRUE(started) << started.error().message;
    if (node_.find() == nullptr) node_.create();
    EXPECT_GE(log().end_offset(), durable);
    EXPECT_GE(log().start_offset(), durable_start);
    EXPECT_LE(log().start_offset(), start);
    all_.erase(all_.lower_bound(log().end_offset().value), all_.end());
    check();
  }

  void check() {
    const Entries found = entries_of(log(), random_.below(2000));
    std::map<std::string, int64_t> latest, latest_found;
    for (const auto& [offset, entry] : all_) latest[entry.key] = offset;
    for (const auto& [offset, entry] : found) {
      ASSERT_EQ(entry, all_.at(offset));
      EXPECT_FALSE(offset < log().marks().compacted.value && latest_found.contains(entry.key))
          << entry << " is there twice";
      latest_found[entry.key] = offset;
    }
    for (const auto& [key, offset] : latest) {
      if (offset < log().start_offset().value || found.contains(offset)) continue;
      EXPECT_FALSE(all_[offset].value) << "the last value of " << key << " is lost, at " << offset;
      EXPECT_FALSE(latest_found.contains(key)) << key << " is back";
      ++tombstones_gone;
    }
    const auto uncompacted = [&](const Entries& entries) {
      return std::distance(entries.lower_bound(committed_.value), entries.end());
    };
    EXPECT_EQ(uncompacted(found), uncompacted(all_));
    check_times(found);
  }

  void check_times(const Entries& found) {
    const auto offset_of = [&](auto entry) { return entry == found.end() ? -1 : entry->first; };
    const auto timestamp_of = [](const auto& entry) { return entry.second.timestamp_ms; };
    const auto wanted = static_cast<int64_t>(900 + random_.below(100));
    EXPECT_EQ(log().find_timestamp(wanted).value().value_or(TimestampedOffset()).offset.value,
              offset_of(std::ranges::find_if(
                  found, [&](int64_t timestamp) { return timestamp >= wanted; }, timestamp_of)));
    EXPECT_EQ(log().find_largest_timestamp().value().value_or(TimestampedOffset()).offset.value,
              offset_of(std::ranges::max_element(found, {}, timestamp_of)));
  }

  Node node_;
  runtime::Random& random_;
  Entries all_;
  Offset committed_{0};
  int values_ = 0;
  runtime::TaskScope compacting_;
};

TEST(LogCleanup, KeepsTheLastValueOfEveryKeyAndBringsNoneBack) {
  const char* seeds = std::getenv("SKIDWAY_LOG_SEEDS");
  const uint64_t last_seed = seeds == nullptr ? 50 : std::stoull(seeds);
  int compactions = 0;
  int tombstones_gone = 0;
  for (uint64_t seed = 1; seed <= last_seed && !HasFailure(); ++seed) {
    Life life(seed);
    for (int step = 0; step < 800 && !HasFailure(); ++step) {
      SCOPED_TRACE(fmt::format("seed {}, step {}", seed, step));
      life.step();
    }
    compactions += life.compactions;
    tombstones_gone += life.tombstones_gone;
  }
  EXPECT_GT(compactions, 100);
  EXPECT_GT(tombstones_gone, 100);
}

}  // namespace
}  // namespace skidway::log
