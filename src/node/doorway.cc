#include "node/doorway.h"

namespace skidway::node {

Result<> Doorway::bind(config::Settings& settings, bool of_controller) {
  for (const config::Listener& listener : settings.listeners) {
    if (settings.is_controller_listener(listener.name) != of_controller) continue;
    auto bound = loop_.network().listen(
        listener.endpoint, [this, name = listener.name](std::unique_ptr<runtime::Socket> socket) {
          on_accept({name, std::move(socket)});
        });
    if (!bound) {
      return fail(bound.error().kind, "listeners: {} (listener {}). {}", bound.error().message, listener.name,
                  bound.error().kind == Failure::in_use
                      ? "Stop the process that uses the port, or set listeners to another port"
                      : "Set listeners to an address of this machine and a port that this user may open");
    }
    settings.set_bound_port(listener.name, (*bound)->port());
    listeners_.push_back(std::move(*bound));
  }
  return {};
}

void Doorway::on_accept(Visitor visitor) {
  if (admit_) return admit_(visitor.listener, std::move(visitor.socket));
  waiting_.push_back(std::move(visitor));
  if (!patience_.pending()) patience_.start(1s, [this] { waiting_.clear(); });
}

void Doorway::open(Admit admit) {
  admit_ = std::move(admit);
  patience_.cancel();
  for (Visitor& visitor : std::exchange(waiting_, {})) on_accept(std::move(visitor));
}

void Doorway::close() {
  listeners_.clear();
  waiting_.clear();
}

}  // namespace skidway::node
