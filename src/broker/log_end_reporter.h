// Tells the controller where this broker's logs end, for the partitions that have no replica which is known
// to be complete; the controller then elects the most complete. It lives on the control loop.
#pragma once

#include <memory>

#include "protocol/messages/report_log_ends_request.h"
#include "raft/leader_channel.h"
#include "replication/replica_set.h"
#include "runtime/task.h"

namespace skidway::broker {

class LogEndReporter {
 public:
  LogEndReporter(runtime::Loop& loop, raft::Quorum& quorum, NodeId self,
                 const std::vector<replication::ReplicaSet*>& replica_sets);

  // After the loops have been sent the image.
  void on_image(const std::shared_ptr<const metadata::Image>& image, const metadata::Delta& delta);

 private:
  using LogEnds = std::vector<protocol::ReportLogEndsRequest::LogEnd>;

  runtime::Task<> keep_reporting();
  runtime::Task<LogEnds> gather();

  runtime::Loop& loop_;
  NodeId self_;
  const std::vector<replication::ReplicaSet*>& replica_sets_;
  raft::LeaderChannel channel_;
  std::shared_ptr<const metadata::Image> image_;
  bool look_again_ = false;
  runtime::TaskScope tasks_;
};

}  // namespace skidway::broker
