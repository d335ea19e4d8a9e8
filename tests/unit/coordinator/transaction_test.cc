// The coordinator's rules, where no client gets in a test's time: at the end of a producer's epochs.
#include "coordinator/transaction/transaction.h"

#include <gtest/gtest.h>

namespace skidway::coordinator {
namespace {

using State = Transaction::State;

constexpr int16_t last_epoch = INT16_MAX - 1;
constexpr int16_t newer = 2;

class Rules : public testing::Test {
 protected:
  // Through its record, as another coordinator would find it.
  ErrorCode take(Ruling ruling) {
    if (ruling.next) state = Transaction::decode(ruling.next->encode(given.level)).value();
    return ruling.error;
  }
  void begin(Producer producer) {
    state = {.producer = producer, .timeout_ms = 1000};
    ASSERT_EQ(take(add(state, producer, partitions, newer, given)), ErrorCode::none);
  }
  void complete() { take({ErrorCode::none, completed(state)}); }

  const std::vector<TopicPartition> partitions{{"a", 0}, {"a", 2}, {"b", 1}};
  const Producer worn{ProducerId(7), last_epoch};
  const Producer fresh{ProducerId(8), 0};
  Circumstances given{.now_ms = 5000, .level = newer, .spare_id = fresh.id};
  Transaction state;
};

TEST_F(Rules, TheLastEpochCommitsUnderTheOldIdAndGoesOnUnderANewOne) {
  begin(worn);
  EXPECT_EQ(end(state, worn, true, newer, {.level = newer}).error, ErrorCode::coordinator_load_in_progress);
  ASSERT_EQ(take(end(state, worn, true, newer, given)), ErrorCode::none);
  EXPECT_EQ(state.producer, (Producer{worn.id, INT16_MAX})) << "for the markers";
  EXPECT_EQ(state.partitions, std::set(partitions.begin(), partitions.end()));
  EXPECT_EQ(take(add(state, fresh, partitions, newer, given)), ErrorCode::concurrent_transactions);

  for (const State expected : {State::prepare_commit, State::complete_commit}) {
    EXPECT_EQ(take(end(state, worn, true, newer, given)), ErrorCode::none) << "a retry";
    EXPECT_EQ(take(end(state, worn, false, newer, given)), ErrorCode::invalid_txn_state);
    EXPECT_EQ(state.successor(), fresh);
    EXPECT_EQ(state.state, expected);
    if (state.is_ending()) complete();
  }
  EXPECT_EQ(take(add(state, fresh, partitions, newer, given)), ErrorCode::none);
  EXPECT_NE(take(end(state, worn, true, newer, given)), ErrorCode::none) << "a late one";
  EXPECT_EQ(state.state, State::ongoing);
}

TEST_F(Rules, ABumpPastTheLastEpochGivesANewIdAndMayBeRepeated) {
  state = {.producer = worn};
  for (int attempt = 0; attempt < 2; ++attempt) {
    ASSERT_EQ(take(init(state, worn, 1000, given)), ErrorCode::none);
    EXPECT_EQ(state.producer, fresh);
    given.spare_id = ProducerId(9);
  }
  ASSERT_EQ(take(init(state, {}, 1000, given)), ErrorCode::none);
  EXPECT_EQ(take(init(state, worn, 1000, given)), ErrorCode::producer_fenced);
  EXPECT_EQ(take(init(state, fresh, 1000, given)), ErrorCode::producer_fenced);
}

TEST_F(Rules, ARivalFencesTheLastEpochAtEveryLevel) {
  for (given.level = 0; given.level <= newer; ++given.level) {
    begin(worn);
    ASSERT_EQ(take(init(state, {}, 1000, given)), ErrorCode::concurrent_transactions);
    EXPECT_EQ(state.state, State::prepare_abort);
    EXPECT_EQ(state.producer, (Producer{worn.id, INT16_MAX}));
    complete();
    ASSERT_EQ(take(init(state, {}, 1000, given)), ErrorCode::none);
    EXPECT_EQ(state.producer.id, fresh.id);
    EXPECT_NE(take(end(state, worn, false, newer, given)), ErrorCode::none);
    EXPECT_EQ(take(init(state, worn, 1000, given)), ErrorCode::producer_fenced);
  }
}

TEST_F(Rules, AZombieIsNotHandedTheEpochOfARivalWithTheOlderProtocol) {
  state = {.producer = fresh};
  ASSERT_EQ(take(init(state, {}, 1000, given)), ErrorCode::none);
  const Producer rival = state.producer;
  ASSERT_EQ(take(add(state, rival, partitions, 0, given)), ErrorCode::none);
  ASSERT_EQ(take(end(state, rival, false, 0, given)), ErrorCode::none);
  complete();
  EXPECT_EQ(take(end(state, fresh, false, newer, given)), ErrorCode::producer_fenced);
}

TEST_F(Rules, ALateBumpLeavesTheNextTransactionAlone) {
  state = {.producer = fresh};
  ASSERT_EQ(take(init(state, fresh, 1000, given)), ErrorCode::none);
  ASSERT_EQ(take(add(state, state.producer, partitions, 0, given)), ErrorCode::none);
  EXPECT_EQ(take(init(state, fresh, 1000, given)), ErrorCode::producer_fenced);
  EXPECT_EQ(state.state, State::ongoing);
}

}  // namespace
}  // namespace skidway::coordinator
