#include "rpc/server.h"

#include <list>
#include <optional>

#include "rpc/connection.h"

namespace skidway::rpc {
namespace {

// What one connection may have under way before it is no longer read.
constexpr size_t most_pending_requests = 1024;
constexpr size_t most_pending_bytes = size_t{16} * 1024 * 1024;
constexpr size_t most_unsent_bytes = size_t{1024} * 1024;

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
  std::list<std::shared_ptr<Session>> sessions;
};

class Sessions::Session final : FrameHandler, public std::enable_shared_from_this<Session> {
 public:
  Session(Shared& shared, std::string listener, std::unique_ptr<runtime::Socket> socket)
      : shared_(shared),
        peer_(std::make_shared<Peer>(Peer{std::move(listener), socket->local(), socket->remote()})),
        connection_(shared.loop, std::move(socket), *this, shared.limits.largest_request_bytes,
                    shared.limits.budget),
        last_active_(shared.loop.now()),
        idle_timer_(shared.loop) {
    watch_idleness();
  }
  ~Session() override {
    for (const Pending& pending : pending_) charge(pending.bytes, -1);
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
    Result<Request> request = Request::parse(std::move(frame));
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
    start_waiting();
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
      closing_ = std::move(reply);
      return;
    }
    protocol::Writer out;
    const size_t size_field = out.reserve_int32();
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
    if (why.kind == Reply::Kind::refuse) {
      log.warning("Closed the connection from {}: {}", peer_->remote, why.reason);
    } else {
      log.debug("The connection from {} ended: {}", peer_->remote, why.reason);
    }
    shared_.sessions.erase(entry);
  }

  Shared& shared_;
  std::shared_ptr<const Peer> peer_;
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

void Sessions::adopt(std::string listener, std::unique_ptr<runtime::Socket> socket) {
  loop_.post([weak = std::weak_ptr(shared_), listener = std::move(listener),
              socket = std::move(socket)]() mutable {
    const std::shared_ptr<Shared> shared = weak.lock();
    if (!shared) return;
    shared->sessions.push_front(std::make_shared<Session>(*shared, std::move(listener), std::move(socket)));
    shared->sessions.front()->entry = shared->sessions.begin();
  });
}

Result<std::unique_ptr<Server>> Server::listen(runtime::Loop& loop, const Endpoint& endpoint,
                                               runtime::Callback<Request> handler) {
  auto server = std::make_unique<Server>(loop, std::move(handler));
  server->listener_ = SKIDWAY_TRY(loop.network().listen(
      endpoint, [&sessions = server->sessions_](std::unique_ptr<runtime::Socket> socket) {
        sessions.adopt("", std::move(socket));
      }));
  return server;
}

}  // namespace skidway::rpc
