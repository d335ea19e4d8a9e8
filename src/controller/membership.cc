#include "controller/membership.h"

#include <set>

#include "controller/partitions.h"
#include "metadata/features.h"

namespace skidway::controller {
namespace {

using metadata::Broker;
using metadata::Image;
using protocol::BrokerHeartbeatRequest;
using protocol::BrokerRegistrationChangeRecord;
using protocol::BrokerRegistrationRequest;

constexpr int32_t producer_id_block_size = 1000;

template <class Request, class Record>
void copy_registration(const Request& request, Record& record) {
  record.incarnation_id = request.incarnation_id;
  for (const auto& listener : request.listeners) {
    record.end_points.push_back({listener.name, listener.host, listener.port, listener.security_protocol});
  }
  for (const auto& feature : request.features) {
    record.features.push_back({feature.name, feature.min_supported_version, feature.max_supported_version});
  }
}

// Kafka's nodes stop when they replay a registration like these.
template <class Request>
Verdict<> check_listeners(NodeId id, const Request& request) {
  if (!id.known()) return refuse(ErrorCode::invalid_registration, "its id is negative");
  for (const auto& listener : request.listeners) {
    if (listener.name.empty() || listener.security_protocol < 0 ||
        listener.security_protocol > static_cast<int16_t>(config::SecurityProtocol::sasl_ssl)) {
      return refuse(ErrorCode::invalid_registration,
                    "a listener has no name or an unknown security protocol");
    }
  }
  for (const auto& feature : request.features) {
    if (feature.name.empty() || feature.min_supported_version < 0 ||
        feature.min_supported_version > feature.max_supported_version) {
      return refuse(ErrorCode::invalid_registration, "a feature has no name or no levels");
    }
  }
  return {};
}

Verdict<> check_directories(const Image& image, const BrokerRegistrationRequest& request) {
  const std::set<Uuid> directories(request.log_dirs.begin(), request.log_dirs.end());
  constexpr Uuid first_unreserved{0, 100};
  if (directories.empty() || directories.size() != request.log_dirs.size() ||
      *directories.begin() < first_unreserved) {
    return refuse(ErrorCode::invalid_registration, "its directory ids are missing, repeated or reserved");
  }
  for (const auto& [id, broker] : image.brokers) {
    for (const Uuid directory : broker.directories) {
      if (id != request.broker_id && directories.contains(directory)) {
        return refuse(ErrorCode::invalid_registration, "its directory {} belongs to broker {}", directory,
                      id);
      }
    }
  }
  return {};
}

Verdict<> check_features(const Draft& draft, const BrokerRegistrationRequest& request) {
  metadata::FeatureLevels levels = draft.image().features;
  levels.emplace(metadata::kraft_version_feature, draft.kraft_version);
  metadata::FeatureRanges supported;
  for (const auto& feature : request.features) {
    supported[feature.name] = {feature.min_supported_version, feature.max_supported_version};
  }
  const Result<> checked = metadata::check_features(levels, supported);
  if (!checked) return refuse(ErrorCode::unsupported_version, "{}", checked.error().message);
  return {};
}

bool same_directories(const Broker& broker, const BrokerRegistrationRequest& request) {
  return std::set(broker.directories.begin(), broker.directories.end()) ==
         std::set(request.log_dirs.begin(), request.log_dirs.end());
}

Verdict<> check_registration(const Draft& draft, const BrokerRegistrationRequest& request) {
  if (request.cluster_id != draft.cluster_id) {
    return refuse(ErrorCode::inconsistent_cluster_id, "it belongs to cluster '{}', and this is {}",
                  request.cluster_id, draft.cluster_id);
  }
  if (request.is_migrating_zk_broker)
    return refuse(ErrorCode::broker_id_not_registered, "it runs on ZooKeeper");
  // A directory is locked by the process that uses it, so whoever has the same ones has outlived the other.
  const Broker* old = draft.image().broker(request.broker_id);
  if (old != nullptr && old->incarnation != request.incarnation_id &&
      draft.sessions.find(old->id) != nullptr) {
    if (!same_directories(*old, request))
      return refuse(ErrorCode::duplicate_broker_registration,
                    "a live broker with other directories has that id");
    // Unless this is the delayed request of a process that has died since. One that cannot show otherwise
    // waits
    // until the other's death has been noticed.
    if (request.previous_broker_epoch != old->epoch && draft.sessions.find(old->id)->heard)
      return refuse(ErrorCode::duplicate_broker_registration,
                    "another run of that broker still has a session");
  }
  SKIDWAY_TRY(check_listeners(request.broker_id, request));
  SKIDWAY_TRY(check_directories(draft.image(), request));
  return check_features(draft, request);
}

BrokerRegistrationChangeRecord change_of(const Broker& broker) {
  return {.broker_id = broker.id, .broker_epoch = broker.epoch};
}

void note_directories(Draft& draft, const BrokerHeartbeatRequest& request) {
  const Broker& broker = *draft.image().broker(request.broker_id);
  BrokerRegistrationChangeRecord change = change_of(broker);
  std::vector<Uuid> online = broker.directories;
  std::erase_if(online,
                [&](Uuid directory) { return std::ranges::count(request.offline_log_dirs, directory) > 0; });
  if (online != broker.directories) change.log_dirs = online;
  if (draft.image().metadata_version() >= metadata::cordoned_directories_version &&
      request.cordoned_log_dirs != broker.cordoned_directories) {
    change.cordoned_log_dirs = request.cordoned_log_dirs;
  }
  if (change == change_of(broker)) return;
  draft.add(change);
  if (change.log_dirs.empty()) return;
  draft.note("broker {} has lost a log directory", request.broker_id);
  reconcile_partitions(draft, request.broker_id);
}

void unfence(Draft& draft, NodeId id) {
  BrokerRegistrationChangeRecord change = change_of(*draft.image().broker(id));
  change.fenced = metadata::switch_off;
  draft.add(change);
  draft.note("unfenced broker {}", id);
  reconcile_partitions(draft, id);
}

bool leads_any(const Image& image, NodeId broker) {
  for (const auto& [name, topic] : image.topics) {
    for (const auto& [index, partition] : topic.partitions) {
      if (partition.leader == broker) return true;
    }
  }
  return false;
}

bool others_have_seen(const Draft& draft, NodeId leaving, Offset offset) {
  return std::ranges::all_of(draft.image().brokers, [&](const auto& entry) {
    const Session* session = draft.sessions.find(entry.first);
    return entry.first == leaving || !entry.second.active() || session == nullptr ||
           session->metadata_offset >= offset;
  });
}

// A leader stays until the other brokers know that they lead in its place.
void shut_down(Draft& draft, NodeId id) {
  const Broker& broker = *draft.image().broker(id);
  if (broker.fenced) return;
  const Session* session = draft.sessions.find(id);
  Offset handover = session != nullptr && session->handover_offset.known() ? session->handover_offset
                                                                           : draft.next_offset - 1;
  if (!broker.in_controlled_shutdown) {
    handover = leads_any(draft.image(), id) ? draft.next_offset : Offset();
    BrokerRegistrationChangeRecord change = change_of(broker);
    change.in_controlled_shutdown = metadata::switch_on;
    draft.add(change);
    reconcile_partitions(draft, id);
  }
  if (others_have_seen(draft, id, handover)) fence(draft, id, "it is shutting down");
}

}  // namespace

protocol::BrokerRegistrationResponse decide(Draft& draft, const BrokerRegistrationRequest& request) {
  const NodeId id = request.broker_id;
  if (const Verdict<> checked = check_registration(draft, request); !checked) {
    draft.note("refused to register broker {}: {}", id, checked.error().message);
    return {.error_code = checked.error().code};
  }
  const Image before = draft.image();
  const Broker* old = before.broker(id);
  protocol::RegisterBrokerRecord record{.broker_id = id,
                                        .broker_epoch = BrokerEpoch(draft.next_offset.value),
                                        .rack = request.rack,
                                        .log_dirs = request.log_dirs};
  copy_registration(request, record);
  if (old != nullptr) record.duty = static_cast<int8_t>(old->duty);
  if (old != nullptr && old->incarnation == request.incarnation_id) {
    record.broker_epoch = old->epoch;
    record.fenced = old->fenced;
    record.in_controlled_shutdown = old->in_controlled_shutdown;
    record.cordoned_log_dirs = old->cordoned_directories;
  }
  draft.add(record);
  draft.note("registered broker {} with epoch {}", id, record.broker_epoch);
  if (old != nullptr && !same_directories(*old, request)) follow_directory_change(draft, *old);
  // A broker names its last epoch only after a stop or a crash that has cost it nothing.
  const bool unclean = old != nullptr && old->incarnation != request.incarnation_id &&
                       (request.previous_broker_epoch != old->epoch || !same_directories(*old, request));
  if (unclean) draft.note("broker {} may have lost records since it last ran", id);
  reconcile_partitions(draft, id, unclean ? Records::maybe_lost : Records::kept);
  return {.broker_epoch = record.broker_epoch};
}

protocol::BrokerHeartbeatResponse decide(Draft& draft, const BrokerHeartbeatRequest& request) {
  const NodeId id = request.broker_id;
  if (!has_epoch(draft.image(), id, request.broker_epoch))
    return {.error_code = ErrorCode::stale_broker_epoch};
  note_directories(draft, request);

  // An epoch is the offset of its registration.
  const bool caught_up = request.current_metadata_offset.value >= request.broker_epoch.value;
  const bool leaving = request.want_shut_down || draft.image().broker(id)->in_controlled_shutdown;
  if (leaving) {
    shut_down(draft, id);
  } else if (request.want_fence) {
    fence(draft, id, "it asked to be");
  } else if (caught_up && draft.image().broker(id)->fenced) {
    unfence(draft, id);
  }
  const bool fenced = draft.image().broker(id)->fenced;
  return {.is_caught_up = caught_up, .is_fenced = fenced, .should_shut_down = leaving && fenced};
}

void fence(Draft& draft, NodeId broker, std::string_view reason) {
  const Broker* registered = draft.image().broker(broker);
  if (registered == nullptr || registered->fenced) return;
  BrokerRegistrationChangeRecord change = change_of(*registered);
  change.fenced = metadata::switch_on;
  draft.add(change);
  draft.note("fenced broker {}: {}", broker, reason);
  reconcile_partitions(draft, broker);
}

protocol::ControllerRegistrationResponse decide(Draft& draft,
                                                const protocol::ControllerRegistrationRequest& request) {
  protocol::ControllerRegistrationResponse response;
  const Verdict<> checked = check_listeners(request.controller_id, request);
  report(response, checked);
  if (!checked) return response;
  protocol::RegisterControllerRecord record{.controller_id = request.controller_id};
  copy_registration(request, record);
  draft.add(std::move(record));
  return response;
}

protocol::AllocateProducerIdsResponse decide(Draft& draft,
                                             const protocol::AllocateProducerIdsRequest& request) {
  if (!has_epoch(draft.image(), request.broker_id, request.broker_epoch)) {
    return {.error_code = ErrorCode::stale_broker_epoch};
  }
  const ProducerId start = draft.image().next_producer_id;
  if (start.value > INT64_MAX - producer_id_block_size)
    return {.error_code = ErrorCode::unknown_server_error};
  draft.add(
      protocol::ProducerIdsRecord{request.broker_id, request.broker_epoch, start + producer_id_block_size});
  return {.producer_id_start = start, .producer_id_len = producer_id_block_size};
}

}  // namespace skidway::controller
