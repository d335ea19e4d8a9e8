// A broker deletes the logs that the metadata does not give it. After a quorum has been rebuilt, such a log
// may belong to a topic, or to a move, that was only in the lost tail of the metadata. So it is kept, under a
// name that ends in "-stray" and that neither skidway nor Kafka touches.
#pragma once

#include <optional>
#include <string>

#include "base/logger.h"
#include "metadata/image.h"
#include "runtime/disk.h"

namespace skidway::node {

// For a recovered log directory, before its broker applies its first image. It acts once after each recovery
// of the quorum, and blocks.
Result<> keep_strays(runtime::Disk& disk, const Logger& logger, const std::string& directory, NodeId broker,
                     const metadata::Image& image);

// For a broker that runs: a partition that it would lose by going from one image to the next across a
// recovery.
std::optional<TopicPartition> find_stray(NodeId broker, const metadata::Image& before,
                                         const metadata::Image& after);

}  // namespace skidway::node
