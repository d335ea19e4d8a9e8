// What the transaction coordinator needs of the broker around it. Answers come on the same loop, and never
// from within the call.
#pragma once

#include <map>

#include "coordinator/shard.h"
#include "metadata/image.h"

namespace skidway::coordinator {

// The markers of one transaction for the partitions that one broker leads.
struct Markers {
  Producer producer;
  log::Marker marker;
  int16_t protocol = 0;
  // See `log::Origin`.
  Offset decision;
  // A leader of another epoch must refuse.
  std::map<TopicPartition, LeaderEpoch> partitions;
};

class TransactionHost {
 public:
  // The partitions for which there was no answer are left out.
  using Receipts = std::map<TopicPartition, ErrorCode>;

  virtual ~TransactionHost() = default;

  virtual const metadata::Image& image() const = 0;
  // An unknown id if the controller could not be asked.
  virtual void next_producer_id(runtime::Callback<ProducerId> done) = 0;
  virtual void send(NodeId leader, Markers markers, runtime::Callback<const Receipts&> done) = 0;
};

}  // namespace skidway::coordinator
