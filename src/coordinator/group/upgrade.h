// A classic group as a consumer group, in which every member keeps its partitions, and its generation as its
// epoch.
#pragma once

#include "coordinator/group/classic_group.h"
#include "coordinator/group/consumer_group.h"

namespace skidway::coordinator {

// Or why the group must stay classic. It has members.
Result<ConsumerState, Refusal> upgraded(const ClassicGroup& group, const config::Settings& settings,
                                        const Topics& topics);

}  // namespace skidway::coordinator
