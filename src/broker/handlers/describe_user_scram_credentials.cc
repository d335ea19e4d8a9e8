#include <map>

#include "broker/control_plane.h"
#include "broker/handlers.h"
#include "protocol/messages/describe_user_scram_credentials_request.h"

namespace skidway::broker {
namespace {

using Request = protocol::DescribeUserScramCredentialsRequest;

Request::Response describe(const metadata::Users& users, const Request& request) {
  std::map<std::string_view, int> mentions;
  if (request.users && !request.users->empty()) {
    for (const auto& user : *request.users) ++mentions[user.name];
  } else {
    for (const auto& [name, credentials] : users) mentions[name] = 1;
  }
  Request::Response response;
  for (const auto& [name, count] : mentions) {
    auto& result = response.results.emplace_back();
    result.user = name;
    const auto* credentials = users.find(name);
    if (count > 1) {
      result.error_code = ErrorCode::duplicate_resource;
      result.error_message = "The request names the user more than once.";
    } else if (credentials == nullptr) {
      result.error_code = ErrorCode::resource_not_found;
      result.error_message = "The user has no SCRAM password.";
    } else {
      for (const auto& [mechanism, credential] : *credentials)
        result.credential_infos.push_back({std::to_underlying(mechanism), credential.iterations});
    }
  }
  return response;
}

}  // namespace

void handle(Broker& broker, Exchange<Request> exchange) {
  exchange.reply(describe(broker.image().users, exchange.request));
}

void handle(ControlPlane& plane, Exchange<Request> exchange) {
  exchange.reply(describe(plane.loader.image()->users, exchange.request));
}

}  // namespace skidway::broker
