// Random histories of several logs against a model, with kills and power cuts at any moment.
#include <algorithm>
#include <array>
#include <cstdlib>

#include "node.h"

namespace skidway::log {
namespace {

struct Model {
  Uuid topic_id;
  Contents current;
  // What the log held before truncations that may not have reached the disk yet.
  std::vector<Contents> earlier;
  Offset durable{0};
  int32_t epoch = 0;
};

class History {
 public:
  explicit History(uint64_t seed) : node_(seed), random_(node_.world.random()) {
    node_.options = {.segment_bytes = 3000, .index_interval_bytes = 300};
    node_.limits = {
        .large_write_bytes = 900, .journal_file_bytes = 1000 + random_.below(20'000), .max_open_logs = 2};
    if (random_.one_in(4)) node_.options.durability = Durability::page_cache;
    node_.disk.loses_all_unsynced = random_.one_in(4);
    restart();
  }

  void step() {
    const auto partition = static_cast<int32_t>(random_.below(models_.size()));
    const uint64_t choice = random_.below(100);
    if (choice < 50) {
      append(partition);
    } else if (choice < 80) {
      node_.world.run_for(random_.between(0us, random_.one_in(20) ? 12s : 4ms));
    } else if (choice < 88) {
      truncate(partition);
    } else if (choice < 90) {
      node_.directory->remove(*node_.find(partition));
      create(partition);
    } else if (choice < 92) {
      ASSERT_TRUE(write_checkpoints(node_.disk, node_.path, node_.offsets()));
    } else if (choice < 96) {
      ASSERT_EQ(contents_of(*node_.find(partition), random_.below(2000)), models_[partition].current);
    } else {
      crash();
    }
  }

 private:
  void append(int32_t partition) {
    Model& model = models_[partition];
    const std::string value = std::to_string(++values_) + std::string(random_.one_in(5) ? 400 : 20, '.');
    const Bytes batch = batch_of(value, 1 + static_cast<int>(random_.below(3)), {}, 1 + random_.below(1000));
    const Appended appended =
        node_.find(partition)->append_as_leader(batch, LeaderEpoch(model.epoch)).value();
    for (Offset offset = appended.first_offset; offset <= appended.last_offset; offset = offset + 1) {
      model.current[offset.value] = value;
    }
    epochs_[value] = LeaderEpoch(model.epoch);
  }

  void truncate(int32_t partition) {
    Model& model = models_[partition];
    Log& log = *node_.find(partition);
    model.earlier.push_back(model.current);
    if (random_.one_in(8)) {
      log.truncate_fully_and_start_at(Offset(static_cast<int64_t>(random_.below(100))));
      model.current.clear();
    } else {
      log.truncate_to(std::max(Offset(0), log.end_offset() - static_cast<int64_t>(random_.below(25))));
      model.current.erase(model.current.lower_bound(log.end_offset().value), model.current.end());
    }
    model.durable = std::min(model.durable, log.end_offset());
    if (model.current.empty()) model.durable = Offset(0);
    ++model.epoch;
  }

  void create(int32_t partition) {
    models_[partition] = {.topic_id = node_.create(partition).topic_id()};
    listen(partition);
  }

  void listen(int32_t partition) {
    Log& log = *node_.find(partition);
    log.set_listener([&log, &model = models_[partition]] {
      ASSERT_FALSE(log.failure()) << log.failure()->message;
      model.durable = log.durable_offset();
      model.earlier.clear();
    });
  }

  void crash() {
    const uint64_t how = random_.below(5);
    if (how == 0) {
      node_.stop();
      for (Model& model : models_) {
        model.durable = Offset(INT64_MAX);
        model.earlier.clear();
      }
    } else if (how == 1 || node_.options.durability == Durability::page_cache) {
      node_.kill();
    } else {
      node_.cut_power();
    }
    restart();
  }

  void restart() {
    const Result<> started = node_.start();
    ASSERT_TRUE(started) << started.error().message;
    for (int32_t partition = 0; partition < std::ssize(models_); ++partition) {
      Log* log = node_.find(partition);
      if (log != nullptr && log->topic_id() == models_[partition].topic_id) {
        check(models_[partition], *log);
        listen(partition);
        continue;
      }
      expect_durable_records(models_[partition], {});
      if (log != nullptr) node_.directory->remove(*log);
      create(partition);
    }
  }

  static void expect_durable_records(const Model& model, const Contents& found) {
    const Contents durable(model.current.begin(), model.current.lower_bound(model.durable.value));
    EXPECT_TRUE(std::ranges::includes(found, durable)) << "all that was reported durable survives";
  }

  void check(Model& model, Log& log) {
    const Contents found = contents_of(log);
    expect_durable_records(model, found);
    if (model.earlier.empty() && model.durable != Offset(INT64_MAX)) {
      EXPECT_GE(log.end_offset(), model.durable);
    }
    model.earlier.push_back(model.current);
    EXPECT_TRUE(std::ranges::any_of(model.earlier, [&](const Contents& history) {
      return found.size() <= history.size() && std::equal(found.begin(), found.end(), history.begin());
    })) << "the log is a prefix of one history, and nothing truncated returns";
    for (const auto& [offset, value] : found) EXPECT_EQ(log.epoch_of(Offset(offset)), epochs_[value]);
    model = {
        .topic_id = model.topic_id, .current = found, .durable = log.end_offset(), .epoch = model.epoch + 1};
  }

  Node node_;
  runtime::Random& random_;
  std::array<Model, 3> models_;
  std::map<std::string, LeaderEpoch> epochs_;
  int values_ = 0;
};

TEST(LogCrashes, KeepWhatWasDurableAndBringNothingBack) {
  const char* seeds = std::getenv("SKIDWAY_LOG_SEEDS");
  const uint64_t last_seed = seeds == nullptr ? 50 : std::stoull(seeds);
  for (uint64_t seed = 1; seed <= last_seed && !HasFailure(); ++seed) {
    History history(seed);
    for (int step = 0; step < 500 && !HasFailure(); ++step) {
      SCOPED_TRACE(fmt::format("seed {}, step {}", seed, step));
      history.step();
    }
  }
}

}  // namespace
}  // namespace skidway::log
