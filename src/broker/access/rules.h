// The rules of the APIs that need more than one right on the cluster. Each takes out of a request what its
// sender may not have, and sees to it that the response says so. False means that it has answered the whole
// request.
//
// A topic that the sender may not describe gets the same answer whether it exists or not.
#pragma once

#include "broker/authorizer.h"
#include "broker/exchange.h"

namespace skidway::broker {

using protocol::ErrorCode;

// Defined in this folder, once for each API whose row in apis.cc says `Needs::own_rule`.
template <class Request>
bool permit(const Access& access, Exchange<Request>& exchange);

template <class Entry>
Entry with_error(Entry entry, protocol::ErrorCode error) {
  entry.error_code = error;
  if constexpr (requires { entry.error_message; }) entry.error_message = denial_message;
  return entry;
}

// The denial is the response's own error. Where it has none, the connection is closed.
template <class Request>
bool require(const Access& access, Exchange<Request>& exchange, Operation operation, Resource resource,
             std::string_view name = metadata::cluster_resource) {
  if (access.demand(operation, resource, name)) return true;
  if constexpr (requires { Request::Response::error_code; }) {
    exchange.reply(with_error(typename Request::Response(), denial_for(resource)));
  } else {
    exchange.raw.reply(rpc::Reply::close("no ACL allows its request"));
  }
  return false;
}

// For a topic that a request names, or else gives by its id. None if the operation is allowed.
inline ErrorCode check_topic(const Access& access, Operation operation, std::string_view name, Uuid id = {},
                             bool by_id = false) {
  const metadata::Topic* topic = by_id ? access.image().topic(id) : nullptr;
  if (by_id && topic == nullptr) return ErrorCode::unknown_topic_id;
  return access.demand(operation, Resource::topic, by_id ? topic->name : name)
             ? ErrorCode::none
             : ErrorCode::topic_authorization_failed;
}

}  // namespace skidway::broker
