// Tells the controller what only this broker knows of its replicas, for as long as the metadata shows the
// need: which directory holds each, and where its log ends if the partition has no replica that is known to
// be complete. It lives on the control loop.
#pragma once

#include <memory>
#include <vector>

#include "protocol/messages/assign_replicas_to_dirs_request.h"
#include "protocol/messages/report_log_ends_request.h"
#include "raft/leader_channel.h"
#include "replication/replica_set.h"
#include "runtime/task.h"

namespace skidway::broker {

class ReplicaReporter {
 public:
  // The two lists outlive it.
  ReplicaReporter(runtime::Loop& loop, raft::Quorum& quorum, NodeId self,
                  const std::vector<Uuid>& directories,
                  const std::vector<replication::ReplicaSet*>& replica_sets);

  // After the loops have been sent the image.
  void on_image(const std::shared_ptr<const metadata::Image>& image, const metadata::Delta& delta);

 private:
  struct Reports {
    protocol::ReportLogEndsRequest log_ends;
    protocol::AssignReplicasToDirsRequest directories;
  };

  bool calls_for_a_report(const metadata::Delta& delta) const;
  runtime::Task<> keep_reporting();
  runtime::Task<Reports> gather();
  template <class Request>
  runtime::Task<bool> send(Request request);

  runtime::Loop& loop_;
  NodeId self_;
  const std::vector<Uuid>& directories_;
  const std::vector<replication::ReplicaSet*>& replica_sets_;
  raft::LeaderChannel channel_;
  std::shared_ptr<const metadata::Image> image_;
  bool look_again_ = false;
  runtime::TaskScope tasks_;
};

}  // namespace skidway::broker
