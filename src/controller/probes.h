// Notices that a broker's process has died, long before its session would expire. A connection is kept open
// to each broker; when it closes and a new one is refused, the process is gone. An address that never
// answered proves nothing, since a controller need not be able to reach the brokers.
//
// Every controller probes, so that one that takes over already knows.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "metadata/image.h"
#include "runtime/loop.h"

namespace skidway::controller {

class Probes {
 public:
  // It dials `listener` where a broker has one of that name, and otherwise the first. `on_death` is called
  // when
  // `dead` has gained a broker.
  Probes(runtime::Loop& loop, std::string listener, runtime::Job on_death);
  ~Probes();

  // Probes the brokers that the image has unfenced.
  void follow(const metadata::Image& image);
  std::vector<std::pair<NodeId, BrokerEpoch>> dead() const;

 private:
  class Probe;

  runtime::Loop& loop_;
  std::string listener_;
  runtime::Job on_death_;
  std::map<std::pair<NodeId, BrokerEpoch>, std::unique_ptr<Probe>> probes_;
};

}  // namespace skidway::controller
