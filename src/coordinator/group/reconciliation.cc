#include "coordinator/group/reconciliation.h"

#include <algorithm>

namespace skidway::coordinator {

std::optional<Progress> reconcile(const MemberState& member, int32_t target_epoch,
                                  const std::optional<Partitions>& owned, const std::set<PartitionId>& held) {
  using enum Progress::State;
  const Progress& now = member.progress;
  const auto may_have_any = [&](const Progress::Held& partitions) {
    return std::ranges::any_of(partitions, [&](const auto& entry) {
      return !owned || std::ranges::binary_search(*owned, entry.first);
    });
  };
  if ((now.state == stable && now.epoch == target_epoch) || may_have_any(now.revoking)) return std::nullopt;

  Progress next{.epoch = now.epoch, .previous_epoch = now.previous_epoch, .state = revoking};
  for (const auto& entry : now.assigned)
    (std::ranges::binary_search(member.target, entry.first) ? next.assigned : next.revoking).insert(entry);
  if (may_have_any(next.revoking)) {
    // Nothing is released while the member stays in an epoch in which it could commit for it.
    next.revoking.insert(now.revoking.begin(), now.revoking.end());
    return next;
  }

  next.revoking.clear();
  next.state = stable;
  if (now.epoch != target_epoch) next.previous_epoch = std::exchange(next.epoch, target_epoch);
  for (const PartitionId& partition : member.target) {
    if (!held.contains(partition) || now.revoking.contains(partition)) {
      next.assigned.emplace(partition, target_epoch);
    } else if (!next.assigned.contains(partition)) {
      next.state = awaiting_release;
    }
  }
  if (next == now) return std::nullopt;
  return next;
}

}  // namespace skidway::coordinator
