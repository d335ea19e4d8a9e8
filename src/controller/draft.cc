#include "controller/draft.h"

#include "metadata/replay.h"

namespace skidway::controller {

void Draft::add(metadata::Record record) {
  metadata::Delta unused;
  const Result<> replayed = metadata::replay(record, image_, unused);
  SKIDWAY_CHECK(replayed.has_value(), "the controller writes only records that fit its state");
  records_.push_back(std::move(record));
}

bool has_epoch(const metadata::Image& image, NodeId broker, BrokerEpoch epoch) {
  const metadata::Broker* registered = image.broker(broker);
  return registered != nullptr && registered->epoch == epoch;
}

}  // namespace skidway::controller
