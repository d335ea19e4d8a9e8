#include "metadata/image.h"

#include "metadata/features.h"
#include "metadata/topic_name.h"

namespace skidway::metadata {

const Listener* Registration::listener(std::string_view name) const {
  const auto found = std::ranges::find(listeners, name, &Listener::name);
  return found == listeners.end() ? nullptr : &*found;
}

bool Registration::is_skidway() const { return features.contains(skidway_feature); }

bool Broker::has_online(Uuid directory) const {
  if (directory == lost_directory) return false;
  return directory == migrating_directory || directory == unassigned_directory || directories.empty() ||
         std::ranges::count(directories, directory) > 0;
}

bool Partition::has_replica(NodeId broker) const { return std::ranges::count(replicas, broker) > 0; }

bool Partition::in_isr(NodeId broker) const { return std::ranges::count(isr, broker) > 0; }

std::vector<NodeId> Partition::target_replicas() const {
  std::vector<NodeId> target = replicas;
  std::erase_if(target,
                [this](NodeId replica) { return std::ranges::count(removing_replicas, replica) > 0; });
  return target;
}

// A Kafka controller does count them, and may have made replicas eligible on that ground.
size_t Partition::least_isr(int32_t min_insync_replicas) const {
  const size_t uncounted = elr.empty() ? adding_replicas.size() : 0;
  return std::min<size_t>(min_insync_replicas, replicas.size() - uncounted);
}

Uuid Partition::directory_on(NodeId broker) const {
  const auto index = static_cast<size_t>(std::ranges::find(replicas, broker) - replicas.begin());
  return index < directories.size() ? directories[index] : lost_directory;
}

bool Topic::is_internal() const { return is_internal_topic(name); }

const Topic* Image::topic(Uuid id) const {
  const std::string* name = topic_names.find(id);
  return name == nullptr ? nullptr : topic(*name);
}

const Partition* Image::partition(std::string_view topic_name, int32_t index) const {
  const Topic* found = topic(topic_name);
  return found == nullptr ? nullptr : found->partition(index);
}

const config::Properties& Image::configs_of(const ConfigResource& resource) const {
  static const config::Properties none;
  const config::Properties* found = configs.find(resource);
  return found == nullptr ? none : *found;
}

const config::Properties& Image::topic_configs(std::string_view name) const {
  return configs_of({ConfigResource::topic, std::string(name)});
}

const config::Properties& Image::broker_configs(NodeId id) const {
  return configs_of({ConfigResource::broker, id.to_string()});
}

const config::Properties& Image::cluster_configs() const { return configs_of({ConfigResource::broker, ""}); }

int16_t Image::feature_level(std::string_view name) const {
  const auto found = features.find(name);
  return found == features.end() ? int16_t{0} : found->second;
}

int16_t Image::metadata_version() const { return feature_level(metadata_version_feature); }

bool Image::is_active(NodeId broker_id) const {
  const Broker* found = broker(broker_id);
  return found != nullptr && found->active();
}

std::vector<NodeId> Image::offline_replicas(const Partition& partition) const {
  std::vector<NodeId> offline;
  for (const NodeId id : partition.replicas) {
    const Broker* host = broker(id);
    if (host == nullptr || host->fenced || !host->has_online(partition.directory_on(id)))
      offline.push_back(id);
  }
  return offline;
}

}  // namespace skidway::metadata
