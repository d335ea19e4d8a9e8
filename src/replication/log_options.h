// What the settings of a topic and of the node mean for a partition's log.
#pragma once

#include "config/settings.h"
#include "config/topic_settings.h"
#include "log/log.h"

namespace skidway::replication {

log::LogOptions log_options(const config::TopicSettings& topic, const config::Settings& settings);

}  // namespace skidway::replication
