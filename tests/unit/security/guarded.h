// A server behind a gate and a client with credentials, on simulated machines.
#pragma once

#include <gtest/gtest.h>

#include "protocol/messages/api_versions_request.h"
#include "protocol/messages/metadata_request.h"
#include "rpc/client.h"
#include "rpc/gate.h"
#include "security/gate.h"
#include "sim/runtime/world.h"

namespace skidway::security {

class Guarded : public testing::Test {
 protected:
  static config::SecuritySettings listener_with(const std::string& protocol, config::Properties properties) {
    properties["listeners"] = protocol + "://:9092";
    return config::SecuritySettings::of_listener(config::Settings::from(properties).value(), protocol);
  }

  // Metadata is answered with the caller's name, and all else is left to the test.
  void serve(rpc::Request request) {
    if (request.api_key() == protocol::ApiKey::api_versions) {
      protocol::ApiVersionsResponse versions;
      versions.api_keys = {{0, 0, 9}, {1, 4, 12}, {3, 0, 9}, {17, 0, 1}, {36, 0, 2}};
      return request.reply(rpc::Reply::of(protocol::encode(versions, request.version())));
    }
    if (request.api_key() != protocol::ApiKey::metadata) return requests.push_back(std::move(request));
    const protocol::MetadataResponse response{.cluster_id = request.peer->principal.to_string()};
    request.reply(rpc::Reply::of(protocol::encode(response, request.version())));
  }

  // Or the error.
  std::string who_am_i() {
    const auto answer = world.finish(client.call(protocol::MetadataRequest{}, 10s));
    return answer ? answer->cluster_id.value_or("") : answer.error().message;
  }

  sim::World world{7};
  runtime::Loop& server_loop = world.add_machine("server").add_loop();
  runtime::Loop& client_loop = world.add_machine("client").add_loop();
  std::deque<rpc::Request> requests;
  std::shared_ptr<const rpc::Gate> gate;
  std::unique_ptr<rpc::Server> server =
      rpc::Server::listen(
          server_loop, {"", 9092}, [this](rpc::Request request) { serve(std::move(request)); },
          [this] { return gate; })
          .value();
  rpc::Client client{client_loop, {"server", 9092}, "test"};
};

}  // namespace skidway::security
