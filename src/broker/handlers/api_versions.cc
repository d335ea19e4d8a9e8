#include <algorithm>

#include "broker/apis.h"
#include "broker/control_plane.h"
#include "broker/handlers.h"
#include "metadata/features.h"
#include "protocol/messages/api_versions_request.h"

namespace skidway::broker {
namespace {

using protocol::ApiVersionsRequest;
using protocol::ApiVersionsResponse;

struct Self {
  bool is_controller_listener;
  NodeId id;
  const std::string& cluster_id;
  const metadata::Image& image;
  int16_t kraft_version;
};

bool is_software_label(std::string_view text) {
  const auto alphanumeric = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; };
  return !text.empty() && alphanumeric(text.front()) && alphanumeric(text.back()) &&
         std::ranges::all_of(text, [&](char c) { return alphanumeric(c) || c == '-' || c == '.'; });
}

ErrorCode check(const ApiVersionsRequest& request, int16_t version, const Self& self) {
  if (version >= 3 && !(is_software_label(request.client_software_name) &&
                        is_software_label(request.client_software_version))) {
    return ErrorCode::invalid_request;
  }
  // A client may say whom it expects here, and so learns that its metadata is of another cluster (KIP-1242).
  if (request.cluster_id.has_value() != request.node_id.known()) return ErrorCode::invalid_request;
  if (request.cluster_id && (*request.cluster_id != self.cluster_id || request.node_id != self.id)) {
    return ErrorCode::rebootstrap_required;
  }
  return ErrorCode::none;
}

void answer(Exchange<ApiVersionsRequest>& exchange, const Self& self) {
  if (exchange.version() > ApiVersionsRequest::max_version) {
    ApiVersionsResponse ours{ErrorCode::unsupported_version};
    ours.api_keys = {{std::to_underlying(ApiVersionsRequest::api_key), 0, ApiVersionsRequest::max_version}};
    return exchange.raw.reply(rpc::Reply::of(protocol::encode(ours, 0)));
  }
  ApiVersionsResponse response{check(exchange.request, exchange.version(), self)};
  if (response.error_code != ErrorCode::none) return exchange.reply(response);
  for (const Api& api : apis()) {
    if (self.is_controller_listener ? api.on_controller == nullptr : api.on_broker == nullptr) continue;
    response.api_keys.push_back({std::to_underlying(api.key), api.min_version, api.max_version});
  }
  for (const auto& [name, range] : metadata::supported_features()) {
    // Clients from before version 4 fail on a range that starts at 0.
    if (range.min > 0 || exchange.version() >= 4)
      response.supported_features.push_back({name, range.min, range.max});
  }
  metadata::FeatureLevels finalized = self.image.features;
  finalized[std::string(metadata::kraft_version_feature)] = self.kraft_version;
  for (const auto& [name, level] : finalized) {
    if (level > 0 && self.image.offset.known()) response.finalized_features.push_back({name, level, level});
  }
  response.finalized_features_epoch = self.image.offset.value;
  exchange.reply(response);
}

}  // namespace

void handle(Broker& broker, Exchange<ApiVersionsRequest> exchange) {
  answer(exchange,
         {false, broker.settings().node_id, broker.cluster_id(), broker.image(), broker.kraft_version()});
}

void handle(ControlPlane& plane, Exchange<ApiVersionsRequest> exchange) {
  answer(exchange, {true, plane.settings.node_id, plane.cluster_id, *plane.loader.image(),
                    plane.quorum.kraft_version()});
}

}  // namespace skidway::broker
