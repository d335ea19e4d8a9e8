// What the transaction coordinator says when it may no longer be one.
#include "coordinator/transaction/transaction_shard.h"

#include "group_fixture.h"

namespace skidway::coordinator {
namespace {

class LoneCoordinator : public GroupTest, TransactionHost {
 protected:
  LoneCoordinator() {
    shard->unload();
    shard = std::make_unique<Shard>(loop, partition, 5s, [this](Shard& owner) {
      return std::make_unique<TransactionShard>(owner, static_cast<TransactionHost&>(*this), settings);
    });
    await_load();
  }

  const metadata::Image& image() const override { return empty_image; }
  void next_producer_id(runtime::Callback<ProducerId> done) override {
    loop.post([done = std::move(done)]() mutable { done(ProducerId(7)); });
  }
  void send(NodeId /*leader*/, Markers /*markers*/, runtime::Callback<const Receipts&> /*done*/) override {
    ADD_FAILURE() << "no transaction here has a partition";
  }

  ErrorCode init_as(Producer claimed) {
    std::optional<ErrorCode> answer;
    const auto rule = [claimed](const Transaction& current, const Circumstances& given) {
      return init(current, claimed, 1000, given);
    };
    static_cast<TransactionShard&>(*shard->machine().value())
        .apply("teller", rule, [&](ErrorCode error, Producer /*producer*/) { answer = error; });
    EXPECT_TRUE(world.run_until([&] { return answer.has_value(); }));
    return answer.value_or(ErrorCode::unknown_server_error);
  }

  metadata::Image empty_image;
};

TEST_F(LoneCoordinator, FencesNobodyUnlessItsFollowersStillFollow) {
  const Producer from_a_later_coordinator{ProducerId(7), 5};
  ASSERT_EQ(init_as({}), ErrorCode::none);
  EXPECT_EQ(init_as(from_a_later_coordinator), ErrorCode::producer_fenced);
  assign({1, 2}, {1, 2});
  EXPECT_EQ(init_as(from_a_later_coordinator), ErrorCode::coordinator_not_available);
}

}  // namespace
}  // namespace skidway::coordinator
