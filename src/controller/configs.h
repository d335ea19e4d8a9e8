// Decisions that change the settings of topics and brokers. A resource that is refused leaves no record, and
// the others of its request go ahead. What a change means for partitions is committed together with it.
#pragma once

#include "controller/alteration.h"

namespace skidway::controller {

protocol::AlterConfigsResponse decide(Draft& draft, const protocol::AlterConfigsRequest& request);
protocol::IncrementalAlterConfigsResponse decide(Draft& draft,
                                                 const protocol::IncrementalAlterConfigsRequest& request);

protocol::AlterConfigsResponse refusal(const protocol::AlterConfigsRequest& request, const Refusal& reason);
protocol::IncrementalAlterConfigsResponse refusal(const protocol::IncrementalAlterConfigsRequest& request,
                                                  const Refusal& reason);

}  // namespace skidway::controller
