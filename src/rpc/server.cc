#include "rpc/server.h"

#include <list>
#include <optional>

#include "rpc/connection.h"
#include "rpc/gate.h"

namespace skidway::rpc {
namespace {

// What one connection may have under way before it is no longer read.
constexpr size_t most_pending_requests = 1024;
constexpr size_t most_pending_bytes = size_t{16} * 1024 * 1024;
constexpr size_t most_unsent_bytes = size_t{1024} * 1024;
// Of a loop's connections, those that have yet to authenticate. One more closes the oldest.
constexpr size_t most_strangers = 2048;
// Stands for the version of a SASL token that has no header.
constexpr int16_t bare_version = -1;

Request bare_token(Bytes frame) {
  return {.header = {std::to_underlying(protocol::ApiKey::sasl_authenticate), bare_version},
          .frame = frame,
          .body = frame};
}

}  // namespace

Result<Request> Request::parse(Bytes frame) {
  if (frame.size() < 2 * sizeof(int16_t))
    return fail(Failure::invalid, "a frame is too short for a request header");
  const protocol::ApiKey key{load_big_endian<int16_t>(frame.data())};
  const auto version = load_big_endian<int16_t>(frame.data() + sizeof(int16_t));
  Result<Request> request;
  protocol::Reader reader(frame);
  request->header.decode(reader, protocol::request_header_version(key, version));
  if (reader.failed()) return std::unexpected(reader.error("the request header"));
  request->body = reader.rest();
  request->frame = std::move(frame);
  return request;
}

void write_response_header(protocol::Writer& out, protocol::ApiKey key, int16_t version,
                           int32_t correlation_id) {
  out.int32(correlation_id);
  if (protocol::response_header_version(key, version) > 0) out.unsigned_varint(0);
}

struct Sessions::Shared {
  runtime::Loop& loop;
  Limits limits;
  runtime::Callback<Request> handler;
  std::list<Session*> strangers;  // The oldest first.
  std::list<std::shared_ptr<Session>> sessions;
};

class Sessions::Session final : FrameHandler, public std::enable_shared_from_this<Session> {
 public:
  Session(Shared& shared, std::string listener, std::unique_ptr<runtime::Socket> socket,
          std::shared_ptr<const Gate> gate)
      : shared_(shared),
        peer_(std::make_shared<Peer>(Peer{std::move(listener), socket->local(), socket->remote()})),
        gate_(std::move(gate)),
        guard_(gate_ ? gate_->guard(shared.loop, peer_) : nullptr),
        connection_(shared.loop, guard_ ? guard_->secure(std::move(socket)) : std::move(socket), *this,
                    shared.limits.largest_request_bytes, shared.limits.budget),
        last_active_(shared.loop.now()),
        idle_timer_(shared.loop) {
    if (!guard_) {
      watch_idleness();
      return;
    }
    stranger_ = shared_.strangers.insert(shared_.strangers.end(), this);
    if (gate_->largest_frame_bytes < shared_.limits.largest_request_bytes)
      connection_.limit_frames(gate_->largest_frame_bytes, "sasl.server.max.receive.size");
    idle_timer_.start(gate_->longest_wait, [this] {
      end_wait("it did not authenticate within socket.connection.setup.timeout.max.ms");
    });
  }
  ~Session() override {
    if (stranger_) shared_.strangers.erase(*stranger_);
    for (const Pending& pending : pending_) charge(pending.bytes, -1);
  }

  // Closes the connection unless it has authenticated. One that has asked nothing may be a mere probe.
  void end_wait(std::string why) {
    if (guard_->admitted()) return admit();
    end(answered_ > 0 ? Reply::refuse(std::move(why)) : Reply::close(std::move(why)));
  }

  std::list<std::shared_ptr<Session>>::iterator entry;

 private:
  struct Pending {
    protocol::ApiKey key;
    int16_t version;
    int32_t correlation_id;
    size_t bytes;
    std::optional<Reply> reply;
  };

  void on_frame(Bytes frame) override {
    const bool bare = guard_ && guard_->expects_bare_token();
    Result<Request> request = bare ? bare_token(std::move(frame)) : Request::parse(std::move(frame));
    if (!request) return end(Reply::refuse(std::move(request.error().message)));
    if (may_start(*request)) return start(std::move(*request));
    waiting_ = std::move(*request);
    connection_.pause();
  }

  void on_closed(Error reason) override {
    end(reason.kind == Failure::invalid ? Reply::refuse(std::move(reason.message))
                                        : Reply::close(std::move(reason.message)));
  }

  void on_all_sent() override {
    last_active_ = shared_.loop.now();
    if (closing_) return end(std::move(*closing_));
    if (pending_.empty() && std::exchange(in_step_, false)) {
      if (stranger_ && guard_->admitted()) admit();
      connection_.resume();
    }
    start_waiting();
  }

  void admit() {
    shared_.strangers.erase(*std::exchange(stranger_, std::nullopt));
    connection_.limit_frames(shared_.limits.largest_request_bytes, "socket.request.max.bytes");
    idle_timer_.cancel();
    watch_idleness();
  }

  // Whether the guard has taken the request. Until it admits the peer, how the next frame is to be read
  // depends on the answer to this one.
  bool screen(Request& request) {
    if (!guard_->admitted()) {
      in_step_ = true;
      connection_.pause();
    } else if (stranger_) {
      admit();
    }
    return guard_->intercept(request);
  }

  bool may_start(const Request& request) const {
    if (closing_ || connection_.unsent_bytes() > most_unsent_bytes) return false;
    if (pending_.empty()) return true;
    return request.api_key() == protocol::ApiKey::produce &&
           pending_.back().key == protocol::ApiKey::produce && pending_.size() < most_pending_requests &&
           pending_bytes_ < most_pending_bytes;
  }

  void start(Request request) {
    last_active_ = shared_.loop.now();
    pending_.push_back(
        {request.api_key(), request.version(), request.header.correlation_id, request.frame.size()});
    charge(request.frame.size(), 1);
    request.peer = peer_;
    request.reply = [session = weak_from_this(), number = answered_ + pending_.size() - 1](Reply reply) {
      if (const auto self = session.lock()) self->answer(number, std::move(reply));
    };
    if (guard_ && screen(request)) return;
    shared_.handler(std::move(request));
  }

  void answer(uint64_t number, Reply reply) {
    SKIDWAY_CHECK(number >= answered_ && !pending_[number - answered_].reply, "a request is answered once");
    pending_[number - answered_].reply = std::move(reply);
    for (; !closing_ && !pending_.empty() && pending_.front().reply; ++answered_) {
      charge(pending_.front().bytes, -1);
      finish(pending_.pop_front());
    }
    // Otherwise the connection goes on when the replies have left.
    if (connection_.unsent_bytes() == 0 && (closing_ || waiting_)) {
      shared_.loop.defer(lifetime_.guard([this] {
        if (connection_.unsent_bytes() == 0) on_all_sent();
      }));
    }
  }

  void finish(Pending pending) {
    Reply& reply = *pending.reply;
    if (reply.kind == Reply::Kind::nothing) return;
    if (reply.kind != Reply::Kind::send) {
      closing_ = {reply.kind, {}, std::move(reply.reason)};
      if (reply.body.empty()) return;
    }
    protocol::Writer out;
    const size_t size_field = out.reserve_int32();
    if (pending.version != bare_version)
      write_response_header(out, pending.key, pending.version, pending.correlation_id);
    out.splice(reply.body);
    out.fill_int32(size_field, static_cast<int32_t>(out.size() - sizeof(int32_t)));
    connection_.send(out.take());
  }

  void start_waiting() {
    if (!waiting_ || !may_start(*waiting_)) return;
    connection_.resume();
    start(*std::exchange(waiting_, std::nullopt));
  }

  void charge(size_t bytes, int64_t sign) {
    pending_bytes_ += sign * bytes;
    if (shared_.limits.budget != nullptr && bytes > MemoryBudget::large_request_bytes) {
      shared_.limits.budget->take(sign * static_cast<int64_t>(bytes));
    }
  }

  void watch_idleness() {
    if (shared_.limits.longest_idle <= 0s) return;
    idle_timer_.start_at(last_active_ + shared_.limits.longest_idle, [this] {
      if (!pending_.empty()) last_active_ = shared_.loop.now();
      if (shared_.loop.now() - last_active_ < shared_.limits.longest_idle) return watch_idleness();
      end(Reply::close("it was idle for longer than connections.max.idle.ms"));
    });
  }

  // Destroys the session.
  void end(Reply why) {
    const Logger log = shared_.loop.logger("network");
    if (why.kind == Reply::Kind::refuse && guard_ && !guard_->admitted()) {
      guard_->note_refusal(why.reason);
    } else if (why.kind == Reply::Kind::refuse) {
      log.warning("Closed the connection from {}: {}", peer_->remote, why.reason);
    } else {
      log.debug("The connection from {} ended: {}", peer_->remote, why.reason);
    }
    shared_.sessions.erase(entry);
  }

  Shared& shared_;
  std::shared_ptr<const Peer> peer_;
  std::shared_ptr<const Gate> gate_;
  std::unique_ptr<Guard> guard_;
  std::optional<std::list<Session*>::iterator> stranger_;
  bool in_step_ = false;  // Paused until the answer has left.
  Connection connection_;
  Queue<Pending> pending_;
  uint64_t answered_ = 0;
  size_t pending_bytes_ = 0;
  std::optional<Request> waiting_;
  std::optional<Reply> closing_;
  Instant last_active_;
  runtime::Timer idle_timer_;
  runtime::Lifetime lifetime_;
};

Sessions::Sessions(runtime::Loop& loop, Limits limits, runtime::Callback<Request> handler)
    : loop_(loop), shared_(std::make_shared<Shared>(Shared{loop, limits, std::move(handler)})) {}

Sessions::~Sessions() = default;

void Sessions::adopt(std::string listener, std::unique_ptr<runtime::Socket> socket,
                     std::shared_ptr<const Gate> gate) {
  loop_.post([weak = std::weak_ptr(shared_), listener = std::move(listener), socket = std::move(socket),
              gate = std::move(gate)]() mutable {
    const std::shared_ptr<Shared> shared = weak.lock();
    if (!shared) return;
    if (gate && shared->strangers.size() >= most_strangers) {
      shared->strangers.front()->end_wait(fmt::format(
          "it was the oldest of {} that had yet to authenticate, which is the limit", most_strangers));
    }
    shared->sessions.push_front(
        std::make_shared<Session>(*shared, std::move(listener), std::move(socket), std::move(gate)));
    shared->sessions.front()->entry = shared->sessions.begin();
  });
}

Result<std::unique_ptr<Server>> Server::listen(runtime::Loop& loop, const Endpoint& endpoint,
                                               runtime::Callback<Request> handler,
                                               std::function<std::shared_ptr<const Gate>()> gate) {
  auto server = std::make_unique<Server>(loop, std::move(handler));
  server->listener_ =
      SKIDWAY_TRY(loop.network().listen(endpoint, [&sessions = server->sessions_, gate = std::move(gate)](
                                                      std::unique_ptr<runtime::Socket> socket) {
        sessions.adopt("", std::move(socket), gate ? gate() : nullptr);
      }));
  return server;
}

}  // namespace skidway::rpc
