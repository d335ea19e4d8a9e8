// A node's TLS and SASL, on the control loop: a gate for each protected listener, and the credentials of its
// loops. Stores are loaded again when their files or their settings change. Connections keep what they began
// with, and a renewal that is unusable leaves the old stores in force.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "config/security.h"
#include "metadata/image.h"
#include "node/node.h"
#include "rpc/gate.h"
#include "runtime/task.h"

namespace skidway::security {
class SaslClient;
class SaslServer;
struct TlsContext;
class UserDirectory;
}  // namespace skidway::security

namespace skidway::node {

class SecurityKeeper {
 public:
  // The references outlive it.
  SecurityKeeper(const Resources& resources, const config::Settings& settings)
      : resources_(resources), loop_(resources.control_loop), settings_(settings) {}

  // Before anything listens or dials. It blocks.
  Result<> load();
  // Null for a plaintext listener.
  std::shared_ptr<const rpc::Gate> gate(const std::string& listener) const;
  void on_image(const metadata::Image& image, const metadata::Delta& delta);

 private:
  // Of a listener that this node has, or dials, or both.
  struct Protection {
    explicit Protection(config::SecuritySettings initial) : wanted(initial), in_force(std::move(initial)) {}

    config::SecuritySettings wanted, in_force;
    bool serves = false;
    std::vector<runtime::Loop*> diallers;
    std::shared_ptr<const security::TlsContext> tls;
    std::shared_ptr<const security::SaslServer> sasl_server;
    std::shared_ptr<const security::SaslClient> sasl_client;
    std::shared_ptr<const rpc::Gate> gate;
    runtime::Job look_now;  // Ends the pause between two looks at the stores.
  };

  Protection& protection_of(const std::string& listener);
  Result<> load_sasl(Protection& protection);
  void put_in_force(Protection& protection);
  runtime::Task<> follow_stores(Protection* protection);

  const Resources& resources_;
  runtime::Loop& loop_;
  const config::Settings& settings_;
  std::shared_ptr<security::UserDirectory> users_;
  std::map<std::string, Protection> protections_;
  runtime::TaskScope tasks_;
};

}  // namespace skidway::node
