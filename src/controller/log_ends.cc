#include "controller/log_ends.h"

#include "controller/leadership.h"

namespace skidway::controller {

protocol::ReportLogEndsResponse LogEnds::decide(Draft& draft, const protocol::ReportLogEndsRequest& request) {
  if (!has_epoch(draft.image(), request.broker_id, request.broker_epoch))
    return {ErrorCode::stale_broker_epoch};
  const metadata::Image before = draft.image();
  for (const auto& log : request.logs) {
    const metadata::Topic* topic = before.topic(log.topic_id);
    const metadata::Partition* partition =
        draft.image().partition(topic ? topic->name : "", log.partition_index);
    if (partition == nullptr || !partition->lacks_safe_replica() ||
        !partition->has_replica(request.broker_id))
      continue;
    const std::pair key(log.topic_id, log.partition_index);
    reports_[key][request.broker_id] = {request.broker_epoch, log};
    if (elect(draft, *topic, log.partition_index, reports_[key])) reports_.erase(key);
  }
  return {};
}

bool LogEnds::elect(Draft& draft, const metadata::Topic& topic, int32_t index, const Reports& reports) {
  metadata::Partition wanted = *topic.partition(index);
  NodeId best;
  std::pair<LeaderEpoch, Offset> best_end;
  for (const NodeId replica : wanted.replicas) {
    // A log stands still only within one run of its broker, and one spell without a leader.
    const auto report = reports.find(replica);
    if (report == reports.end() || !has_epoch(draft.image(), replica, report->second.broker_epoch) ||
        report->second.log.leader_epoch != wanted.leader_epoch) {
      return false;
    }
    const std::pair end(report->second.log.last_epoch, report->second.log.end_offset);
    if (!best.known() || end > best_end) std::tie(best, best_end) = std::pair(replica, end);
  }
  if (!draft.image().is_active(best)) return false;
  if (!is_online(draft.image(), wanted, best))
    set_directory(wanted, best, default_directory(*draft.image().broker(best)));
  Leadership::crown(wanted, best);
  Leadership(draft, topic).commit(index, std::move(wanted));
  draft.note(
      "elected broker {} for {}-{}: every replica may have lost records, and its log, which ends at {}, is "
      "the most complete",
      best, topic.name, index, best_end.second);
  return true;
}

}  // namespace skidway::controller
