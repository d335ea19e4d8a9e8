// The steps by which the balancer evens a layout out. Each moves only between registered brokers that stay.
#pragma once

#include "controller/layout.h"

namespace skidway::controller {

// Until each partition is in as many racks as it can be.
void spread_over_racks(Layout& layout);
// It takes the partitions whose sizes bring the brokers' bytes together as well.
void even_replicas(Layout& layout, Tolerance tolerance);
// Where one replica more or less would be too many, it trades a large one for a small one.
void even_bytes(Layout& layout, Tolerance tolerance);
// Changes only the order of replicas, and only of the partitions given.
void even_leaders(Layout& layout, Tolerance tolerance, const std::vector<size_t>& items);

bool stays(const Layout::Site& site);

}  // namespace skidway::controller
