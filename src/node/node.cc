#include "node/node.h"

#include "base/version.h"
#include "broker/apis.h"
#include "broker/control_plane.h"
#include "broker/lifecycle.h"
#include "controller/controller.h"
#include "node/broker_role.h"
#include "node/doorway.h"
#include "node/formation.h"
#include "node/rooms.h"
#include "node/security_keeper.h"
#include "node/strays.h"

namespace skidway::node {

using runtime::Task;

class Node::Parts {
 public:
  Parts(Resources resources, config::Settings settings, runtime::Callback<Result<>> ended)
      : resources_(std::move(resources)),
        loop_(resources_.control_loop),
        settings_(std::move(settings)),
        ended_(std::move(ended)),
        log_(loop_.logger("node")),
        started_at_(loop_.now()),
        for_clients_(loop_),
        for_nodes_(loop_) {
    tasks_.spawn(run());
  }

  void stop() {
    if (!ended_ || std::exchange(stopping_, true)) return;
    log_.info("Stopping");
    if (running_) return tasks_.spawn(wind_down());
    // Nothing has been promised to anyone yet, and every step of the start is safe to interrupt.
    end({});
  }

 private:
  Task<> run() {
    const Result<> started = co_await start();
    if (!started) end(started);
  }

  Task<Result<>> start() {
    log_.info("skidway {} starts as node {}", skidway_version, settings_.node_id);
    settings_.report_unused_keys(loop_.logger("config"));
    settings_.set_host_name(loop_.network().host_name());
    if (Result<> loaded = security_.load(); !loaded) co_return loaded;
    if (Result<> bound = for_clients_.bind(settings_, false); !bound) co_return bound;
    // Formatting records the address of a lone controller. Founders listen for themselves while they form.
    if (Result<> bound = settings_.alone ? for_nodes_.bind(settings_, true) : Result<>(); !bound)
      co_return bound;
    Task<Result<Storage>> forming = form_or_join(
        loop_, settings_, [this] { return security_.gate(settings_.controller_listener_names.front()); });
    Result<Storage> storage = co_await forming;
    if (!storage) co_return std::unexpected(std::move(storage.error()));
    storage_.emplace(std::move(*storage));
    rooms_.emplace(loop_, settings_);
    if (Result<> joined = join_quorum(); !joined) co_return joined;

    // The quorum does not wait for a long recovery.
    quorum_->start();
    if (settings_.is_broker) {
      broker_.emplace(resources_, settings_, *storage_, *rooms_, *quorum_, give_up());
      if (Result<> opened = co_await broker_->open(); !opened) co_return opened;
    }
    if (stopping_) co_return Result<>();
    if (!broker_ || std::ranges::count(settings_.log_dirs, settings_.metadata_log_dir) == 0)
      rooms_->tend(settings_.metadata_log_dir, give_up());
    begin_lifecycle();
    running_ = true;
    co_return Result<>();
  }

  Result<> join_quorum() {
    if (!settings_.alone) SKIDWAY_TRY(for_nodes_.bind(settings_, true));
    quorum_ = SKIDWAY_TRY(raft::Quorum::open(loop_, settings_, storage_->identity(), give_up()));
    quorum_->add_listener(loader_);
    loader_.subscribe([this](const auto& image, const metadata::Delta& delta) { on_image(image, delta); });
    if (!settings_.is_controller) return {};

    std::vector<Bytes> bootstrap_records = SKIDWAY_TRY(storage_->bootstrap_records());
    controller_.emplace(loop_, settings_, *quorum_, loader_, storage_->cluster_id(),
                        std::move(bootstrap_records), give_up());
    quorum_->add_listener(*controller_);
    authorizer_.emplace(loop_, settings_.given,
                        [this]() -> const metadata::Image& { return *loader_.image(); });
    plane_.emplace(broker::ControlPlane{settings_, storage_->cluster_id(), *quorum_, loader_, *controller_,
                                        answer_founder(settings_.node_id, *storage_), loop_.log_sink(),
                                        *authorizer_});
    const rpc::Sessions::Limits limits{static_cast<size_t>(settings_.socket_request_max_bytes),
                                       settings_.connections_max_idle};
    control_sessions_.emplace(
        loop_, limits, [this](rpc::Request request) { broker::dispatch(*plane_, std::move(request)); });
    for_nodes_.open([this](const std::string& listener, std::unique_ptr<runtime::Socket> socket) {
      control_sessions_->adopt(listener, std::move(socket), security_.gate(listener));
    });
    return {};
  }

  void begin_lifecycle() {
    broker::Lifecycle::Setup setup{.cluster_id = storage_->cluster_id(), .on_failure = give_up()};
    if (broker_) {
      setup.directories = broker_->online_directories();
      setup.previous_epoch = broker_->previous_epoch();
      setup.on_registered = [this] {
        if (const Result<> kept = keep_strays_of_a_recovery(); !kept) return end(kept);
        applied_ = loader_.image();
        broker_->begin(lifecycle_->epoch(), loader_.image(),
                       {.offline = [this](Uuid directory) { lifecycle_->report_offline(directory); },
                        .working = [this](bool working) { lifecycle_->set_ready(working); }});
      };
      setup.on_contact = [this](bool in_contact) { broker_->set_in_contact(in_contact); };
      setup.on_sizes_wanted = [this] { broker_->report_sizes(); };
      setup.on_decommissioned = [this] { stop(); };
      setup.on_unfenced = [this] { open_to_clients(); };
    } else {
      log_.info("Node {} of cluster {} is ready as a controller", settings_.node_id, storage_->cluster_id());
    }
    lifecycle_.emplace(loop_, settings_, *quorum_, loader_, std::move(setup));
    lifecycle_->start();
  }

  Result<> keep_strays_of_a_recovery() {
    for (const std::string& path : settings_.log_dirs) {
      if (std::ranges::count(broker_->online_directories(), storage_->directory_id(path)) == 0) continue;
      SKIDWAY_TRY(keep_strays(loop_.disk(), log_, path, settings_.node_id, *loader_.image()));
    }
    return {};
  }

  void open_to_clients() {
    if (stopping_) return;
    for_clients_.open([this](const std::string& listener, std::unique_ptr<runtime::Socket> socket) {
      broker_->admit(listener, std::move(socket), security_.gate(listener));
    });
    std::string addresses;
    for (const config::Listener& listener : settings_.advertised_listeners) {
      if (!settings_.is_controller_listener(listener.name))
        addresses += fmt::format(" {}://{}", listener.name, listener.endpoint);
    }
    log_.info("Node {} of cluster {} is ready after {} ms, at{}", settings_.node_id, storage_->cluster_id(),
              to_millis(loop_.now() - started_at_), addresses);
  }

  void on_image(const std::shared_ptr<const metadata::Image>& image, const metadata::Delta& delta) {
    if ((delta.everything || delta.acls) && !image->acls.empty() &&
        !metadata::AccessPolicy::of(settings_.given).enforced && !std::exchange(warned_of_acls_, true))
      log_.warning("The cluster has ACLs, which this node does not enforce. Set authorizer.class.name");
    security_.on_image(*image, delta);
    if (const auto stray = applied_ ? find_stray(settings_.node_id, *applied_, *image) : std::nullopt) {
      return end(fail(Failure::other,
                      "the quorum has been rebuilt, and does not know that {} is on this broker. Nothing was "
                      "deleted: start this node again, and it will set that log aside",
                      stray->to_string()));
    }
    if (applied_) applied_ = image;
    rooms_->on_image(*image, delta);
    if (broker_) broker_->publish(image, delta);
  }

  Task<> wind_down() {
    const runtime::Future<> handed_over;
    lifecycle_->stop(handed_over.callback());
    co_await handed_over;
    for_clients_.close();
    const runtime::Future<> left_quorum;
    quorum_->stop(left_quorum.callback());
    Result<> closed;
    if (broker_) closed = co_await broker_->close();
    co_await left_quorum;
    if (closed) log_.info("Stopped");
    end(std::move(closed));
  }

  runtime::Callback<Error> give_up() {
    return [this](Error error) { end(std::unexpected(std::move(error))); };
  }

  void end(Result<> outcome) {
    for_clients_.close();
    if (ended_) std::exchange(ended_, nullptr)(std::move(outcome));
  }

  Resources resources_;
  runtime::Loop& loop_;
  config::Settings settings_;
  runtime::Callback<Result<>> ended_;
  Logger log_;
  Instant started_at_;
  bool running_ = false;
  bool stopping_ = false;
  bool warned_of_acls_ = false;
  std::shared_ptr<const metadata::Image> applied_;  // By the broker, once it has begun.

  // Each uses only those above it.
  SecurityKeeper security_{resources_, settings_};
  std::optional<Storage> storage_;
  std::optional<Rooms> rooms_;
  metadata::Loader loader_{give_up()};
  std::unique_ptr<raft::Quorum> quorum_;
  std::optional<controller::Controller> controller_;
  std::optional<broker::Authorizer> authorizer_;
  std::optional<broker::ControlPlane> plane_;
  std::optional<rpc::Sessions> control_sessions_;
  std::optional<BrokerRole> broker_;
  std::optional<broker::Lifecycle> lifecycle_;
  Doorway for_clients_, for_nodes_;
  runtime::TaskScope tasks_;
};

Node::Node(Resources resources, config::Settings settings, runtime::Callback<Result<>> ended)
    : parts_(std::make_unique<Parts>(std::move(resources), std::move(settings), std::move(ended))) {}

Node::~Node() = default;

void Node::stop() { parts_->stop(); }

}  // namespace skidway::node
