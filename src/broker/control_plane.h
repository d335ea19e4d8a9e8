// What the handlers of a controller's listener reach. They run on the control loop.
#pragma once

#include <string>

#include "broker/authorizer.h"
#include "broker/exchange.h"
#include "metadata/loader.h"
#include "protocol/messages/found_cluster_response.h"
#include "raft/quorum.h"

namespace skidway::controller {
class Controller;
}
namespace skidway::protocol {
struct AlterConfigsRequest;
struct ApiVersionsRequest;
struct DescribeAclsRequest;
struct DescribeClusterRequest;
struct DescribeConfigsRequest;
struct DescribeUserScramCredentialsRequest;
struct EnvelopeRequest;
struct FoundClusterRequest;
struct IncrementalAlterConfigsRequest;
struct SaslAuthenticateRequest;
struct SaslHandshakeRequest;
}  // namespace skidway::protocol

namespace skidway::broker {

struct ControlPlane {
  const config::Settings& settings;
  std::string cluster_id;
  raft::Quorum& quorum;
  const metadata::Loader& loader;
  controller::Controller& controller;
  protocol::FoundClusterResponse founding;
  LogSink& log_sink;
  Authorizer& authorizer;

  Access access(const rpc::Request& request) const { return {authorizer, request}; }
};

void handle(ControlPlane& plane, Exchange<protocol::AlterConfigsRequest> exchange);
void handle(ControlPlane& plane, Exchange<protocol::ApiVersionsRequest> exchange);
void handle(ControlPlane& plane, Exchange<protocol::DescribeAclsRequest> exchange);
void handle(ControlPlane& plane, Exchange<protocol::DescribeClusterRequest> exchange);
void handle(ControlPlane& plane, Exchange<protocol::DescribeConfigsRequest> exchange);
void handle(ControlPlane& plane, Exchange<protocol::DescribeUserScramCredentialsRequest> exchange);
void handle(ControlPlane& plane, Exchange<protocol::EnvelopeRequest> exchange);
void handle(ControlPlane& plane, Exchange<protocol::FoundClusterRequest> exchange);
void handle(ControlPlane& plane, Exchange<protocol::IncrementalAlterConfigsRequest> exchange);
void handle(ControlPlane& plane, Exchange<protocol::SaslAuthenticateRequest> exchange);
void handle(ControlPlane& plane, Exchange<protocol::SaslHandshakeRequest> exchange);

}  // namespace skidway::broker
