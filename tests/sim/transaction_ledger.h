// What simulated producers did in their transactions, and the judgement of what readers then saw.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/uuid.h"

namespace skidway::sim {

constexpr int32_t transaction_partitions = 3;

struct TransactionLedger {
  enum class Outcome : uint8_t { not_committed, commit_sent, committed };

  // A record's value is the number of its attempt.
  struct Write {
    int32_t partition = 0;
    std::string key;

    auto operator<=>(const Write&) const = default;
  };
  struct Attempt {
    // Its transactional id, and the partition for which it commits its number as an offset.
    int32_t owner = 0;
    bool commits_offset = false;
    std::vector<Write> writes;
    Outcome outcome = Outcome::not_committed;
  };
  // The attempts whose records a reader of committed records was given, in order.
  using View = std::map<Write, std::vector<size_t>>;

  // For a record or an offset that has just been read.
  void witness(size_t attempt);
  // Once all transactions have ended. Gives the attempts that committed.
  std::set<size_t> audit(const View& view, bool compacted);
  void audit_offset(int32_t owner, Offset offset, const std::set<size_t>& committed);

  Uuid topic_id;
  std::vector<Attempt> attempts;
  std::map<int32_t, size_t> commits_by_owner;
  std::vector<std::string> violations;
  // How often each rare case came up.
  std::map<std::string, int> reached;
};

}  // namespace skidway::sim
