#include "controller/probes.h"

#include <algorithm>
#include <array>

namespace skidway::controller {
namespace {

constexpr Duration dial_timeout = 5s;
constexpr Duration longest_pause = 5s;

}  // namespace

class Probes::Probe final : runtime::SocketEvents {
 public:
  Probe(Probes& probes, Endpoint endpoint)
      : probes_(probes), endpoint_(std::move(endpoint)), timer_(probes.loop_) {
    dial();
  }

  bool dead = false;

 private:
  void dial() {
    attempt_.renew();
    dialled_at_ = probes_.loop_.now();
    timer_.start(dial_timeout, [this] { dial(); });
    probes_.loop_.network().dial(endpoint_,
                                 attempt_.guard([this](Result<std::unique_ptr<runtime::Socket>> socket) {
                                   on_dialled(std::move(socket));
                                 }));
  }

  void on_dialled(Result<std::unique_ptr<runtime::Socket>> socket) {
    timer_.cancel();
    if (socket) {
      answered_ = true;
      dead = false;
      socket_ = std::move(*socket);
      return socket_->attach(probes_.loop_, *this);
    }
    dial_again();
    if (answered_ && socket.error().kind == Failure::refused && !std::exchange(dead, true))
      probes_.on_death_();
  }

  // A dying process may still accept one connection, so the first pauses are short.
  void dial_again() {
    if (probes_.loop_.now() - dialled_at_ > longest_pause) pause_ = 0s;
    timer_.start(std::exchange(pause_, std::min<Duration>(4 * pause_ + 1ms, longest_pause)),
                 [this] { dial(); });
  }

  void on_readable() override {
    std::array<uint8_t, 1> unasked{};
    if (socket_->read(unasked) == size_t{0}) return;
    socket_.reset();
    dial_again();
  }
  void on_writable() override {}

  Probes& probes_;
  Endpoint endpoint_;
  std::unique_ptr<runtime::Socket> socket_;
  bool answered_ = false;
  Instant dialled_at_;
  Duration pause_{};
  runtime::Timer timer_;
  runtime::Lifetime attempt_;
};

Probes::Probes(runtime::Loop& loop, std::string listener, runtime::Job on_death)
    : loop_(loop), listener_(std::move(listener)), on_death_(std::move(on_death)) {}

Probes::~Probes() = default;

void Probes::follow(const metadata::Image& image) {
  auto before = std::exchange(probes_, {});
  for (const auto& [id, broker] : image.brokers) {
    if (broker.fenced || broker.listeners.empty()) continue;
    const metadata::Listener* inner = broker.listener(listener_);
    const Endpoint& endpoint = (inner != nullptr ? *inner : broker.listeners.front()).endpoint;
    std::unique_ptr<Probe>& known = before[{id, broker.epoch}];
    probes_[{id, broker.epoch}] = known ? std::move(known) : std::make_unique<Probe>(*this, endpoint);
  }
}

std::vector<std::pair<NodeId, BrokerEpoch>> Probes::dead() const {
  std::vector<std::pair<NodeId, BrokerEpoch>> brokers;
  for (const auto& [broker, probe] : probes_) {
    if (probe->dead) brokers.push_back(broker);
  }
  return brokers;
}

}  // namespace skidway::controller
