#include "broker/control_plane.h"
#include "protocol/messages/found_cluster_request.h"

namespace skidway::broker {

void handle(ControlPlane& plane, Exchange<protocol::FoundClusterRequest> exchange) {
  exchange.reply(plane.founding);
}

}  // namespace skidway::broker
