// Where each leader epoch of a log starts, which is how replicas find the point at which they diverge
// (KIP-101, KIP-279). Both the epochs and their offsets only rise.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace skidway::log {

struct EpochEnd {
  LeaderEpoch epoch;
  Offset end_offset;

  bool operator==(const EpochEnd&) const = default;
};

class EpochCache {
 public:
  // From and to the text of leader-epoch-checkpoint.
  static std::optional<EpochCache> parse(std::string_view text);
  std::string to_string() const;

  void assign(LeaderEpoch epoch, Offset start);
  // Forgets the epochs that start at or after `offset`.
  void truncate_from(Offset offset);

  LeaderEpoch last_epoch() const { return starts_.empty() ? LeaderEpoch() : starts_.back().epoch; }
  LeaderEpoch epoch_of(Offset offset) const;
  // Where one epoch gives way to the next, in rising order.
  std::vector<Offset> changes() const;
  // The latest epoch that is not after `epoch`, and where it ends. An epoch before all that are known ends
  // where the first starts. One after all of them has no answer.
  EpochEnd end_of(LeaderEpoch epoch, Offset log_end) const;

  // Whether it differs from its file.
  bool changed = false;

 private:
  struct Start {
    LeaderEpoch epoch;
    Offset offset;
  };

  std::vector<Start> starts_;
};

}  // namespace skidway::log
