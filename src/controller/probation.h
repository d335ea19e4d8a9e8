// How long a broker must have been active before it gets its leaderships back. Each failure doubles that, so
// a broker that keeps failing does not make leadership flap. A new controller starts afresh.
#pragma once

#include <algorithm>
#include <map>
#include <set>

#include "base/time.h"
#include "metadata/image.h"

namespace skidway::controller {

class Probation {
 public:
  // A broker that has been active for `longest` starts with a clean record.
  explicit Probation(Duration longest) : longest_(longest) {}

  // With every change of the image.
  void observe(const metadata::Image& image, Instant now) {
    for (const auto& [id, broker] : image.brokers) {
      Record& record = records_[id];
      if (record.active_since && !broker.active()) {
        const bool forgiven = now - *record.active_since >= longest_;
        record.length = forgiven || !record.has_failed ? shortest : std::min(2 * record.length, longest_);
        record.has_failed = true;
        record.active_since.reset();
      }
      if (broker.active() && !record.active_since) record.active_since = now;
    }
  }

  std::set<NodeId> passed(Instant now) const {
    std::set<NodeId> brokers;
    for (const auto& [id, record] : records_) {
      if (record.active_since && now - *record.active_since >= std::min(record.length, longest_))
        brokers.insert(id);
    }
    return brokers;
  }

 private:
  static constexpr Duration shortest = 30s;

  struct Record {
    std::optional<Instant> active_since;
    Duration length = shortest;
    bool has_failed = false;
  };

  Duration longest_;
  std::map<NodeId, Record> records_;
};

}  // namespace skidway::controller
