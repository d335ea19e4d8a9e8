// Who should read which partition, under the consumer protocol. An assignor is a pure function, so it can run
// in the pool. Every partition of a topic with a subscriber goes to exactly one of its subscribers.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "base/uuid.h"

namespace skidway::coordinator {

struct PartitionId {
  Uuid topic;
  int32_t index = 0;

  auto operator<=>(const PartitionId&) const = default;
};

// Sorted.
using Partitions = std::vector<PartitionId>;

struct AssignorInput {
  struct Topic {
    Uuid id;
    int32_t partitions = 0;
  };
  struct Member {
    size_t subscription = 0;
    Partitions former;  // These may no longer exist, or be another's too.
  };

  std::vector<Topic> topics;
  // Each holds positions in `topics`, sorted.
  std::vector<std::vector<size_t>> subscriptions;
  std::vector<Member> members;
};

// Both give a share for each member, in their order.

// No member has two partitions more than another who could take one of them. Among members of one
// subscription, as few partitions move as that allows.
std::vector<Partitions> assign_uniform(const AssignorInput& input);
// Cuts each topic into runs, in the members' order, so that topics of one size are read side by side.
std::vector<Partitions> assign_range(const AssignorInput& input);

}  // namespace skidway::coordinator
