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

// A response whose parts come from several loops. Call `expect` before asking for each part, `arrived` after
// filling each in, and `arrived` once more when all have been asked for.
template <class Request>
struct Gathering {
  explicit Gathering(Exchange<Request> begun) : exchange(std::move(begun)) {}

  void expect() { ++awaited; }
  // True when the response is complete.
  bool complete_with_this() { return --awaited == 0; }
  void arrived() {
    if (complete_with_this()) exchange.reply(response);
  }

  Exchange<Request> exchange;
  typename Request::Response response;
  size_t awaited = 1;
};

}  // namespace skidway::broker
