#include "controller/duties.h"

#include "controller/partitions.h"

namespace skidway::controller {
namespace {

using metadata::Broker;
using metadata::Duty;
using metadata::Image;

Verdict<const Broker*> find_broker(const Image& image, NodeId id) {
  if (const Broker* broker = image.broker(id)) return broker;
  return refuse(ErrorCode::broker_id_not_registered, "There is no broker {}.", id);
}

Verdict<> check_leaving(const Image& image, NodeId id) {
  const auto staying = std::ranges::count_if(image.brokers, [id](const auto& entry) {
    return entry.first != id && entry.second.duty != Duty::leaving;
  });
  if (staying == 0) return refuse(ErrorCode::invalid_request, "No other broker would remain.");
  for (const auto& [name, topic] : image.topics) {
    for (const auto& [index, partition] : topic.partitions) {
      if (const auto count = std::ssize(partition.target_replicas()); count > staying) {
        return refuse(
            ErrorCode::invalid_replication_factor,
            "Topic '{0}' has {1} replicas, and only {2} would remain of the brokers. Add a broker, or run "
            "`skidway topic alter {0} --replication-factor {2}`.",
            name, count, staying);
      }
      if (partition.has_replica(id) && !partition.leader.known()) {
        return refuse(
            ErrorCode::leader_not_available,
            "{}-{} has no leader to copy from. Start one of its replicas' brokers, or delete the topic.",
            name, index);
      }
    }
  }
  return {};
}

Verdict<> set_duty(Draft& draft, const protocol::SetBrokerDutyRequest& request) {
  const Broker broker = *SKIDWAY_TRY(find_broker(draft.image(), request.broker_id));
  const auto duty = static_cast<Duty>(request.duty);
  if (duty < Duty::full || duty > Duty::leaving)
    return refuse(ErrorCode::invalid_request, "There is no duty {}.", request.duty);
  if (duty == Duty::leaving && broker.duty != duty) SKIDWAY_TRY(check_leaving(draft.image(), broker.id));
  if (duty == Duty::drained && broker.duty == Duty::leaving)
    return refuse(ErrorCode::invalid_request, "Broker {} is being decommissioned, which drains it too.",
                  broker.id);
  if (request.validate_only) return {};
  draft.add(protocol::BrokerRegistrationChangeRecord{
      .broker_id = broker.id, .broker_epoch = broker.epoch, .duty = request.duty});
  draft.note("broker {} is {}", broker.id,
             duty == Duty::full      ? "back in service"
             : duty == Duty::drained ? "drained"
                                     : "being decommissioned");
  reconcile_partitions(draft, broker.id);
  if (duty == Duty::full) return_to_preferred_leaders(draft, {broker.id});
  return {};
}

Verdict<> unregister(Draft& draft, NodeId id) {
  draft.add(protocol::UnregisterBrokerRecord{id, SKIDWAY_TRY(find_broker(draft.image(), id))->epoch});
  draft.note("unregistered broker {}", id);
  // Should it come back, nothing tells whether it has kept its records.
  reconcile_partitions(draft, id, Records::maybe_lost);
  return {};
}

}  // namespace

protocol::SetBrokerDutyResponse decide(Draft& draft, const protocol::SetBrokerDutyRequest& request) {
  protocol::SetBrokerDutyResponse response;
  report(response, set_duty(draft, request));
  return response;
}

protocol::UnregisterBrokerResponse decide(Draft& draft, const protocol::UnregisterBrokerRequest& request) {
  protocol::UnregisterBrokerResponse response;
  report(response, unregister(draft, request.broker_id));
  return response;
}

}  // namespace skidway::controller
