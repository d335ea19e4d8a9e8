#include "broker/size_reporter.h"

#include "protocol/messages/report_sizes_request.h"

namespace skidway::broker {
namespace {

using protocol::ReportSizesRequest;

void add_sizes(const replication::ReplicaSet& replicas, ReportSizesRequest& report) {
  replicas.for_each([&](const replication::Partition& replica, Uuid /*directory*/) {
    report.logs.push_back(
        {replica.topic_id(), replica.name().partition, static_cast<int64_t>(replica.log().size_bytes())});
  });
  // Every loop has the same directories.
  report.total_bytes = report.free_bytes = 0;
  for (const replication::LogDirectory& directory : replicas.directories()) {
    if (directory.failure) continue;
    report.total_bytes += static_cast<int64_t>(directory.room->space().total_bytes);
    report.free_bytes += static_cast<int64_t>(directory.room->space().free_bytes);
  }
}

}  // namespace

SizeReporter::SizeReporter(runtime::Loop& loop, raft::Quorum& quorum, NodeId self,
                           const std::vector<replication::ReplicaSet*>& replica_sets)
    : loop_(loop),
      self_(self),
      replica_sets_(replica_sets),
      channel_(loop, quorum, fmt::format("broker-{}-sizes", self)) {}

void SizeReporter::report(BrokerEpoch epoch) {
  if (task_.empty()) task_.spawn(gather_and_send(epoch));
}

runtime::Task<> SizeReporter::gather_and_send(BrokerEpoch epoch) {
  ReportSizesRequest report{self_, epoch};
  for (replication::ReplicaSet* replicas : replica_sets_) {
    const runtime::Future<ReportSizesRequest> answer;
    replicas->loop().post([replicas, report = std::move(report),
                           done = runtime::return_to(loop_, answer.callback())]() mutable {
      add_sizes(*replicas, report);
      done(std::move(report));
    });
    report = co_await answer;
  }
  const runtime::Future<Result<protocol::ReportSizesResponse>> sent;
  channel_.send(std::move(report), 2s, raft::not_controller, sent.callback());
  // The controller goes on asking if it has not come.
  std::ignore = co_await sent;
}

}  // namespace skidway::broker
