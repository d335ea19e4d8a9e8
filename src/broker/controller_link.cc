#include "broker/controller_link.h"

#include <arpa/inet.h>

#include <array>

#include "protocol/messages/allocate_producer_ids_request.h"
#include "protocol/messages/create_topics_request.h"
#include "protocol/messages/default_principal_data.h"
#include "protocol/messages/describe_quorum_request.h"
#include "protocol/messages/envelope_request.h"
#include "protocol/messages/response_header.h"
#include "raft/leader_channel.h"

namespace skidway::broker {
namespace {

using protocol::ErrorCode;
using raft::not_controller;

constexpr Duration forwarding_timeout = 60s;
// Requests that clients repeat anyway, and whose connection should not stall meanwhile.
constexpr Duration short_timeout = 3s;

// In network order. The simulator's hosts have no address, and go as 0.0.0.0.
Bytes address_bytes(const std::string& host) {
  std::array<uint8_t, 16> bytes{};
  const bool ipv6 = host.contains(':');
  ::inet_pton(ipv6 ? AF_INET6 : AF_INET, host.c_str(), bytes.data());
  return Bytes::copy_of(std::span(bytes).first(ipv6 ? 16 : 4));
}

Bytes encoded(const rpc::Principal& principal) {
  protocol::Writer out;
  out.int16(0);
  protocol::DefaultPrincipalData{principal.type, principal.name}.encode(out, 0);
  return out.take_bytes();
}

}  // namespace

struct ControllerLink::Waiter {
  runtime::Timer timer;
  runtime::Job done;
};

ControllerLink::ControllerLink(runtime::Loop& loop, raft::Quorum& quorum, const config::Settings& settings)
    : loop_(loop),
      settings_(settings),
      admin_(std::make_unique<raft::LeaderChannel>(loop, quorum,
                                                   fmt::format("broker-{}-admin", settings.node_id))),
      creation_(std::make_unique<raft::LeaderChannel>(loop, quorum,
                                                      fmt::format("broker-{}-topics", settings.node_id))),
      quick_(
          std::make_unique<raft::LeaderChannel>(loop, quorum, fmt::format("broker-{}", settings.node_id))) {}

ControllerLink::~ControllerLink() = default;

void ControllerLink::forward(runtime::Loop& caller, rpc::Request request) {
  runtime::Callback<rpc::Reply> done = runtime::return_to(caller, std::move(request.reply));
  loop_.post([this, request = std::move(request), done = std::move(done)]() mutable {
    send_envelope(request, std::move(done));
  });
}

void ControllerLink::send_envelope(const rpc::Request& request, runtime::Callback<rpc::Reply> done) {
  protocol::EnvelopeRequest envelope{request.frame, encoded(request.peer->principal),
                                     address_bytes(request.peer->remote.host)};
  const int16_t header_version = protocol::response_header_version(request.api_key(), request.version());
  admin_->send(
      std::move(envelope), forwarding_timeout, not_controller,
      [this, header_version, done = std::move(done)](Result<protocol::EnvelopeResponse> response) mutable {
        if (!response) return done(rpc::Reply::refuse("the controller could not be reached for its request"));
        if (response->error_code != ErrorCode::none || !response->response_data) {
          return done(rpc::Reply::refuse(
              fmt::format("the controller refused its request with {}", response->error_code)));
        }
        protocol::Reader reader(*response->response_data);
        protocol::ResponseHeader().decode(reader, header_version);
        when_current(
            [body = reader.rest(), done = std::move(done)]() mutable { done(rpc::Reply::of(body)); });
      });
}

// The leader's high watermark covers all that it has answered, whichever kind of node it is.
void ControllerLink::when_current(runtime::Job done) {
  protocol::DescribeQuorumRequest request;
  request.topics = {{"__cluster_metadata", {{0}}}};
  const auto undecided = [](const protocol::DescribeQuorumResponse& response) {
    return response.topics.empty() || response.topics[0].partitions.empty() ||
           response.topics[0].partitions[0].error_code != ErrorCode::none ||
           !response.topics[0].partitions[0].high_watermark.known();
  };
  quick_->send(std::move(request), short_timeout, undecided,
               [this, done = std::move(done)](Result<protocol::DescribeQuorumResponse> response) mutable {
                 // The change is made either way, so its answer must not be lost.
                 const Offset wanted = response ? response->topics[0].partitions[0].high_watermark : Offset();
                 if (wanted <= published_) return done();
                 const auto waiter = waiters_.emplace(
                     wanted, std::unique_ptr<Waiter>(new Waiter{runtime::Timer(loop_), std::move(done)}));
                 waiter->second->timer.start(short_timeout,
                                             [this, waiter] { waiters_.extract(waiter).mapped()->done(); });
               });
}

void ControllerLink::note_published(Offset end_offset) {
  published_ = end_offset;
  while (!waiters_.empty() && waiters_.begin()->first <= published_)
    waiters_.extract(waiters_.begin()).mapped()->done();
}

void ControllerLink::create_topics(runtime::Loop& caller, protocol::CreateTopicsRequest request,
                                   runtime::Callback<Creations> done) {
  request.timeout_ms = static_cast<int32_t>(to_millis(short_timeout));

  auto on_response = [this, done = runtime::return_to(caller, std::move(done))](
                         const Result<protocol::CreateTopicsResponse>& response) mutable {
    Creations creations;
    if (!response) return done(creations);
    for (const auto& topic : response->topics) creations[topic.name] = topic.error_code;
    when_current(
        [creations = std::move(creations), done = std::move(done)]() mutable { done(std::move(creations)); });
  };
  loop_.post([this, request = std::move(request), on_response = std::move(on_response)]() mutable {
    creation_->send(std::move(request), 2 * short_timeout, not_controller, std::move(on_response));
  });
}

void ControllerLink::next_producer_id(runtime::Loop& caller, runtime::Callback<ProducerId> done) {
  loop_.post([this, done = runtime::return_to(caller, std::move(done))]() mutable {
    producer_id_waiters_.emplace_back(std::move(done));
    hand_out_producer_ids();
  });
}

void ControllerLink::hand_out_producer_ids() {
  for (; !producer_id_waiters_.empty() && next_producer_id_ < producer_id_block_end_;
       producer_id_waiters_.pop_front()) {
    producer_id_waiters_.front()(std::exchange(next_producer_id_, next_producer_id_ + 1));
  }
  if (producer_id_waiters_.empty() || std::exchange(block_requested_, true)) return;
  quick_->send(protocol::AllocateProducerIdsRequest{settings_.node_id, broker_epoch_}, short_timeout,
               not_controller, [this](const Result<protocol::AllocateProducerIdsResponse>& response) {
                 block_requested_ = false;
                 if (!response || response->error_code != ErrorCode::none) {
                   for (auto& waiter : std::exchange(producer_id_waiters_, {})) waiter(ProducerId());
                   return;
                 }
                 next_producer_id_ = response->producer_id_start;
                 producer_id_block_end_ = next_producer_id_ + response->producer_id_len;
                 hand_out_producer_ids();
               });
}

}  // namespace skidway::broker
