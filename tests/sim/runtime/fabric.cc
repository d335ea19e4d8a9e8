#include "sim/runtime/fabric.h"

#include <algorithm>
#include <array>

namespace skidway::sim {
namespace {

constexpr size_t window_bytes = 256 * 1024;
constexpr Duration retransmit_interval = 20ms;

}  // namespace

// One end of a connection. It outlives its socket while packets are under way.
struct End : std::enable_shared_from_this<End> {
  End(Machine& host, uint16_t port) : machine(host), address{host.host(), port} {}

  void signal(void (runtime::SocketEvents::*event)()) {
    if (loop == nullptr) return;
    loop->post([self = shared_from_this(), event] {
      if (self->events != nullptr) (self->events->*event)();
    });
  }

  Machine& machine;
  Endpoint address;
  runtime::Loop* loop = nullptr;
  runtime::SocketEvents* events = nullptr;
  std::string unsent, received;
  bool transmitting = false, wants_room = false, closed = false, peer_closed = false;
};

namespace {

void transmit(const std::shared_ptr<End>& from, const std::shared_ptr<End>& to, Duration delay);

void arrive(const std::shared_ptr<End>& from, const std::shared_ptr<End>& to) {
  World& world = from->machine.world();
  from->transmitting = false;
  if (from->closed && (to->closed || !from->machine.powered())) return;
  if (!world.fabric().reaches(from->machine, to->machine)) return transmit(from, to, retransmit_interval);
  if (to->closed) {
    from->peer_closed = true;
    return from->signal(&runtime::SocketEvents::on_readable);
  }
  size_t size = from->unsent.size();
  if (size > 1 && world.random().one_in(8)) size = 1 + world.random().below(size);
  to->received.append(from->unsent, 0, size);
  from->unsent.erase(0, size);
  // The end of the stream is a packet of its own, so that it is a new event for a reader.
  if (size == 0 && from->closed) to->peer_closed = true;
  if (!from->unsent.empty() || (from->closed && size > 0)) transmit(from, to, world.fabric().latency());
  to->signal(&runtime::SocketEvents::on_readable);
}

void transmit(const std::shared_ptr<End>& from, const std::shared_ptr<End>& to, Duration delay) {
  if (std::exchange(from->transmitting, true)) return;
  from->machine.world().after(delay, [from, to] { arrive(from, to); });
}

class SimSocket final : public runtime::Socket {
 public:
  SimSocket(std::shared_ptr<End> end, std::shared_ptr<End> peer)
      : end_(std::move(end)), peer_(std::move(peer)) {}
  ~SimSocket() override {
    end_->events = nullptr;
    end_->closed = true;
    end_->received.clear();
    if (end_->machine.powered()) transmit(end_, peer_, world().fabric().latency());
  }

  void attach(runtime::Loop& loop, runtime::SocketEvents& events) override {
    end_->loop = &loop;
    end_->events = &events;
    end_->signal(&runtime::SocketEvents::on_readable);
  }

  Result<size_t> read(std::span<uint8_t> into) override {
    if (end_->received.empty() && end_->peer_closed)
      return fail(Failure::closed, "the peer closed the connection");
    const size_t size = end_->received.copy(reinterpret_cast<char*>(into.data()), into.size());
    end_->received.erase(0, size);
    if (end_->peer_closed) end_->signal(&runtime::SocketEvents::on_readable);
    if (std::exchange(peer_->wants_room, false)) peer_->signal(&runtime::SocketEvents::on_writable);
    return size;
  }

  Result<size_t> write(std::span<const ByteSpan> parts, bool /*more*/) override {
    if (end_->peer_closed) return fail(Failure::closed, "the peer closed the connection");
    size_t written = 0;
    for (const ByteSpan part : parts) {
      const size_t room = window_bytes - end_->unsent.size() - peer_->received.size();
      const ByteSpan taken = part.first(std::min(room, part.size()));
      world().record(taken);
      end_->unsent += as_text(taken);
      written += taken.size();
      if (taken.size() < part.size()) end_->wants_room = true;
    }
    transmit(end_, peer_, world().fabric().latency());
    return written;
  }

  Result<size_t> send_file(const runtime::FileSlice& slice) override {
    runtime::Payload payload;
    payload.append(slice);
    const Bytes bytes = SKIDWAY_TRY(payload.gather());
    const ByteSpan part = bytes.span();
    return write({&part, 1}, false);
  }

  Endpoint local() const override { return end_->address; }
  Endpoint remote() const override { return peer_->address; }

 private:
  World& world() const { return end_->machine.world(); }

  std::shared_ptr<End> end_, peer_;
};

}  // namespace

class Fabric::SimListener final : public runtime::Listener {
 public:
  SimListener(Fabric& fabric, Endpoint address, runtime::Loop& loop,
              runtime::Callback<std::unique_ptr<runtime::Socket>> accept)
      : fabric_(fabric), address_(std::move(address)), loop_(loop), accept_(std::move(accept)) {
    fabric_.listeners_[address_] = this;
  }
  ~SimListener() override { fabric_.listeners_.erase(address_); }

  uint16_t port() const override { return address_.port; }
  void offer(std::unique_ptr<runtime::Socket> socket) {
    loop_.post(lifetime_.guard([this, socket = std::move(socket)]() mutable { accept_(std::move(socket)); }));
  }

 private:
  Fabric& fabric_;
  Endpoint address_;
  runtime::Loop& loop_;
  runtime::Callback<std::unique_ptr<runtime::Socket>> accept_;
  runtime::Lifetime lifetime_;
};

void Fabric::reset(const std::string& host) {
  for (const auto& [one, other] : connections_) {
    const std::array ends{one.lock(), other.lock()};
    if (!ends[0] || !ends[1] || (ends[0]->machine.host() != host && ends[1]->machine.host() != host))
      continue;
    for (const std::shared_ptr<End>& end : ends) {
      end->unsent.clear();
      end->received.clear();
      end->peer_closed = true;
      end->signal(&runtime::SocketEvents::on_readable);
    }
  }
}

bool Fabric::reaches(const Machine& from, const Machine& to) const {
  return to.powered() && !cuts_.contains({from.host(), to.host()});
}

Result<std::unique_ptr<runtime::Listener>> Fabric::listen(
    Machine& machine, runtime::Loop& loop, uint16_t port,
    runtime::Callback<std::unique_ptr<runtime::Socket>> accept) {
  const Endpoint address{machine.host(), port == 0 ? next_port_++ : port};
  if (listeners_.contains(address)) return fail(Failure::in_use, "{}: Address already in use", address);
  return std::make_unique<SimListener>(*this, address, loop, std::move(accept));
}

void Fabric::dial(Machine& machine, runtime::Loop& loop, const Endpoint& endpoint,
                  runtime::Callback<Result<std::unique_ptr<runtime::Socket>>> done) {
  const bool local = endpoint.host == "localhost" || endpoint.host == "127.0.0.1";
  const Endpoint address{local ? machine.host() : endpoint.host, endpoint.port};
  auto answer = runtime::return_to(loop, std::move(done));
  world_.after(latency(), [this, &machine, address, answer = std::move(answer)]() mutable {
    const auto host = machines_.find(address.host);
    if (host == machines_.end()) return answer(fail(Failure::not_found, "{}: unknown host", address));
    if (!reaches(machine, *host->second) || !reaches(*host->second, machine)) return;
    const auto listener = listeners_.find(address);
    if (listener == listeners_.end())
      return answer(fail(Failure::refused, "{}: Connection refused", address));
    const auto near = std::make_shared<End>(machine, next_port_++);
    const auto far = std::make_shared<End>(*host->second, address.port);
    if (connections_.size() % 256 == 255)
      std::erase_if(connections_, [](const auto& ends) { return ends.first.expired(); });
    connections_.emplace_back(near, far);
    listener->second->offer(std::make_unique<SimSocket>(far, near));
    answer(std::unique_ptr<runtime::Socket>(std::make_unique<SimSocket>(near, far)));
  });
}

}  // namespace skidway::sim
