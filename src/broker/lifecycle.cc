#include "broker/lifecycle.h"

#include "metadata/features.h"
#include "protocol/messages/broker_heartbeat_request.h"
#include "protocol/messages/broker_registration_request.h"
#include "protocol/messages/controller_registration_request.h"

namespace skidway::broker {
namespace {

using protocol::ErrorCode;

constexpr Duration request_timeout = 5s;
constexpr Duration retry_delay = 250ms;
// While other brokers take over, which takes them a few milliseconds.
constexpr Duration handover_poll = 10ms;
// A controller that is silent for this long at a stop has most likely stopped as well.
constexpr Duration stop_silence = 2s;
// The same where no other broker could take anything over, as when a whole cluster is stopped.
constexpr Duration last_broker_stop_silence = 200ms;
constexpr Duration longest_stop = 15s;

template <class Request>
void describe_node(Request& request, const config::Settings& settings, bool as_controller) {
  for (const config::Listener& listener : settings.advertised_listeners) {
    if (settings.is_controller_listener(listener.name) != as_controller) continue;
    request.listeners.push_back({listener.name, listener.endpoint.host, listener.endpoint.port,
                                 static_cast<int16_t>(listener.protocol)});
  }
  for (const auto& [name, range] : metadata::supported_features())
    request.features.push_back({name, range.min, range.max});
  if (as_controller && settings.is_broker)
    request.features.push_back({std::string(metadata::combined_role_feature), 0, 1});
}

}  // namespace

Lifecycle::Lifecycle(runtime::Loop& loop, const config::Settings& settings, raft::Quorum& quorum,
                     metadata::Loader& loader, Setup setup)
    : loop_(loop),
      settings_(settings),
      loader_(loader),
      setup_(std::move(setup)),
      log_(loop.logger("lifecycle")),
      channel_(loop, quorum, fmt::format("node-{}-lifecycle", settings.node_id)),
      incarnation_(loop.random().uuid()),
      broker_timer_(loop),
      controller_timer_(loop),
      stop_timer_(loop),
      contact_timer_(loop) {
  loader.subscribe(lifetime_.guard([this](const std::shared_ptr<const metadata::Image>& image,
                                          const metadata::Delta& delta) { on_image(*image, delta); }));
}

void Lifecycle::start() {
  registration_deadline_ = loop_.now() + settings_.initial_broker_registration_timeout;
  if (loader_.caught_up()) on_image(*loader_.image(), {.everything = true});
  if (halted_) return;
  if (settings_.is_controller) register_controller();
  if (settings_.is_broker) register_broker();
}

void Lifecycle::set_ready(bool ready) {
  if (std::exchange(ready_, ready) != ready) send_heartbeat();
}

void Lifecycle::report_offline(Uuid directory) {
  offline_directories_.push_back(directory);
  send_heartbeat();
}

void Lifecycle::renew_contact() {
  if (!std::exchange(in_contact_, true)) setup_.on_contact(true);
  contact_timer_.start(settings_.broker_session_timeout, [this] { setup_.on_contact(in_contact_ = false); });
}

void Lifecycle::stop(runtime::Job done) {
  stopped_ = std::move(done);
  if (halted_ || !epoch_.known() || !settings_.controlled_shutdown_enable) return halt();
  stop_deadline_ = loop_.now() + longest_stop;
  await_leave();
  send_heartbeat();
}

void Lifecycle::await_leave() {
  const bool has_heirs = std::ranges::any_of(loader_.image()->brokers, [this](const auto& entry) {
    return entry.first != settings_.node_id && entry.second.active();
  });
  const Duration patience = has_heirs ? stop_silence : last_broker_stop_silence;
  stop_timer_.start_at(std::min(loop_.now() + patience, stop_deadline_), [this, has_heirs] {
    if (has_heirs)
      log_.warning(
          "stopping without the controller's leave; clients will wait until it has fenced this broker");
    halt();
  });
}

void Lifecycle::halt() {
  halted_ = true;
  broker_timer_.cancel();
  controller_timer_.cancel();
  if (stopped_) stop_timer_.start(0s, std::exchange(stopped_, nullptr));
}

void Lifecycle::give_up(Error error) {
  const bool stopping = stopped_ != nullptr;
  halt();
  if (!stopping) setup_.on_failure(std::move(error));
}

void Lifecycle::on_image(const metadata::Image& image, const metadata::Delta& delta) {
  if (halted_) return;
  if (delta.everything || delta.features) {
    if (const Result<> fits = metadata::check_features(image.features, metadata::supported_features());
        !fits) {
      // An image may be a little behind, so a broker that has yet to register lets the controller judge.
      feature_obstacle_ = fmt::format(
          "this node cannot join: {}. Lower such features with Kafka's kafka-features.sh, "
          "or run a skidway that has them.",
          fits.error().message);
      if (registered_ || !settings_.is_broker) return give_up({Failure::unsupported, feature_obstacle_});
    } else {
      feature_obstacle_.clear();
    }
  }
  if (stopped_ && !delta.brokers.empty()) await_leave();
  follow_registration();
  // A broker that is shutting down waits until the others report that they have seen it.
  const bool awaited = std::ranges::any_of(delta.brokers, [&](NodeId id) {
    const metadata::Broker* broker = image.broker(id);
    return broker != nullptr && broker->in_controlled_shutdown && !broker->fenced;
  });
  if (awaited) send_heartbeat();
}

void Lifecycle::register_controller() {
  protocol::ControllerRegistrationRequest request{.controller_id = settings_.node_id,
                                                  .incarnation_id = incarnation_};
  describe_node(request, settings_, true);
  channel_.send(std::move(request), request_timeout, raft::not_controller,
                [this](const Result<protocol::ControllerRegistrationResponse>& response) {
                  if (halted_ || (response && response->error_code == ErrorCode::none)) return;
                  if (response) log_.warning("could not register as a controller: {}", response->error_code);
                  controller_timer_.start(response ? request_timeout : retry_delay,
                                          [this] { register_controller(); });
                });
}

void Lifecycle::register_broker() {
  protocol::BrokerRegistrationRequest request{.broker_id = settings_.node_id,
                                              .cluster_id = setup_.cluster_id,
                                              .incarnation_id = incarnation_,
                                              .rack = settings_.broker_rack,
                                              .log_dirs = setup_.directories,
                                              .previous_broker_epoch = setup_.previous_epoch};
  describe_node(request, settings_, false);
  channel_.send(
      std::move(request), request_timeout, raft::not_controller,
      [this](const Result<protocol::BrokerRegistrationResponse>& response) { on_registration(response); });
}

void Lifecycle::on_registration(const Result<protocol::BrokerRegistrationResponse>& response) {
  if (halted_) return;
  const auto retry = [this](std::string obstacle) {
    if (obstacle != registration_obstacle_) log_.warning("not registered yet: {}", obstacle);
    registration_obstacle_ = std::move(obstacle);
    broker_timer_.start(retry_delay, [this] { register_broker(); });
  };
  // A node that waits for its quorum harms nobody, and is wanted the moment that the quorum is back.
  // That time does not count: a new controller keeps this broker's last run alive for one more session.
  if (!response) {
    registration_deadline_ = loop_.now() + settings_.initial_broker_registration_timeout;
    return retry("no controller answers. Check that a majority of the controllers is up");
  }

  const bool out_of_patience = loop_.now() >= registration_deadline_;
  switch (response->error_code) {
    case ErrorCode::none:
      epoch_ = response->broker_epoch;
      log_.info("registered as broker {} with epoch {}", settings_.node_id, epoch_);
      follow_registration();
      if (!heartbeat_under_way_)
        broker_timer_.start(settings_.broker_heartbeat_interval, [this] { send_heartbeat(); });
      return;
    case ErrorCode::inconsistent_cluster_id:
      return give_up(
          {Failure::invalid,
           fmt::format("{} belongs to cluster {}, and the controller to another. Point log.dirs at "
                       "this cluster's data or at an empty directory, or correct the quorum's addresses.",
                       settings_.log_dirs.front(), setup_.cluster_id)});
    case ErrorCode::invalid_registration:
      return give_up(
          {Failure::invalid,
           fmt::format("the controller refuses the registration of broker {}, and its log says why. "
                       "If log.dirs was copied from another broker, use an empty directory.",
                       settings_.node_id)});
    case ErrorCode::unsupported_version:
      if (!feature_obstacle_.empty()) return give_up({Failure::unsupported, feature_obstacle_});
      if (!out_of_patience) return retry("the cluster has a feature that this node lacks");
      return give_up({Failure::unsupported,
                      "this node cannot join: the cluster has a feature that it lacks, and the controller's "
                      "log names it."});
    case ErrorCode::duplicate_broker_registration:
      if (!out_of_patience)
        return retry(fmt::format("a broker with node.id={} still has a session", settings_.node_id));
      return give_up(
          {Failure::in_use,
           fmt::format("another live broker has node.id={}. Stop it, or give this node an id of its own.",
                       settings_.node_id)});
    default:
      if (!out_of_patience) return retry(fmt::format("the controller answers {}", response->error_code));
      return give_up({Failure::refused,
                      fmt::format("the controller answers the registration with {}, and its log says why.",
                                  response->error_code)});
  }
}

void Lifecycle::follow_registration() {
  const metadata::Broker* self = loader_.image()->broker(settings_.node_id);
  // The image can be ahead of the reply, and then the reply need not be waited for.
  if (self == nullptr || self->incarnation != incarnation_) return;
  const bool fenced = self->fenced;
  epoch_ = self->epoch;
  leaving_ = self->duty == metadata::Duty::leaving;
  if (!std::exchange(registered_, true)) {
    renew_contact();
    setup_.on_registered();
  }
  if (!fenced && !std::exchange(unfenced_, true) && setup_.on_unfenced) setup_.on_unfenced();
}

void Lifecycle::send_heartbeat() {
  if (halted_ || !epoch_.known()) return;
  heartbeat_outdated_ = heartbeat_under_way_;
  if (std::exchange(heartbeat_under_way_, true)) return;
  broker_timer_.cancel();
  const auto build = [this](int16_t /*version*/) {
    protocol::BrokerHeartbeatRequest request{.broker_id = settings_.node_id,
                                             .broker_epoch = epoch_,
                                             .current_metadata_offset = loader_.image()->offset,
                                             .want_fence = !ready_,
                                             .want_shut_down = stopped_ != nullptr,
                                             .offline_log_dirs = offline_directories_};
    if (ready_) request.cordoned_log_dirs = std::vector<Uuid>();
    return request;
  };
  channel_.send_versioned<protocol::BrokerHeartbeatRequest>(
      build, request_timeout, raft::not_controller,
      [this](const Result<protocol::BrokerHeartbeatResponse>& response) { on_heartbeat(response); });
}

void Lifecycle::on_heartbeat(const Result<protocol::BrokerHeartbeatResponse>& response) {
  heartbeat_under_way_ = false;
  if (halted_) return;
  const ErrorCode error = response ? response->error_code : ErrorCode::request_timed_out;
  if (error == ErrorCode::stale_broker_epoch || error == ErrorCode::broker_id_not_registered) {
    if (leaving_ && !stopped_) {
      log_.info("broker {} has been decommissioned", settings_.node_id);
      halt();
      return setup_.on_decommissioned();
    }
    return give_up(
        {Failure::in_use,
         fmt::format(
             "this broker's registration is gone: another process has started with node.id={}, "
             "or the broker was unregistered. Give each node an id of its own, and start this one again.",
             settings_.node_id)});
  }
  const bool failing = error != ErrorCode::none;
  if (failing && !controller_silent_) log_.warning("heartbeats to the controller fail with {}", error);
  if (!failing && controller_silent_) log_.info("the controller answers heartbeats again");
  controller_silent_ = failing;
  // A fenced broker may not have seen its metadata, and is no surer that it leads than one that is cut off.
  if (!failing && !response->is_fenced) renew_contact();

  if (!failing && response->wants_sizes) setup_.on_sizes_wanted();

  if (stopped_ && !failing) {
    if (response->should_shut_down) return halt();
    await_leave();
  }
  if (heartbeat_outdated_) return send_heartbeat();
  broker_timer_.start(stopped_ ? handover_poll : settings_.broker_heartbeat_interval,
                      [this] { send_heartbeat(); });
}

}  // namespace skidway::broker
