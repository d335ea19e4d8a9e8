// Kafka's hashes of the topics that a group subscribes to. A coordinator that finds another hash than the
// stored one rebalances the group, so both programs must compute the same.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "coordinator/group/topics.h"
#include "metadata/image.h"

namespace skidway::coordinator {

uint64_t topic_hash(const metadata::Image& image, const metadata::Topic& topic);
// Of those that exist.
int64_t group_hash(const std::set<std::string>& names, const Topics& topics);

}  // namespace skidway::coordinator
