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
  // The list outlives it.
  ReplicaReporter(runtime::Loop& loop, raft::Quorum& quorum, NodeId self,
                  const std::vector<replication::ReplicaSet*>& replica_sets);

  // For a broker with only one, which then need not look at its replicas to know that they are named rightly.
  void set_sole_directory(Uuid directory) { sole_directory_ = directory; }

  // After the loops have been sent the image.
  void on_image(const std::shared_ptr<const metadata::Image>& image, const metadata::Delta& delta);
  // After a loop has changed its mind about where a replica is.
  void look_again();
  // After the loops have been told of a failed directory. Calls `done` once the metadata has in that
  // directory just the replicas that are in it.
  void when_offline_replicas_are_named(runtime::Job done);

 private:
  struct Reports {
    protocol::ReportLogEndsRequest log_ends;
    protocol::AssignReplicasToDirsRequest directories;
    bool concern_offline = false;
  };

  bool calls_for_a_report(const metadata::Delta& delta) const;
  void schedule();
  static void add_reports(const replication::ReplicaSet& replicas, NodeId self, Reports& reports);
  runtime::Task<> keep_reporting();
  runtime::Task<Reports> gather();
  template <class Request>
  runtime::Task<bool> send(Request request);

  runtime::Loop& loop_;
  NodeId self_;
  std::optional<Uuid> sole_directory_;
  const std::vector<replication::ReplicaSet*>& replica_sets_;
  raft::LeaderChannel channel_;
  std::shared_ptr<const metadata::Image> image_;
  bool look_again_ = false;
  runtime::Job end_pause_;
  std::vector<runtime::Job> awaiting_names_;
  runtime::TaskScope tasks_;
};

}  // namespace skidway::broker
