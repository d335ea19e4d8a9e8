#include "broker/auto_creation.h"

#include "broker/cluster_view.h"
#include "protocol/messages/create_topics_request.h"

namespace skidway::broker {
namespace {

using Creatable = protocol::CreateTopicsRequest::CreatableTopic;

constexpr int16_t controllers_choice = -1;
constexpr Duration longest_wait = 300ms;
constexpr auto usual_replica_count = static_cast<int16_t>(config::usual_replica_count);

Creatable offsets_topic_for(const Broker& broker) {
  const config::Settings& settings = broker.settings();
  // Where there are enough brokers it is not left to the controller, whose default may be 1.
  const bool enough_brokers = broker.image().brokers.size() >= usual_replica_count;
  return {
      .name = std::string(offsets_topic),
      .num_partitions = settings.offsets_topic_num_partitions,
      .replication_factor = settings.offsets_topic_replication_factor.value_or(
          enough_brokers ? usual_replica_count : controllers_choice),
      .configs = {{"cleanup.policy", "compact"},
                  {"compression.type", "producer"},
                  {"segment.bytes", std::to_string(settings.offsets_topic_segment_bytes)}},
  };
}

}  // namespace

void create_missing_topics(Broker& broker, const std::vector<std::string>& names,
                           runtime::Callback<ControllerLink::Creations> done) {
  const config::Settings& settings = broker.settings();
  const int32_t partitions =
      settings.given.contains("num.partitions") ? settings.num_partitions : controllers_choice;
  protocol::CreateTopicsRequest request;
  for (const std::string& name : names) {
    request.topics.push_back(
        name == offsets_topic
            ? offsets_topic_for(broker)
            : Creatable{name, partitions, settings.default_replication_factor.value_or(controllers_choice)});
  }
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
