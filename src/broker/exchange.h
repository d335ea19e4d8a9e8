// A decoded request and the way to answer it.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "rpc/server.h"

namespace skidway::broker {

// Answer it once, on the loop that it came on.
template <class Request>
struct Exchange {
  int16_t version() const { return raw.version(); }
  std::string client_id() const { return raw.header.client_id.value_or(""); }
  const rpc::Peer& peer() const { return *raw.peer; }

  void reply(const typename Request::Response& response) {
    raw.reply(rpc::Reply::of(protocol::encode(response, version())));
  }

  // The same as a callback, which holds nothing of the request. The exchange cannot answer afterwards.
  auto take_reply() {
    return [reply = std::move(raw.reply),
            version = version()](const typename Request::Response& response) mutable {
      reply(rpc::Reply::of(protocol::encode(response, version)));
    };
  }

  Request request;
  rpc::Request raw;
};

// Counts the parts of a response that come from several loops. Call `expect` before asking for each part,
// `arrived` after filling each in, and `arrived` once more when all have been asked for.
class Parts {
 public:
  void expect() { ++awaited_; }
  // True when the response is complete.
  bool complete_with_this() { return --awaited_ == 0; }

 private:
  size_t awaited_ = 1;
};

template <class Request>
struct Gathering : Parts {
  explicit Gathering(Exchange<Request> begun) : exchange(std::move(begun)) {}

  void arrived() {
    if (complete_with_this()) exchange.reply(response);
  }

  Exchange<Request> exchange;
  typename Request::Response response;
};

// The same where the response goes to a callback.
template <class Response>
struct Collection : Parts {
  explicit Collection(runtime::Callback<Response> receiver) : done(std::move(receiver)) {}

  void arrived() {
    if (complete_with_this()) done(std::move(response));
  }

  runtime::Callback<Response> done;
  Response response;
};

}  // namespace skidway::broker
