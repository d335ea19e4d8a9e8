#include "node/strays.h"

#include "log/folder.h"
#include "node/quorum_recovery.h"
#include "raft/files.h"

namespace skidway::node {
namespace {

bool is_assigned(const metadata::Image& image, NodeId broker, const TopicPartition& name, Uuid topic_id) {
  const metadata::Partition* partition = image.partition(name.topic, name.partition);
  return partition != nullptr && image.topic(name.topic)->id == topic_id && partition->has_replica(broker);
}

}  // namespace

Result<> keep_strays(runtime::Disk& disk, const Logger& logger, const std::string& directory, NodeId broker,
                     const metadata::Image& image) {
  if (recovery_of(image) == 0) return {};
  const std::string mark = fmt::format("{}/seen-recovery-{}", directory, recovery_of(image));
  if (disk.exists(mark)) return {};
  for (const auto& [name, is_directory] : SKIDWAY_TRY(disk.list(directory))) {
    const std::optional<TopicPartition> partition = log::partition_named(name);
    if (!is_directory || !partition || partition->topic == raft::metadata_topic) continue;
    const std::string folder = log::folder_of(directory, *partition);
    const Uuid topic_id = SKIDWAY_TRY(log::read_topic_id(disk, folder)).value_or(Uuid());
    if (is_assigned(image, broker, *partition, topic_id)) continue;
    const std::string aside = SKIDWAY_TRY(log::set_folder_aside(disk, folder, topic_id, "stray"));
    logger.warning("The rebuilt quorum does not know that {} is here, so its records are kept in {}", name,
                   aside);
  }
  SKIDWAY_TRY(disk.open(mark, runtime::OpenMode::write));
  return disk.sync_directory(directory);
}

std::optional<TopicPartition> find_stray(NodeId broker, const metadata::Image& before,
                                         const metadata::Image& after) {
  if (recovery_of(after) == recovery_of(before)) return std::nullopt;
  for (const auto& [name, topic] : before.topics) {
    for (const auto& [index, partition] : topic.partitions) {
      if (partition.has_replica(broker) && !is_assigned(after, broker, {name, index}, topic.id))
        return TopicPartition{name, index};
    }
  }
  return std::nullopt;
}

}  // namespace skidway::node
