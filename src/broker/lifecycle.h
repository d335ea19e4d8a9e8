// A node's standing with the active controller, on the control loop. A broker registers, sends heartbeats,
// asks to be unfenced once it is ready, and gives up its leaderships before it stops. A controller registers
// itself. No step waits for a timer unless something has failed.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "config/settings.h"
#include "metadata/loader.h"
#include "raft/leader_channel.h"

namespace skidway::protocol {
struct BrokerHeartbeatResponse;
struct BrokerRegistrationResponse;
}  // namespace skidway::protocol

namespace skidway::broker {

class Lifecycle {
 public:
  struct Setup {
    std::string cluster_id;
    std::vector<Uuid> directories;  // The ids of those `log.dirs` that are online.
    BrokerEpoch previous_epoch;     // Known only if the broker has lost nothing since it had that epoch.
    // Called once, when the loader's image first holds this incarnation's registration: the moment to apply
    // the whole image, and then to call `set_ready`. It is called after that image's earlier subscribers.
    runtime::Job on_registered;
    // Called once, when the image first shows the broker unfenced.
    runtime::Job on_unfenced;
    // Called with false when no heartbeat has been answered for a session, and with true when one is again.
    runtime::Callback<bool> on_contact;
    // Called whenever the controller asks for the sizes of the logs.
    runtime::Job on_sizes_wanted;
    // Called once if the broker has been decommissioned, and should stop.
    runtime::Job on_decommissioned;
    // Called once if the node cannot be part of this cluster, and must stop.
    runtime::Callback<Error> on_failure;
  };

  // For every node, whatever its roles. Make it with settings whose ports are
  // bound. Only `on_failure` is used on a node that is not a broker.
  Lifecycle(runtime::Loop& loop, const config::Settings& settings, raft::Quorum& quorum,
            metadata::Loader& loader, Setup setup);

  void start();
  // Whether the broker can serve the partitions that it may be given. One that cannot is fenced.
  void set_ready(bool ready);
  // Every heartbeat names the directory from now on.
  void report_offline(Uuid directory);
  // Calls `done`, in a later turn, once other brokers lead this one's partitions, or the controller has
  // proved out of reach. Call it before stopping the quorum.
  void stop(runtime::Job done);

  // Unknown until the controller has accepted the registration.
  BrokerEpoch epoch() const { return epoch_; }

 private:
  void on_image(const metadata::Image& image, const metadata::Delta& delta);
  void register_controller();
  void register_broker();
  void on_registration(const Result<protocol::BrokerRegistrationResponse>& response);
  void follow_registration();
  void send_heartbeat();
  void on_heartbeat(const Result<protocol::BrokerHeartbeatResponse>& response);
  void renew_contact();
  void await_leave();
  void halt();
  void give_up(Error error);

  runtime::Loop& loop_;
  const config::Settings& settings_;
  const metadata::Loader& loader_;
  Setup setup_;
  Logger log_;
  raft::LeaderChannel channel_;
  Uuid incarnation_;
  BrokerEpoch epoch_;
  std::vector<Uuid> offline_directories_;
  Instant registration_deadline_;
  Instant stop_deadline_;
  std::string registration_obstacle_;
  std::string feature_obstacle_;
  bool registered_ = false;
  bool ready_ = false;
  bool unfenced_ = false;
  bool leaving_ = false;
  bool heartbeat_under_way_ = false;
  bool heartbeat_outdated_ = false;  // There is news since the one under way was sent.
  bool controller_silent_ = false;
  bool in_contact_ = true;
  bool halted_ = false;
  runtime::Job stopped_;  // Set while stopping.
  runtime::Timer broker_timer_;
  runtime::Timer controller_timer_;
  runtime::Timer stop_timer_;
  runtime::Timer contact_timer_;
  runtime::Lifetime lifetime_;
};

}  // namespace skidway::broker
