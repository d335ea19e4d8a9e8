// What the handlers of a controller's listener reach. They run on the control loop.
#pragma once

#include <string>

#include "broker/exchange.h"
#include "metadata/loader.h"
#include "protocol/messages/found_cluster_response.h"
#include "raft/quorum.h"

namespace skidway::controller {
class Controller;
}
namespace skidway::protocol {
struct ApiVersionsRequest;
struct DescribeClusterRequest;
struct EnvelopeRequest;
struct FoundClusterRequest;
}  // namespace skidway::protocol

namespace skidway::broker {

struct ControlPlane {
  const config::Settings& settings;
  std::string cluster_id;
  raft::Quorum& quorum;
  const metadata::Loader& loader;
  controller::Controller& controller;
  protocol::FoundClusterResponse founding;
};

void handle(ControlPlane& plane, Exchange<protocol::ApiVersionsRequest> exchange);
void handle(ControlPlane& plane, Exchange<protocol::DescribeClusterRequest> exchange);
void handle(ControlPlane& plane, Exchange<protocol::EnvelopeRequest> exchange);
void handle(ControlPlane& plane, Exchange<protocol::FoundClusterRequest> exchange);

}  // namespace skidway::broker
