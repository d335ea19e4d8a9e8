#include "rpc/client.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/version.h"
#include "protocol/messages/api_versions_request.h"
#include "protocol/messages/request_header.h"
#include "protocol/messages/response_header.h"
#include "protocol/messages/sasl_authenticate_request.h"
#include "protocol/messages/sasl_handshake_request.h"

namespace skidway::rpc {
namespace {

using protocol::ApiKey;

// The first that shows features whose range starts at 0; Kafka 3.9 has it too.
constexpr int16_t api_versions_version = 4;

}  // namespace

Client::Client(runtime::Loop& loop, Endpoint endpoint, std::string client_id)
    : loop_(loop), endpoint_(std::move(endpoint)), client_id_(std::move(client_id)), deadline_(loop) {}

Client::~Client() = default;

void Client::submit(Call call) {
  if (!deadline_.pending() || call.deadline < deadline_.deadline()) {
    deadline_.start_at(call.deadline, [this] { watch_deadlines(); });
  }
  unsent_.push_back(std::move(call));
  if (versions_) return send_unsent();
  if (!connection_ && !dialling_) dial();
}

void Client::dial() {
  dialling_ = true;
  loop_.network().dial(endpoint_, attempt_.guard([this](Result<std::unique_ptr<runtime::Socket>> socket) {
    dialling_ = false;
    if (!socket) return fail_all(std::move(socket.error()));
    credentials_ = loop_.network().credentials();
    if (credentials_) *socket = credentials_->secure(std::move(*socket), endpoint_);
    login_due_ = credentials_ ? loop_.now() : Instant::max();
    FrameHandler& handler = *this;
    connection_ = std::make_unique<Connection>(loop_, std::move(*socket), handler, INT32_MAX, nullptr);
    ask_for_versions(api_versions_version);
  }));
}

void Client::ask_for_versions(int16_t version) {
  transmit({ApiKey::api_versions, 0, version, Instant::max(),
            [](protocol::Writer& out, int16_t chosen) {
              protocol::ApiVersionsRequest{"skidway", std::string(skidway_version)}.encode(out, chosen);
            },
            [this](Result<Bytes> body, int16_t chosen) {
              if (body) on_versions(std::move(*body), chosen);
            }});
}

void Client::on_versions(Bytes body, int16_t version) {
  const protocol::ErrorCode code{protocol::Reader(body).int16()};
  if (code == protocol::ErrorCode::unsupported_version && version > 0) return ask_for_versions(0);
  auto response = protocol::decode<protocol::ApiVersionsResponse>(std::move(body), version);
  if (!response || code != protocol::ErrorCode::none) {
    return fail_all({Failure::unsupported, fmt::format("{} does not speak Kafka's protocol", endpoint_)});
  }
  versions_ = std::move(*response);
  send_unsent();
}

std::optional<int16_t> Client::common_version(ApiKey key, int16_t lowest, int16_t highest) const {
  if (!versions_) return std::nullopt;
  for (const auto& api : versions_->api_keys) {
    if (ApiKey{api.api_key} != key) continue;
    const int16_t version = std::min(highest, api.max_version);
    if (version >= std::max(lowest, api.min_version)) return version;
  }
  return std::nullopt;
}

template <class Request, class Done>
void Client::send_for_login(Request request, Done done) {
  // Version 0 of either is from before sessions, and before tokens had headers.
  const std::optional<int16_t> version = common_version(Request::api_key, 1, Request::max_version);
  if (!version) return give_up_login("it does not serve SASL");
  transmit(
      {Request::api_key, 1, *version, Instant::max(),
       [request = std::move(request)](protocol::Writer& out, int16_t chosen) { request.encode(out, chosen); },
       [this, done = std::move(done)](Result<Bytes> body, int16_t chosen) {
         if (!body) return;
         const auto response = protocol::decode<typename Request::Response>(std::move(*body), chosen);
         response ? done(*response) : give_up_login(response.error().message);
       }});
}

void Client::log_in() {
  login_due_ = Instant::max();
  login_ = credentials_->begin_login();
  if (!login_) return send_unsent();
  send_for_login(
      protocol::SaslHandshakeRequest{std::string(login_->mechanism())},
      [this](const protocol::SaslHandshakeResponse& response) {
        if (response.error_code == protocol::ErrorCode::none) return continue_login({}, {});
        if (response.error_code != protocol::ErrorCode::unsupported_sasl_mechanism)
          return give_up_login("that listener does not ask for SASL");
        give_up_login(fmt::format("that listener has only {}", fmt::join(response.mechanisms, ", ")));
      });
}

void Client::continue_login(ByteSpan challenge, Duration session_lifetime) {
  const auto on_response = [this](const protocol::SaslAuthenticateResponse& response) {
    if (response.error_code != protocol::ErrorCode::none)
      return give_up_login(response.error_message.value_or(fmt::format("{}", response.error_code)));
    constexpr Millis longest = std::chrono::days(365);
    continue_login(response.auth_bytes.span(),
                   std::clamp(Millis(response.session_lifetime_ms), 0ms, longest));
  };
  login_->respond(challenge, attempt_.guard([this, session_lifetime, on_response](runtime::Login::Next next) {
    if (!next) return give_up_login(next.error().message);
    if (*next) return send_for_login(protocol::SaslAuthenticateRequest{std::move(**next)}, on_response);
    login_.reset();
    // Early enough that a request which is sent just before still arrives within the session.
    if (session_lifetime > 0s) login_due_ = loop_.now() + session_lifetime / 4 * 3;
    send_unsent();
  }));
}

void Client::give_up_login(std::string_view why) {
  Error error{Failure::invalid,
              fmt::format("cannot log in to {} by {}: {}", endpoint_, login_->mechanism(), why)};
  credentials_->note_failure(endpoint_, error);
  fail_all(std::move(error));
}

void Client::send_unsent() {
  if (login_) return;
  if (loop_.now() >= login_due_) return log_in();
  while (!unsent_.empty()) {
    Call call = std::move(unsent_.front());
    unsent_.pop_front();
    if (const auto version = common_version(call.key, call.lowest_version, call.version)) {
      call.version = *version;
      transmit(std::move(call));
      continue;
    }
    loop_.post(lifetime_.guard([this, call = std::move(call)]() mutable {
      call.done(fail(Failure::unsupported, "{} does not serve {} requests", endpoint_, api_name(call.key)),
                0);
    }));
  }
}

void Client::transmit(Call call) {
  call.correlation_id = next_correlation_id_;
  next_correlation_id_ = next_correlation_id_ == INT32_MAX ? 0 : next_correlation_id_ + 1;
  protocol::Writer out;
  const size_t size_field = out.reserve_int32();
  const protocol::RequestHeader header{std::to_underlying(call.key), call.version, call.correlation_id,
                                       client_id_};
  header.encode(out, protocol::request_header_version(call.key, call.version));
  std::exchange(call.encode, nullptr)(out, call.version);
  out.fill_int32(size_field, static_cast<int32_t>(out.size() - sizeof(int32_t)));
  connection_->send(out.take());
  awaited_.push_back(std::move(call));
}

void Client::on_frame(Bytes frame) {
  protocol::Reader reader(std::move(frame));
  protocol::ResponseHeader header;
  if (!awaited_.empty()) {
    header.decode(reader, protocol::response_header_version(awaited_.front().key, awaited_.front().version));
  }
  if (awaited_.empty() || reader.failed() || header.correlation_id != awaited_.front().correlation_id) {
    return fail_all({Failure::closed, fmt::format("{} sent a reply that fits no request", endpoint_)});
  }
  Call call = std::move(awaited_.front());
  awaited_.pop_front();
  call.done(reader.rest(), call.version);
}

void Client::on_closed(Error reason) {
  if (credentials_ && !versions_ && reason.kind == Failure::invalid) {
    reason.message = fmt::format("cannot connect to {}: {}", endpoint_, reason.message);
    credentials_->note_failure(endpoint_, reason);
    return fail_all(std::move(reason));
  }
  fail_all({Failure::closed, fmt::format("the connection to {} ended: {}", endpoint_, reason.message)});
}

// The timer is left running when a call ends, so it may fire with nothing due.
void Client::watch_deadlines() {
  Instant earliest = Instant::max();
  for (const Call& call : unsent_) earliest = std::min(earliest, call.deadline);
  for (const Call& call : awaited_) earliest = std::min(earliest, call.deadline);
  if (earliest <= loop_.now()) {
    return fail_all({Failure::timed_out, fmt::format("{} did not answer in time", endpoint_)});
  }
  if (earliest != Instant::max()) deadline_.start_at(earliest, [this] { watch_deadlines(); });
}

void Client::fail_all(Error reason) {
  attempt_.renew();
  dialling_ = false;
  connection_.reset();
  versions_.reset();
  login_.reset();
  deadline_.cancel();
  std::deque<Call> failed = std::exchange(awaited_, {});
  std::ranges::move(std::exchange(unsent_, {}), std::back_inserter(failed));
  const auto alive = lifetime_.watch();
  for (Call& call : failed) {
    if (*alive) call.done(std::unexpected(reason), 0);
  }
}

}  // namespace skidway::rpc
