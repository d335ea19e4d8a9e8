#include "coordinator/group/assignors.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "sim/seeds.h"

namespace skidway::coordinator {
namespace {

using Shares = std::vector<Partitions>;

// Former shares are arbitrary: shared, unsubscribed, or of partitions that do not exist.
AssignorInput any_input(runtime::Random& random, size_t subscriptions) {
  AssignorInput input;
  for (uint64_t topic = 0, count = 1 + random.below(6); topic < count; ++topic)
    input.topics.push_back({{1, topic}, static_cast<int32_t>(1 + random.below(20))});
  input.subscriptions.resize(subscriptions);
  for (std::vector<size_t>& topics : input.subscriptions) {
    for (size_t topic = 0; topic < input.topics.size(); ++topic) {
      if (!random.one_in(3)) topics.push_back(topic);
    }
  }
  input.members.resize(1 + random.below(12));
  for (AssignorInput::Member& member : input.members) {
    member.subscription = random.below(subscriptions);
    std::set<PartitionId> former;
    for (uint64_t count = random.below(random.one_in(4) ? 80 : 4); count > 0; --count)
      former.insert({{1, random.below(7)}, static_cast<int32_t>(random.below(22))});
    member.former.assign(former.begin(), former.end());
  }
  return input;
}

bool reads(const AssignorInput& input, size_t member, Uuid topic) {
  return std::ranges::count(input.subscriptions[input.members[member].subscription], topic.low) > 0;
}

void expect_each_partition_once(const AssignorInput& input, const Shares& shares) {
  std::set<PartitionId> wanted;
  Partitions given;
  for (size_t member = 0; member < input.members.size(); ++member) {
    for (const auto& [id, partitions] : input.topics) {
      for (int32_t index = 0; index < partitions && reads(input, member, id); ++index)
        wanted.insert({id, index});
    }
    EXPECT_TRUE(std::ranges::is_sorted(shares.at(member)));
    for (const PartitionId& partition : shares[member]) EXPECT_TRUE(reads(input, member, partition.topic));
    given.insert(given.end(), shares[member].begin(), shares[member].end());
  }
  std::ranges::sort(given);
  EXPECT_TRUE(std::ranges::equal(given, wanted));
}

void adopt(AssignorInput& input, const Shares& shares) {
  for (size_t member = 0; member < shares.size(); ++member) input.members[member].former = shares[member];
}

size_t taken_away(const AssignorInput& input, const Shares& shares) {
  size_t count = 0;
  for (size_t member = 0; member < shares.size(); ++member) {
    for (const PartitionId& partition : input.members[member].former)
      count += std::ranges::binary_search(shares[member], partition) ? 0 : 1;
  }
  return count;
}

TEST(Uniform, IsCompleteAndBalancedAndLeavesItsOwnResultAlone) {
  sim::for_each_seed(1000, [](sim::World& world) {
    AssignorInput input = any_input(world.random(), 1 + world.random().below(5));
    const Shares shares = assign_uniform(input);
    expect_each_partition_once(input, shares);
    for (const Partitions& share : shares) {
      for (const PartitionId& partition : share) {
        for (size_t other = 0; other < shares.size(); ++other)
          ASSERT_TRUE(!reads(input, other, partition.topic) || shares[other].size() + 1 >= share.size());
      }
    }
    adopt(input, shares);
    EXPECT_TRUE(assign_uniform(input) == shares);
  });
}

TEST(Uniform, MovesOnlyTheShareOfWhoJoinsOrLeaves) {
  sim::for_each_seed(500, [](sim::World& world) {
    AssignorInput input = any_input(world.random(), 1);
    adopt(input, assign_uniform(input));
    size_t total = 0;
    for (const AssignorInput::Member& member : input.members) total += member.former.size();
    input.members.emplace_back();
    const Shares joined = assign_uniform(input);
    EXPECT_EQ(taken_away(input, joined), total / input.members.size());

    adopt(input, joined);
    input.members.erase(input.members.begin());
    EXPECT_EQ(taken_away(input, assign_uniform(input)), 0U);
  });
}

TEST(Range, CutsEachTopicIntoEvenRunsInTheOrderOfTheMembers) {
  sim::for_each_seed(500, [](sim::World& world) {
    const AssignorInput input = any_input(world.random(), 1 + world.random().below(5));
    const Shares shares = assign_range(input);
    expect_each_partition_once(input, shares);
    for (const AssignorInput::Topic& topic : input.topics) {
      int32_t next = 0;
      std::vector<int32_t> lengths;
      for (size_t member = 0; member < shares.size(); ++member) {
        const int32_t first = next;
        for (const PartitionId& partition : shares[member]) {
          if (partition.topic != topic.id) continue;
          EXPECT_EQ(partition.index, next++);
        }
        if (reads(input, member, topic.id)) lengths.push_back(next - first);
      }
      EXPECT_TRUE(std::ranges::is_sorted(lengths, std::greater()));
      EXPECT_TRUE(lengths.empty() || lengths.front() - lengths.back() <= 1);
    }
  });
}

}  // namespace
}  // namespace skidway::coordinator
