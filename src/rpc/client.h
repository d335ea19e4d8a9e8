// One connection to one node, as nodes and tools use it. It dials when there is something to send, agrees
// on versions, logs in with its loop's credentials, and pipelines. A handshake or a login that is refused is
// `Failure::invalid`.
//
// Every request gets exactly one callback, never from within the call that sent it, unless the client is
// destroyed first; a callback may destroy it. When a request times out or the connection fails, all that
// are under way fail, and the next one dials again. Nothing is retried here.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "protocol/messages/api_versions_response.h"
#include "rpc/connection.h"
#include "runtime/credentials.h"
#include "runtime/task.h"

namespace skidway::rpc {

class Client final : FrameHandler {
 public:
  template <class Request>
  using Answer = Result<typename Request::Response>;

  Client(runtime::Loop& loop, Endpoint endpoint, std::string client_id);
  ~Client() override;

  // In the highest version that both sides have.
  template <class Request>
  void send(Request request, Duration timeout, runtime::Callback<Answer<Request>> done) {
    send_versioned<Request>([request = std::move(request)](int16_t) mutable { return std::move(request); },
                            timeout, std::move(done));
  }

  // For a request whose contents depend on the version. `build` may be called from within this call.
  template <class Request, class Build>
  void send_versioned(Build build, Duration timeout, runtime::Callback<Answer<Request>> done,
                      int16_t highest_version = Request::max_version) {
    submit({Request::api_key, Request::min_version, highest_version, loop_.now() + timeout,
            [build = std::move(build)](protocol::Writer& out, int16_t version) mutable {
              build(version).encode(out, version);
            },
            [done = std::move(done)](Result<Bytes> body, int16_t version) mutable {
              if (!body) return done(std::unexpected(std::move(body.error())));
              done(protocol::decode<typename Request::Response>(std::move(*body), version));
            }});
  }

  template <class Request>
  runtime::Task<Answer<Request>> call(Request request, Duration timeout) {
    const runtime::Future<Answer<Request>> answer;
    send(std::move(request), timeout, answer.callback());
    co_return co_await answer;
  }

  // What `send` would use; nothing while there is no connection, or no version in common.
  template <class Request>
  std::optional<int16_t> version_of() const {
    return common_version(Request::api_key, Request::min_version, Request::max_version);
  }
  // What the node said of itself; null while there is no connection.
  const protocol::ApiVersionsResponse* versions() const { return versions_ ? &*versions_ : nullptr; }
  const Endpoint& endpoint() const { return endpoint_; }

 private:
  struct Call {
    protocol::ApiKey key;
    int16_t lowest_version;
    int16_t version;  // The highest allowed until it is sent.
    Instant deadline;
    runtime::Callback<protocol::Writer&, int16_t> encode;
    runtime::Callback<Result<Bytes>, int16_t> done;
    int32_t correlation_id = 0;
  };

  void on_frame(Bytes frame) override;
  void on_closed(Error reason) override;

  void submit(Call call);
  void dial();
  void ask_for_versions(int16_t version);
  void on_versions(Bytes body, int16_t version);
  void log_in();
  void continue_login(ByteSpan challenge, Duration session_lifetime);
  // Goes ahead of what waits. `done` is called only with a response that could be read.
  template <class Request, class Done>
  void send_for_login(Request request, Done done);
  void give_up_login(std::string_view why);
  void send_unsent();
  void transmit(Call call);
  void watch_deadlines();
  void fail_all(Error reason);
  std::optional<int16_t> common_version(protocol::ApiKey key, int16_t lowest, int16_t highest) const;

  runtime::Loop& loop_;
  Endpoint endpoint_;
  std::string client_id_;
  std::unique_ptr<Connection> connection_;
  std::optional<protocol::ApiVersionsResponse> versions_;
  std::deque<Call> unsent_, awaited_;
  int32_t next_correlation_id_ = 0;
  bool dialling_ = false;
  std::shared_ptr<runtime::Credentials> credentials_;  // Of this connection.
  std::unique_ptr<runtime::Login> login_;              // While one is under way.
  Instant login_due_ = Instant::max();
  runtime::Timer deadline_;
  runtime::Lifetime attempt_;
  runtime::Lifetime lifetime_;
};

}  // namespace skidway::rpc
