// A simulated client's connection to the broker that it takes to lead a partition, or to coordinate the group
// or a transaction.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "protocol/messages/create_topics_request.h"
#include "protocol/messages/metadata_response.h"
#include "rpc/client.h"

namespace skidway::sim {

constexpr const char* payments_topic = "payments";
constexpr const char* ledger_group = "ledger";

class Route {
 public:
  using TopicMetadata = protocol::MetadataResponse::MetadataResponseTopic;

  // Without a partition, it leads to the group's coordinator.
  Route(runtime::Loop& loop, const std::vector<Endpoint>& brokers, std::optional<int32_t> partition = {},
        const char* topic = payments_topic)
      : loop_(loop), brokers_(brokers), partition_(partition), topic_(topic) {}

  // From now on it leads there, whatever the answers.
  void fix_on(NodeId broker);

  void lead_to_transaction(std::string id) { transactional_id_ = std::move(id); }
  // One that leads to the same place, on a connection of its own.
  Route twin() const;

  template <class Request>
  runtime::Task<rpc::Client::Answer<Request>> ask(Request request, int16_t version = Request::max_version) {
    if (!client_) co_await find();
    const runtime::Future<rpc::Client::Answer<Request>> answer;
    client_->send_versioned<Request>([request = std::move(request)](int16_t) { return request; }, timeout,
                                     answer.callback(), version);
    co_return co_await answer;
  }
  // After an answer that was no good.
  runtime::Task<> back_off();

  // Asks until there is an answer that `error_of` finds no error in.
  template <class Request, class ErrorOf>
  runtime::Task<typename Request::Response> insist(Request request, ErrorOf error_of) {
    while (true) {
      auto response = co_await ask(request);
      if (response && error_of(*response) == protocol::ErrorCode::none) co_return std::move(*response);
      co_await back_off();
    }
  }

  // Asks any broker, once.
  template <class Request>
  runtime::Task<rpc::Client::Answer<Request>> ask_around(Request request) {
    co_await runtime::sleep(loop_, backoff / 4);
    connect(brokers_[loop_.random().below(brokers_.size())]);
    co_return co_await client_->call(std::move(request), timeout);
  }

  // Asks until the topic exists.
  runtime::Task<> create(protocol::CreateTopicsRequest request);
  runtime::Task<TopicMetadata> describe();

 private:
  static constexpr Duration timeout = 2s;
  static constexpr Duration backoff = 80ms;

  void connect(const Endpoint& broker) { client_ = std::make_unique<rpc::Client>(loop_, broker, "sim"); }
  void connect(NodeId broker) { connect({fmt::format("node{}", broker), brokers_.front().port}); }
  runtime::Task<> find();

  runtime::Loop& loop_;
  const std::vector<Endpoint>& brokers_;
  std::optional<int32_t> partition_;
  const char* topic_;
  std::optional<std::string> transactional_id_;
  std::unique_ptr<rpc::Client> client_;
  bool fixed_ = false;
};

}  // namespace skidway::sim
