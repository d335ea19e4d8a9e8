#include "cli/probe.h"

#include <algorithm>
#include <array>

#include "cli/together.h"
#include "protocol/messages/metadata_request.h"
#include "protocol/messages/metadata_response.h"
#include "rpc/client.h"

namespace skidway::cli {
namespace {

using runtime::Task;
using Kind = Listener::Kind;
using namespace std::string_view_literals;

// ApiVersions in version 0, with the correlation id "skid" and no client id.
constexpr auto kafka_greeting = "\0\0\0\x0a\0\x12\0\0skid\xff\xff"sv;
// An empty ClientHello, to which a TLS server answers with an alert.
constexpr auto tls_greeting = "\x16\x03\x01\0\x04\x01\0\0\0"sv;
constexpr auto http_greeting = "HEAD / HTTP/1.0\r\n\r\n"sv;
// The size and the correlation id of Kafka's reply.
constexpr size_t telling_bytes = 8;
constexpr Duration second_try_timeout = 1s;

// One greeting on a connection of its own, and the start of what comes back.
class Greeting final : runtime::SocketEvents {
 public:
  explicit Greeting(runtime::Loop& loop) : loop_(loop), timer_(loop) {}

  // Fails only if there is no connection.
  Task<Result<std::string>> exchange(Endpoint address, std::string_view greeting, Duration timeout) {
    Result<std::string> outcome =
        fail(Failure::timed_out, "cannot connect to {}: no answer in {} ms", address, to_millis(timeout));
    timer_.start(timeout, ended_.callback());
    loop_.network().dial(address, lifetime_.guard([&](Result<std::unique_ptr<runtime::Socket>> dialled) {
      if (!dialled) {
        outcome = std::unexpected(dialled.error());
        return end();
      }
      socket_ = std::move(*dialled);
      socket_->attach(loop_, *this);
      const ByteSpan bytes(reinterpret_cast<const uint8_t*>(greeting.data()), greeting.size());
      if (!socket_->write(std::span(&bytes, 1), false)) end();
    }));
    co_await ended_;
    lifetime_.renew();
    if (std::exchange(socket_, nullptr)) outcome = heard_;
    co_return outcome;
  }

 private:
  void on_readable() override {
    std::array<uint8_t, 512> buffer{};
    const Result<size_t> count = socket_->read(buffer);
    heard_.append(buffer.begin(), buffer.begin() + count.value_or(0));
    if (!count || heard_.size() >= telling_bytes) end();
  }
  void on_writable() override {}
  void end() { loop_.post(ended_.callback()); }

  runtime::Loop& loop_;
  runtime::Timer timer_;
  runtime::Future<> ended_;
  std::unique_ptr<runtime::Socket> socket_;
  std::string heard_;
  runtime::Lifetime lifetime_;
};

Task<Result<std::string>> greet(runtime::Loop& loop, Endpoint address, std::string_view greeting,
                                Duration timeout) {
  Greeting attempt(loop);
  co_return co_await attempt.exchange(address, greeting, timeout);
}

// A controller and a listener with SASL answer ApiVersions as a broker does, but not Metadata.
Task<Listener> probe_kafka(runtime::Loop& loop, Endpoint address) {
  rpc::Client client(loop, address, "skidway-cli");
  const protocol::MetadataRequest no_topics;
  const auto answer = co_await client.call(no_topics, prompt_timeout);
  Listener found{Kind::broker, fmt::format("{} is a broker", address)};
  if (answer) {
    found.cluster_id = answer->cluster_id.value_or("");
  } else if (answer.error().kind == Failure::unsupported) {
    found = {Kind::controller, fmt::format("{} is a controller's listener, not a broker's", address)};
  } else if (answer.error().kind == Failure::invalid) {
    found = {Kind::unwelcoming, answer.error().message};
  } else if (answer.error().kind == Failure::closed) {
    found = {Kind::sasl,
             fmt::format("{} tells its versions and then hangs up, as a listener with SASL does", address)};
  } else {
    found = {Kind::silent, answer.error().message};
  }
  co_return found;
}

}  // namespace

Task<Listener> probe(runtime::Loop& loop, Endpoint address) {
  // The greetings are plain text, so with credentials they only explain a failure.
  if (loop.network().credentials()) {
    Listener found = co_await probe_kafka(loop, address);
    if (found.kind != Kind::sasl && found.kind != Kind::silent) co_return found;
  }
  const Result<std::string> reply = co_await greet(loop, address, kafka_greeting, prompt_timeout);
  if (!reply) co_return Listener{Kind::unreachable, reply.error().message};
  if (reply->size() >= telling_bytes && reply->substr(4, 4) == "skid")
    co_return co_await probe_kafka(loop, address);

  std::array<Result<std::string>, 3> replies{reply};
  std::vector<Task<>> tries;
  tries.push_back(store(greet(loop, address, tls_greeting, second_try_timeout), replies[1]));
  tries.push_back(store(greet(loop, address, http_greeting, second_try_timeout), replies[2]));
  co_await together(loop, std::move(tries));
  const auto any_starts_with = [&](std::string_view start) {
    return std::ranges::any_of(replies, [&](const auto& each) { return each && each->starts_with(start); });
  };
  if (any_starts_with("\x15\x03")) co_return Listener{Kind::tls, fmt::format("{} speaks TLS", address)};
  if (any_starts_with("HTTP/")) co_return Listener{Kind::http, fmt::format("{} speaks HTTP", address)};
  if (!reply->empty())
    co_return Listener{Kind::foreign, fmt::format("{} speaks another protocol than Kafka's", address)};
  co_return Listener{Kind::silent, fmt::format("{} takes connections and answers nothing", address)};
}

}  // namespace skidway::cli
