// How a member moves towards its target without ever sharing a partition:
//
//   1. It is told to give up what is no longer its own, and stays in its epoch until it says that it has.
//   2. It enters the target's epoch, and gets each new partition once the former owner has given that up.
#pragma once

#include <optional>
#include <set>

#include "coordinator/group/consumer_state.h"

namespace skidway::coordinator {

// `owned` is what the member says that it has, if it says. `held` is what any member has or is revoking.
// Returns nothing if the member stays where it is. The cost follows the member's own partitions.
std::optional<Progress> reconcile(const MemberState& member, int32_t target_epoch,
                                  const std::optional<Partitions>& owned, const std::set<PartitionId>& held);

}  // namespace skidway::coordinator
