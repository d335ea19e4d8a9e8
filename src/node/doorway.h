// A node's listening sockets of one kind. They are bound early, so that a port in use stops the start before
// anything is written, and opened once there is someone to serve.
//
// A client that comes shortly before is kept waiting, and so is served the moment that the node is ready. One
// that has waited a second is turned away, so that it tries another node.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "config/settings.h"
#include "runtime/loop.h"

namespace skidway::node {

class Doorway {
 public:
  using Admit = runtime::Callback<const std::string&, std::unique_ptr<runtime::Socket>>;

  explicit Doorway(runtime::Loop& loop) : loop_(loop), patience_(loop) {}

  // Binds the controller's listeners or the broker's, and records in `settings` the ports that they got.
  Result<> bind(config::Settings& settings, bool of_controller);
  // `admit` gets each connection with the name of its listener.
  void open(Admit admit);
  void close();

 private:
  struct Visitor {
    std::string listener;
    std::unique_ptr<runtime::Socket> socket;
  };

  void on_accept(Visitor visitor);

  runtime::Loop& loop_;
  std::vector<std::unique_ptr<runtime::Listener>> listeners_;
  std::vector<Visitor> waiting_;
  runtime::Timer patience_;
  Admit admit_;
};

}  // namespace skidway::node
