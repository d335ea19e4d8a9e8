#include "replication/fetch_sessions.h"

#include <gtest/gtest.h>

#include <array>
#include <deque>

#include "protocol/record_batch.h"
#include "sim/runtime/world.h"

namespace skidway::replication {
namespace {

using protocol::FetchRequest;
using protocol::FetchResponse;

constexpr int32_t partitions = 4;
constexpr Uuid topic_id{7, 7};

// A lone broker with two loops, so that half of the partitions are not on the loop of the fetch.
class Fetching : public testing::Test {
 protected:
  Fetching() {
    EXPECT_TRUE(machine.disk().make_directories("/data"));
    auto image = std::make_shared<metadata::Image>();
    image->offset = Offset(1);
    image->topic_names[topic_id] = "t";
    metadata::Topic& topic = image->topics["t"] = {"t", topic_id};
    const NodeId self = settings.node_id;
    for (int32_t index = 0; index < partitions; ++index) {
      topic.partitions[index] = {.leader = self, .replicas = {self}, .directories = {Uuid()}, .isr = {self}};
    }
    for (size_t number = 0; number < 2; ++number) {
      ReplicaSet::Setup setup{.loop_number = number, .loops = 2};
      setup.directories.push_back({"/data"});
      all[number] = &sets.emplace_back(machine.add_loop(), settings, std::move(setup));
      all[number]->apply(image, {});
    }
    sessions.emplace(*all[0], all, settings);
  }

  void append(int32_t index, size_t size = 10) {
    protocol::BatchBuilder batch;
    batch.add(0, std::nullopt, as_bytes(std::string(size, 'x')));
    all[home_of("t", index, 2)]->find("t", index)->append(batch.finish(), Acks::none, 1s, [](AppendOutcome) {
    });
    world.run_for(50ms);
  }

  void fetch(int32_t epoch, const std::map<int32_t, int64_t>& offsets) {
    request.session_epoch = epoch;
    request.topics = {{"t", topic_id}};
    for (const auto& [index, offset] : offsets) {
      request.topics[0].partitions.push_back(
          {.partition = index, .fetch_offset = Offset(offset), .partition_max_bytes = 5000});
    }
    response.reset();
    sessions->fetch(request, 17, [this](FetchResponse given) {
      request.session_id = given.session_id;
      response = std::move(given);
    });
    world.run_for(50ms);
  }

  // For each partition that the response names, whether it has records.
  std::map<int32_t, bool> answered() const {
    std::map<int32_t, bool> found;
    for (const auto& topic : response.value().responses) {
      for (const auto& partition : topic.partitions)
        found[partition.partition_index] = !partition.records.empty();
    }
    return found;
  }

  sim::World world{1};
  sim::Machine& machine = world.add_machine("one");
  config::Settings settings = config::Settings::from({}).value();
  std::deque<ReplicaSet> sets;
  std::array<ReplicaSet*, 2> all{};
  std::optional<FetchSessions> sessions;
  FetchRequest request{.max_wait_ms = 5000, .min_bytes = 1};
  std::optional<FetchResponse> response;
  const std::map<int32_t, int64_t> from_the_start{{0, 0}, {1, 0}, {2, 0}, {3, 0}};
};

TEST_F(Fetching, ASessionsResponsesNameOnlyWhatHasChanged) {
  fetch(0, from_the_start);
  EXPECT_FALSE(response);
  append(0);
  EXPECT_EQ(answered(), (std::map<int32_t, bool>{{0, true}, {1, false}, {2, false}, {3, false}}));
  for (int32_t index = 1; index < partitions; ++index) {
    fetch(index, {{index - 1, 1}});
    EXPECT_FALSE(response);
    append(index);
    EXPECT_EQ(answered(), (std::map<int32_t, bool>{{index, true}}));
  }
  fetch(4, {});
  EXPECT_EQ(answered(), (std::map<int32_t, bool>{{3, true}}))
      << "what the reader has not moved past comes again";
  request.forgotten_topics_data = {{"t", topic_id, {3}}};
  fetch(5, {});
  world.run_for(5s);
  EXPECT_TRUE(answered().empty());
}

TEST_F(Fetching, WaitsForTheLeastBytesAcrossLoops) {
  request.min_bytes = 1500;
  fetch(-1, from_the_start);
  append(0, 1000);
  EXPECT_FALSE(response);
  append(1, 1000);
  EXPECT_EQ(answered(), (std::map<int32_t, bool>{{0, true}, {1, true}, {2, false}, {3, false}}));
  EXPECT_EQ(response->session_id, 0);
}

TEST_F(Fetching, GivesOneBatchOverTheLimitAndEveryPartitionItsTurn) {
  for (int32_t batch = 0; batch < 10 * partitions; ++batch) append(batch % partitions, 9000);
  request.max_bytes = 100;
  std::map<int32_t, int64_t> served, moved = from_the_start;
  for (int32_t epoch = 0; epoch < partitions; ++epoch) {
    fetch(epoch, moved);
    std::map<int32_t, bool> with_records = answered();
    std::erase_if(with_records, [](const auto& partition) { return !partition.second; });
    ASSERT_EQ(with_records.size(), 1U);
    const int32_t index = with_records.begin()->first;
    moved = {{index, ++served[index]}};
  }
  EXPECT_EQ(std::ssize(served), partitions);
}

TEST_F(Fetching, ErrorsAreAnsweredAtOnce) {
  fetch(0, {{0, 0}, {1, 99}});
  EXPECT_EQ(response.value().responses[0].partitions.at(1).error_code, ErrorCode::offset_out_of_range);
  const int32_t session = request.session_id;
  fetch(7, {});
  EXPECT_EQ(response.value().error_code, ErrorCode::invalid_fetch_session_epoch);
  request.session_id = session + 2;
  fetch(1, {});
  EXPECT_EQ(response.value().error_code, ErrorCode::fetch_session_id_not_found);
}

}  // namespace
}  // namespace skidway::replication
