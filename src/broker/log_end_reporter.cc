#include "broker/log_end_reporter.h"

#include <algorithm>

namespace skidway::broker {
namespace {

constexpr Duration report_interval = 250ms;

bool leaves_a_partition_unsafe(const metadata::Image& image, const metadata::Delta& delta) {
  for (const auto& [id, partitions] : delta.partitions) {
    const metadata::Topic& topic = *image.topic(id);
    if (std::ranges::any_of(partitions,
                            [&](int32_t index) { return topic.partition(index)->lacks_safe_replica(); }))
      return true;
  }
  return false;
}

}  // namespace

LogEndReporter::LogEndReporter(runtime::Loop& loop, raft::Quorum& quorum, NodeId self,
                               const std::vector<replication::ReplicaSet*>& replica_sets)
    : loop_(loop),
      self_(self),
      replica_sets_(replica_sets),
      channel_(loop, quorum, fmt::format("broker-{}-log-ends", self)) {}

void LogEndReporter::on_image(const std::shared_ptr<const metadata::Image>& image,
                              const metadata::Delta& delta) {
  image_ = image;
  if (!delta.everything && !leaves_a_partition_unsafe(*image, delta)) return;
  look_again_ = true;
  if (tasks_.empty()) tasks_.spawn(keep_reporting());
}

runtime::Task<> LogEndReporter::keep_reporting() {
  while (std::exchange(look_again_, false)) {
    LogEnds logs = co_await gather();
    const metadata::Broker* self = image_->broker(self_);
    if (logs.empty() || self == nullptr) continue;
    const runtime::Future<Result<protocol::ReportLogEndsResponse>> answer;
    channel_.send(protocol::ReportLogEndsRequest{self_, self->epoch, std::move(logs)}, 5s,
                  raft::not_controller, answer.callback());
    const Result<protocol::ReportLogEndsResponse> response = co_await answer;
    // A Kafka controller does not take reports, and has its own way; the next one may.
    co_await runtime::sleep(loop_, response ? report_interval : 10 * report_interval);
    look_again_ = true;
  }
}

runtime::Task<LogEndReporter::LogEnds> LogEndReporter::gather() {
  LogEnds all;
  for (replication::ReplicaSet* replicas : replica_sets_) {
    const runtime::Future<LogEnds> answer;
    replicas->loop().post([replicas, done = runtime::return_to(loop_, answer.callback())]() mutable {
      LogEnds logs;
      replicas->for_each([&](const replication::Partition& partition) {
        if (!partition.assignment().lacks_safe_replica()) return;
        logs.push_back({partition.topic_id(), partition.name().partition, partition.leader_epoch(),
                        partition.last_record_epoch(), partition.log().end_offset()});
      });
      done(std::move(logs));
    });
    const LogEnds some = co_await answer;
    all.insert(all.end(), some.begin(), some.end());
  }
  co_return all;
}

}  // namespace skidway::broker
