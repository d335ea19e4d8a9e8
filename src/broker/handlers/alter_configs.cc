// AlterConfigs and IncrementalAlterConfigs. Log levels belong to the node that is asked. All else is the
// controller's to decide, but a broker first checks brokers' and groups' settings, since a Kafka controller
// does not.
#include <fmt/format.h>

#include <map>

#include "broker/control_plane.h"
#include "broker/controller_link.h"
#include "broker/handlers.h"
#include "config/group_settings.h"
#include "config/security.h"
#include "controller/alteration.h"
#include "controller/controller.h"
#include "raft/leader_channel.h"
#include "security/tls_context.h"

namespace skidway::broker {
namespace {

using controller::Alteration;
using controller::refuse;
using controller::report;
using controller::Verdict;
using metadata::ConfigResource;

Verdict<> check_own_name(const ConfigResource& resource, NodeId self) {
  if (resource.name == self.to_string()) return {};
  return refuse(ErrorCode::invalid_request,
                "This is node {}, not '{:.200}': send the request to the node that it names.", self,
                resource.name);
}

struct LevelChange {
  size_t logger;
  std::optional<LogLevel> level;  // Nothing makes it follow the root.
};

Verdict<LevelChange> read_level_change(const Alteration::Change& change) {
  const config::Operation operation{change.config_operation};
  if (operation != config::Operation::set && operation != config::Operation::remove) {
    return refuse(ErrorCode::invalid_request, "A log level can only be set or deleted.");
  }
  const std::optional<size_t> logger = LogLevels::find(change.name);
  if (!logger) {
    return refuse(ErrorCode::invalid_config, "There is no logger '{:.200}': use one of {}.", change.name,
                  fmt::join(LogLevels::names(), ", "));
  }
  if (operation == config::Operation::remove) {
    if (logger == LogLevels::root)
      return refuse(ErrorCode::invalid_request, "The root logger must have a level.");
    return LevelChange{*logger, std::nullopt};
  }
  if (const std::optional<LogLevel> level = parse_log_level(*change.value))
    return LevelChange{*logger, level};
  return refuse(ErrorCode::invalid_config,
                "'{:.200}' is not a log level: use TRACE, DEBUG, INFO, WARN, ERROR or FATAL.", *change.value);
}

Verdict<> alter_log_levels(LogSink& sink, NodeId self, const Alteration& alteration, bool validate_only) {
  SKIDWAY_TRY(check_own_name(alteration.resource, self));
  std::vector<LevelChange> changes;
  for (const Alteration::Change& change : alteration.changes)
    changes.push_back(SKIDWAY_TRY(read_level_change(change)));
  if (validate_only) return {};
  for (const auto& [logger, level] : changes) {
    // Said first, so that the log shows why it falls silent.
    Logger(sink, "config")
        .warning("The log level of {} is now {}", LogLevels::names()[logger],
                 level ? log_level_name(*level) : "the root's");
    level ? sink.levels().set(logger, *level) : sink.levels().unset(logger);
  }
  return {};
}

Verdict<> check_group(const Broker& broker, const Alteration& alteration) {
  const config::Edits edits = SKIDWAY_TRY(controller::edits_of(broker.image(), alteration));
  if (const Result<> within = config::check_group_bounds(edits, broker.settings().given); !within)
    return refuse(ErrorCode::invalid_config, "{}", within.error().message);
  return controller::validate(broker.image(), alteration.resource, edits);
}

Verdict<> check_on_broker(const Broker& broker, const Alteration& alteration) {
  const ConfigResource& resource = alteration.resource;
  if (resource.type == ConfigResource::group) return check_group(broker, alteration);
  if (resource.type != ConfigResource::broker) return {};
  if (!resource.name.empty()) SKIDWAY_TRY(check_own_name(resource, broker.settings().node_id));
  return controller::validate(broker.image(), resource,
                              SKIDWAY_TRY(controller::edits_of(broker.image(), alteration)));
}

bool touches_own_stores(const Broker& broker, const Alteration& alteration) {
  return alteration.resource ==
             ConfigResource{ConfigResource::broker, broker.settings().node_id.to_string()} &&
         std::ranges::any_of(alteration.changes,
                             [](const auto& change) { return config::is_store_key(change.name); });
}

// A request, split into what this node has answered and what is left for the controller.
template <class Request>
struct Split {
  template <class Check>
  Split(const Request& request, LogSink& sink, NodeId self, Check check)
      : response(controller::answer_all(request, {})), rest{.validate_only = request.validate_only} {
    const std::vector<Verdict<Alteration>> alterations = controller::alterations_of(request);
    for (size_t i = 0; i < alterations.size(); ++i) {
      const Verdict<Alteration>& alteration = alterations[i];
      auto& answer = response.responses[i];
      if (!alteration) {
        report(answer, std::unexpected(alteration.error()));
      } else if (alteration->resource.type == ConfigResource::broker_logger) {
        report(answer, alter_log_levels(sink, self, *alteration, request.validate_only));
      } else if (const Verdict<> checked = check(*alteration); !checked) {
        report(answer, checked);
      } else {
        report(answer, refuse(ErrorCode::request_timed_out,
                              "The controller did not answer. The change may have been made."));
        rest.resources.push_back(request.resources[i]);
        places[alteration->resource] = i;
      }
    }
  }

  // A Kafka controller answers in an order of its own.
  void merge(const typename Request::Response& decided) {
    for (const auto& answer : decided.responses) {
      const auto place = places.find({answer.resource_type, answer.resource_name});
      if (place != places.end()) response.responses[place->second] = answer;
    }
  }

  typename Request::Response response;
  Request rest;
  std::map<ConfigResource, size_t> places;  // Of the answers to `rest`.
};

// `stores` is what has come of trying the key stores and trust stores that the request names.
template <class Request>
void alter(Broker& broker, Exchange<Request> exchange, const Result<>& stores) {
  const auto split = std::make_shared<Split<Request>>(
      exchange.request, broker.loop().log_sink(), broker.settings().node_id,
      [&](const Alteration& alteration) -> Verdict<> {
        SKIDWAY_TRY(check_on_broker(broker, alteration));
        if (stores || !touches_own_stores(broker, alteration)) return {};
        return refuse(ErrorCode::invalid_request, "{}", stores.error().message);
      });
  if (split->rest.resources.empty()) return exchange.reply(split->response);

  const int16_t version = exchange.version();
  auto send = exchange.take_reply();
  rpc::Request& raw = exchange.raw;
  protocol::Writer frame;
  frame.raw(raw.frame.span().first(raw.frame.size() - raw.body.size()));
  split->rest.encode(frame, version);
  rpc::Request rest{.header = raw.header, .frame = frame.take_bytes(), .peer = raw.peer};
  rest.reply = [split, version, send = std::move(send)](const rpc::Reply& reply) mutable {
    if (reply.kind == rpc::Reply::Kind::send) {
      const auto decided = protocol::decode<typename Request::Response>(*reply.body.gather(), version);
      if (decided) split->merge(*decided);
    }
    send(split->response);
  };
  broker.controller().forward(broker.loop(), std::move(rest));
}

template <class Request>
void alter(Broker& broker, Exchange<Request> exchange) {
  for (const Verdict<Alteration>& alteration : controller::alterations_of(exchange.request)) {
    if (!alteration || !touches_own_stores(broker, *alteration) || !check_on_broker(broker, *alteration))
      continue;
    config::Properties now = broker.image().configs_of(alteration->resource);
    config::Properties then = now;
    const config::Edits edits = controller::edits_of(broker.image(), *alteration).value();
    for (const auto& [key, text] : edits) {
      then.erase(key);
      if (text) then[key] = *text;
    }
    return broker.loop().compute(
        [&disk = broker.loop().disk(), settings = broker.settings(), now = std::move(now),
         then = std::move(then), time_ms = broker.loop().wall_time_ms()] {
          return security::check_new_stores(disk, settings, now, then, time_ms);
        },
        [&broker, exchange = std::move(exchange)](const Result<>& stores) mutable {
          alter(broker, std::move(exchange), stores);
        });
  }
  alter(broker, std::move(exchange), {});
}

template <class Request>
void alter(ControlPlane& plane, Exchange<Request> exchange) {
  const auto split =
      std::make_shared<Split<Request>>(exchange.request, plane.log_sink, plane.settings.node_id,
                                       [](const Alteration& /*alteration*/) { return Verdict<>(); });
  if (split->rest.resources.empty()) return exchange.reply(split->response);

  const int16_t version = exchange.version();
  plane.controller.handle(std::move(split->rest), version,
                          [split, version, send = std::move(exchange.raw.reply)](
                              const typename Request::Response& decided) mutable {
                            split->merge(decided);
                            rpc::Reply reply = rpc::Reply::of(protocol::encode(split->response, version));
                            reply.misdirected = raft::not_controller(decided);
                            send(std::move(reply));
                          });
}

}  // namespace

void handle(Broker& broker, Exchange<protocol::AlterConfigsRequest> exchange) {
  alter(broker, std::move(exchange));
}

void handle(Broker& broker, Exchange<protocol::IncrementalAlterConfigsRequest> exchange) {
  alter(broker, std::move(exchange));
}

void handle(ControlPlane& plane, Exchange<protocol::AlterConfigsRequest> exchange) {
  alter(plane, std::move(exchange));
}

void handle(ControlPlane& plane, Exchange<protocol::IncrementalAlterConfigsRequest> exchange) {
  alter(plane, std::move(exchange));
}

}  // namespace skidway::broker
