#include "broker/replica_reporter.h"

#include <algorithm>

namespace skidway::broker {
namespace {

using runtime::Task;

constexpr Duration report_interval = 250ms;
// Kafka's controller takes no more at once.
constexpr size_t most_directory_reports = 2250;

bool may_name_directory(const metadata::Image& image, const replication::Misplaced& replica, NodeId self) {
  const metadata::Partition& partition = *replica.assignment;
  const metadata::Broker* broker = image.broker(self);
  if (broker == nullptr) return false;
  if (broker->has_online(partition.directory_on(self))) return true;
  if (replica.offline) return false;
  // A replica whose directory is gone has started from nothing. Naming its new one makes it fit to lead, so
  // that waits until it has caught up with a leader, or there is no other copy.
  return partition.replicas.size() == 1 ||
         (partition.in_isr(self) && partition.leader.known() && partition.leader != self);
}

}  // namespace

ReplicaReporter::ReplicaReporter(runtime::Loop& loop, raft::Quorum& quorum, NodeId self,
                                 const std::vector<replication::ReplicaSet*>& replica_sets)
    : loop_(loop),
      self_(self),
      replica_sets_(replica_sets),
      channel_(loop, quorum, fmt::format("broker-{}-replicas", self)) {}

void ReplicaReporter::on_image(const std::shared_ptr<const metadata::Image>& image,
                               const metadata::Delta& delta) {
  image_ = image;
  if (calls_for_a_report(delta)) schedule();
}

void ReplicaReporter::schedule() {
  look_again_ = true;
  if (tasks_.empty() && image_) tasks_.spawn(keep_reporting());
}

void ReplicaReporter::look_again() {
  if (tasks_.empty()) return schedule();
  look_again_ = true;
  if (end_pause_) std::exchange(end_pause_, nullptr)();
}

void ReplicaReporter::when_offline_replicas_are_named(runtime::Job done) {
  awaiting_names_.push_back(std::move(done));
  look_again();
}

bool ReplicaReporter::calls_for_a_report(const metadata::Delta& delta) const {
  for (const auto& [id, indexes] : delta.partitions) {
    const metadata::Topic& topic = *image_->topic(id);
    for (const int32_t index : indexes) {
      const metadata::Partition& partition = *topic.partition(index);
      if (!partition.has_replica(self_)) continue;
      if (partition.lacks_safe_replica() || sole_directory_ != partition.directory_on(self_)) return true;
    }
  }
  return delta.everything;
}

template <class Request>
Task<bool> ReplicaReporter::send(Request request) {
  const metadata::Broker* self = image_->broker(self_);
  if (self == nullptr) co_return false;
  request.broker_id = self_;
  request.broker_epoch = self->epoch;
  const runtime::Future<Result<typename Request::Response>> answer;
  channel_.send(std::move(request), 5s, raft::not_controller, answer.callback());
  const Result<typename Request::Response> response = co_await answer;
  co_return response.has_value();
}

Task<> ReplicaReporter::keep_reporting() {
  while (std::exchange(look_again_, false)) {
    const runtime::Future<> pause_ended;
    end_pause_ = pause_ended.callback();
    std::vector<runtime::Job> awaiting = std::exchange(awaiting_names_, {});
    Reports reports = co_await gather();
    for (runtime::Job& done : awaiting) {
      reports.concern_offline ? awaiting_names_.push_back(std::move(done)) : done();
    }
    look_again_ |= !reports.log_ends.logs.empty() || !reports.directories.directories.empty();
    if (!look_again_ && sole_directory_) break;
    bool taken = true;
    if (!reports.directories.directories.empty()) taken = co_await send(std::move(reports.directories));
    if (!reports.log_ends.logs.empty()) taken = co_await send(std::move(reports.log_ends));
    // A Kafka controller does not take log ends; the next controller may.
    runtime::Timer pause(loop_);
    pause.start(taken ? report_interval : 10 * report_interval, pause_ended.callback());
    co_await pause_ended;
  }
}

void ReplicaReporter::add_reports(const replication::ReplicaSet& replicas, NodeId self, Reports& reports) {
  replicas.for_each([&](const replication::Partition& replica, Uuid /*directory*/) {
    const metadata::Partition& partition = replica.assignment();
    if (!partition.lacks_safe_replica()) return;
    reports.log_ends.logs.push_back({replica.topic_id(), replica.name().partition, partition.leader_epoch,
                                     replica.last_record_epoch(), replica.log().end_offset()});
  });
  auto& named = reports.directories.directories;
  for (const replication::Misplaced& replica : replicas.misplaced()) {
    if (!may_name_directory(replicas.image(), replica, self)) continue;
    reports.concern_offline |= replica.offline || replicas.is_offline(replica.assignment->directory_on(self));
    if (named.size() < most_directory_reports)
      named.push_back({replica.directory, {{replica.topic_id, {{replica.index}}}}});
  }
}

Task<ReplicaReporter::Reports> ReplicaReporter::gather() {
  Reports reports;
  for (replication::ReplicaSet* replicas : replica_sets_) {
    const runtime::Future<Reports> answer;
    replicas->loop().post([replicas, self = self_, reports = std::move(reports),
                           done = runtime::return_to(loop_, answer.callback())]() mutable {
      add_reports(*replicas, self, reports);
      done(std::move(reports));
    });
    reports = co_await answer;
  }
  co_return reports;
}

}  // namespace skidway::broker
