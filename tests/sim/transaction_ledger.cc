#include "sim/transaction_ledger.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace skidway::sim {

void TransactionLedger::witness(size_t attempt) {
  if (attempts.at(attempt).outcome == Outcome::not_committed)
    violations.push_back(fmt::format("aborted read: nobody asked for transaction {} to commit", attempt));
}

std::set<size_t> TransactionLedger::audit(const View& view, bool compacted) {
  std::set<size_t> committed;
  for (const auto& [write, seen] : view) committed.insert(seen.begin(), seen.end());
  View expected;
  for (size_t number = 0; number < attempts.size(); ++number) {
    if (attempts[number].outcome == Outcome::committed && !committed.contains(number))
      violations.push_back(fmt::format("transaction {} is lost", number));
    if (!committed.contains(number)) continue;
    if (attempts[number].outcome == Outcome::commit_sent) ++reached["a commit that was not acknowledged"];
    for (const Write& write : attempts[number].writes) expected[write].push_back(number);
  }
  for (const auto& [write, numbers] : expected) {
    const std::vector<size_t> seen = view.contains(write) ? view.at(write) : std::vector<size_t>();
    const bool thinned = compacted && !seen.empty() && seen.back() == numbers.back() &&
                         std::ranges::is_sorted(seen) && std::ranges::includes(numbers, seen);
    if (seen != numbers && !thinned) {
      violations.push_back(fmt::format("torn or repeated: key {} of partition {} is from {}, not from {}",
                                       write.key, write.partition, seen, numbers));
    }
  }
  return committed;
}

void TransactionLedger::audit_offset(int32_t owner, Offset offset, const std::set<size_t>& committed) {
  Offset expected;
  for (const size_t number : committed) {
    if (attempts[number].owner == owner && attempts[number].commits_offset)
      expected = Offset(static_cast<int64_t>(number));
  }
  if (offset != expected)
    violations.push_back(fmt::format("the offset of partition {} is {}, not {}", owner, offset, expected));
}

}  // namespace skidway::sim
