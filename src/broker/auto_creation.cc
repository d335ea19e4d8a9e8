#include "broker/auto_creation.h"

#include "broker/cluster_view.h"
#include "protocol/messages/create_topics_request.h"

namespace skidway::broker {
namespace {

using Creatable = protocol::CreateTopicsRequest::CreatableTopic;

constexpr int16_t controllers_choice = -1;
constexpr Duration longest_wait = 300ms;
constexpr auto usual_replica_count = static_cast<int16_t>(config::usual_replica_count);

// Where there are enough brokers it is not left to the controller, whose default may be 1.
int16_t internal_replica_count(const Broker& broker, std::optional<int16_t> given) {
  return given.value_or(broker.image().brokers.size() >= usual_replica_count ? usual_replica_count
                                                                             : controllers_choice);
}

Creatable creatable(const Broker& broker, const std::string& name) {
  const config::Settings& settings = broker.settings();
  if (name == offsets_topic) {
    return {.name = name,
            .num_partitions = settings.offsets_topic_num_partitions,
            .replication_factor = internal_replica_count(broker, settings.offsets_topic_replication_factor),
            .configs = {{"cleanup.policy", "compact"},
                        {"compression.type", "producer"},
                        {"segment.bytes", std::to_string(settings.offsets_topic_segment_bytes)}}};
  }
  if (name == metadata::transactions_topic) {
    return {
        .name = name,
        .num_partitions = settings.transaction_topic_num_partitions,
        .replication_factor = internal_replica_count(broker, settings.transaction_topic_replication_factor),
        .configs = {{"cleanup.policy", "compact"},
                    {"compression.type", "uncompressed"},
                    {"min.insync.replicas", std::to_string(settings.transaction_topic_min_isr)},
                    {"segment.bytes", std::to_string(settings.transaction_topic_segment_bytes)},
                    {"unclean.leader.election.enable", "false"}}};
  }
  return {name, settings.given.contains("num.partitions") ? settings.num_partitions : controllers_choice,
          settings.default_replication_factor.value_or(controllers_choice)};
}

}  // namespace

void create_missing_topics(Broker& broker, const std::vector<std::string>& names,
                           runtime::Callback<ControllerLink::Creations> done) {
  protocol::CreateTopicsRequest request;
  for (const std::string& name : names) request.topics.push_back(creatable(broker, name));
  // Clients ask again, and their other requests wait behind this one.
  struct Wait {
    runtime::Timer patience;
    runtime::Callback<ControllerLink::Creations> done;
  };
  const std::shared_ptr<Wait> wait(new Wait{runtime::Timer(broker.loop()), std::move(done)});
  const auto finish = [weak = std::weak_ptr(wait)](ControllerLink::Creations creations) {
    const std::shared_ptr<Wait> waiting = weak.lock();
    if (!waiting) return;
    waiting->patience.cancel();
    waiting->done(std::move(creations));
  };
  wait->patience.start(longest_wait, [wait] { wait->done({}); });
  broker.controller().create_topics(broker.loop(), std::move(request), finish);
}

}  // namespace skidway::broker
