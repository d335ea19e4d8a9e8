#include "config/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "config/security.h"
#include "config/table.h"

namespace skidway::config {
namespace {

const Listener* find_listener(const std::vector<Listener>& listeners, std::string_view name) {
  const auto found = std::ranges::find(listeners, name, &Listener::name);
  return found == listeners.end() ? nullptr : &*found;
}

// Turns properties into settings, a subject at a time.
class Reading {
 public:
  explicit Reading(const Properties& properties) { settings_.given = properties; }

  Result<Settings> run() {
    SKIDWAY_TRY(check_each());
    SKIDWAY_TRY(read_quorum());
    imply_defaults();
    SKIDWAY_TRY(store_plain_values());
    SKIDWAY_TRY(read_identity());
    SKIDWAY_TRY(read_listeners());
    SKIDWAY_TRY(check_controller_listeners());
    SKIDWAY_TRY(read_advertised_listeners());
    SKIDWAY_TRY(read_inter_broker_listener());
    SKIDWAY_TRY(read_directories());
    SKIDWAY_TRY(read_timeouts());
    return std::move(settings_);
  }

 private:
  // An empty value is as good as none.
  bool given(const std::string& key) const { return values_.contains(key) && !values_.at(key).empty(); }

  std::string value(const std::string& key) const {
    if (given(key)) return values_.at(key);
    if (settings_.implied.contains(key)) return settings_.implied.at(key);
    return std::string(find_setting(key)->default_value.value_or(""));
  }

  template <class... Args>
  std::unexpected<Error> reject(const std::string& key, fmt::format_string<Args...> why,
                                Args&&... args) const {
    return fail(Failure::invalid, "{}={}: {}", key, value(key),
                fmt::format(why, std::forward<Args>(args)...));
  }

  Result<> check_each() {
    for (const auto& [key, text] : settings_.given) {
      const Setting* setting = find_for_any_listener(key);
      if (setting != nullptr) values_[key] = SKIDWAY_TRY(setting->parse(key, text)).text;
    }
    return {};
  }

  Result<Endpoint> dialable(const std::string& key, std::string_view text) const {
    const Result<Endpoint> endpoint = Endpoint::parse(text);
    if (!endpoint) return reject(key, "{}", endpoint.error().message);
    if (endpoint->host.empty() || endpoint->port == 0) {
      return reject(key, "'{}' cannot be dialled: give it a host and a port", text);
    }
    return endpoint;
  }

  Result<> read_quorum() {
    const std::string voters = "controller.quorum.voters";
    for (const std::string& voter : split_list(value(voters))) {
      const size_t at = voter.find('@');
      int32_t id = 0;
      if (at == std::string::npos || !absl::SimpleAtoi(voter.substr(0, at), &id) || id < 0) {
        return reject(voters, "'{}' is not a voter: write id@host:port", voter);
      }
      const Endpoint endpoint = SKIDWAY_TRY(dialable(voters, voter.substr(at + 1)));
      if (!settings_.controller_quorum_voters.emplace(NodeId(id), endpoint).second) {
        return reject(voters, "id {} is there twice: give each voter its own", id);
      }
    }
    const std::string servers = "controller.quorum.bootstrap.servers";
    std::vector<Endpoint>& endpoints = settings_.controller_quorum_bootstrap_servers;
    for (const std::string& server : split_list(value(servers))) {
      const Endpoint endpoint = SKIDWAY_TRY(dialable(servers, server));
      if (std::ranges::count(endpoints, endpoint) == 0) endpoints.push_back(endpoint);
    }
    settings_.alone = !given(voters) && !given(servers);
    return {};
  }

  void imply_defaults() {
    Properties& implied = settings_.implied;
    if (settings_.alone) {
      implied = {{"process.roles", "broker,controller"},
                 {"node.id", "1"},
                 {"listeners", "PLAINTEXT://localhost:9092"},
                 {"controller.listener.names", "CONTROLLER"},
                 {"log.dir", "./skidway-data"}};
    }
    if (given("broker.id") && value("broker.id") != "-1") implied["node.id"] = value("broker.id");
  }

  Result<> store_plain_values() {
    for (const Setting& setting : table()) {
      if (setting.store == nullptr) continue;
      const std::string text = value(std::string(setting.key));
      if (!text.empty()) setting.store(settings_, SKIDWAY_TRY(setting.parse(setting.key, text)));
    }
    if (!given("default.replication.factor")) settings_.default_replication_factor.reset();
    if (!given("offsets.topic.replication.factor")) settings_.offsets_topic_replication_factor.reset();
    if (!given("transaction.state.log.replication.factor"))
      settings_.transaction_topic_replication_factor.reset();
    settings_.serves_consumer_protocol = value("group.coordinator.rebalance.protocols").contains("consumer");
    // Each is a short name, or the name of Kafka's class.
    for (const std::string& assignor : split_list(value("group.consumer.assignors")))
      settings_.group_consumer_assignors.emplace_back(
          assignor == "uniform" || assignor.ends_with("UniformAssignor") ? "uniform" : "range");
    settings_.founding_min_insync_replicas =
        given("min.insync.replicas") ? std::stoi(value("min.insync.replicas")) : 2;
    settings_.kafka_broker_session_timeout = given("broker.session.timeout.ms")
                                                 ? settings_.broker_session_timeout
                                                 : std::max<Millis>(9s, settings_.broker_session_timeout);
    return {};
  }

  Result<> read_identity() {
    if (!settings_.node_id.known()) {
      return fail(Failure::invalid, "node.id is missing: give each node of the cluster its own number");
    }
    if (given("broker.id") && value("broker.id") != "-1" && value("broker.id") != value("node.id")) {
      return reject("broker.id", "it differs from node.id={}: remove broker.id", settings_.node_id);
    }
    settings_.is_broker = value("process.roles").contains("broker");
    settings_.is_controller = value("process.roles").contains("controller");
    if (!settings_.is_broker && !settings_.is_controller) {
      return fail(Failure::invalid,
                  "process.roles is missing: set it to broker, controller or broker,controller");
    }
    if (settings_.alone && !settings_.is_controller) {
      return reject("process.roles", "a broker needs controllers: set controller.quorum.bootstrap.servers");
    }
    const auto& voters = settings_.controller_quorum_voters;
    if (voters.empty() || voters.contains(settings_.node_id) == settings_.is_controller) return {};
    if (settings_.is_controller) {
      return reject("controller.quorum.voters", "this controller, node.id={}, is not among them: add it",
                    settings_.node_id);
    }
    return reject("controller.quorum.voters", "node.id={} is a voter but not a controller: choose another id",
                  settings_.node_id);
  }

  // `key` is the setting that uses the listener.
  Result<SecurityProtocol> protocol_for(const std::string& key, const std::string& name) const {
    const Result<SecurityProtocol> protocol = protocol_of(settings_, name);
    return protocol ? protocol : reject(key, "{}", protocol.error().message);
  }

  Result<std::vector<Listener>> parse_listeners(const std::string& key) const {
    std::vector<Listener> listeners;
    for (const std::string& item : split_list(value(key))) {
      const size_t separator = item.find("://");
      if (separator == std::string::npos || separator == 0) {
        return reject(key, "'{}' is not a listener: write NAME://host:port", item);
      }
      const std::string name = absl::AsciiStrToUpper(item.substr(0, separator));
      const Result<Endpoint> endpoint = Endpoint::parse(item.substr(separator + 3));
      if (!endpoint) return reject(key, "{}", endpoint.error().message);
      if (find_listener(listeners, name) != nullptr) {
        return reject(key, "{} is there twice: give each listener its own name", name);
      }
      const SecurityProtocol protocol = SKIDWAY_TRY(protocol_for(key, name));
      listeners.push_back({name, protocol, *endpoint});
    }
    return listeners;
  }

  Result<> read_listeners() {
    settings_.controller_listener_names =
        split_list(absl::AsciiStrToUpper(value("controller.listener.names")));
    if (settings_.controller_listener_names.empty()) {
      return fail(Failure::invalid,
                  "controller.listener.names is missing: name the controllers' listener, such as CONTROLLER");
    }
    std::vector<Listener>& listeners = settings_.listeners;
    listeners = SKIDWAY_TRY(parse_listeners("listeners"));
    for (auto one = listeners.begin(); one != listeners.end(); ++one) {
      for (auto other = listeners.begin(); other != one; ++other) {
        const bool one_family = one->endpoint.host.contains(':') == other->endpoint.host.contains(':');
        if (one->endpoint.port != 0 && one->endpoint.port == other->endpoint.port && one_family) {
          return reject("listeners", "{} and {} share a port: give each its own", other->name, one->name);
        }
      }
    }
    const std::string& name = settings_.controller_listener_names.front();
    if (settings_.alone && settings_.listener(name) == nullptr) {
      const SecurityProtocol protocol = SKIDWAY_TRY(protocol_for("controller.listener.names", name));
      listeners.push_back({name, protocol, {"127.0.0.1", 0}});
    }
    return {};
  }

  Result<> check_controller_listeners() const {
    for (const std::string& name : settings_.controller_listener_names) {
      SKIDWAY_TRY(protocol_for("controller.listener.names", name));
      if ((settings_.listener(name) != nullptr) == settings_.is_controller) continue;
      if (settings_.is_controller)
        return reject("listeners", "a controller needs {}://host:port: add it", name);
      return reject("listeners", "{} is for controllers, and this node is only a broker: remove it", name);
    }
    const bool serves_clients = std::ranges::any_of(settings_.listeners, [&](const Listener& listener) {
      return !settings_.is_controller_listener(listener.name);
    });
    if (serves_clients == settings_.is_broker) return {};
    if (settings_.is_broker)
      return reject("listeners", "a broker needs one for clients: add PLAINTEXT://:9092");
    return reject("listeners",
                  "this node is only a controller: keep only those in controller.listener.names");
  }

  Result<> read_advertised_listeners() {
    const std::string key = "advertised.listeners";
    std::vector<Listener>& advertised = settings_.advertised_listeners;
    advertised = SKIDWAY_TRY(parse_listeners(key));
    settings_.advertised_listeners_given = !advertised.empty();
    for (const Listener& listener : advertised) {
      if (settings_.listener(listener.name) == nullptr) {
        return reject(key, "{} is not in listeners: add it there, or remove it here", listener.name);
      }
      if (listener.endpoint.host == "0.0.0.0") {
        return reject(key, "nobody can dial 0.0.0.0: write an address that clients can reach");
      }
    }
    for (Listener listener : settings_.listeners) {
      if (settings_.advertised_listener(listener.name) != nullptr) continue;
      const bool of_controller = settings_.is_controller_listener(listener.name);
      if (settings_.advertised_listeners_given && !of_controller) continue;
      if (listener.endpoint.host == "0.0.0.0" || listener.endpoint.host == "::") {
        if (!settings_.alone && !of_controller && listener.endpoint.host == "0.0.0.0") {
          return reject("listeners", "nobody can dial 0.0.0.0: set {} to addresses that clients can reach",
                        key);
        }
        listener.endpoint.host.clear();
      }
      const auto voter = settings_.controller_quorum_voters.find(settings_.node_id);
      if (of_controller && listener.endpoint.host.empty() &&
          voter != settings_.controller_quorum_voters.end()) {
        listener.endpoint.host = voter->second.host;
      }
      advertised.push_back(std::move(listener));
    }
    return {};
  }

  Result<> read_inter_broker_listener() {
    if (!settings_.is_broker) return {};
    const std::string key = "inter.broker.listener.name";
    const std::string by_protocol = "security.inter.broker.protocol";
    if (given(key) && value(by_protocol) != "PLAINTEXT")
      return reject(by_protocol, "{} is set as well: remove one", key);
    std::string name = absl::AsciiStrToUpper(value(given(key) ? key : by_protocol));
    // A node that is alone has no follower, so any listener will do.
    if (settings_.alone && !given(key) && settings_.advertised_listener(name) == nullptr) {
      for (const Listener& listener : settings_.advertised_listeners) {
        if (!settings_.is_controller_listener(listener.name)) name = listener.name;
      }
    }
    if (settings_.advertised_listener(name) == nullptr || settings_.is_controller_listener(name)) {
      return fail(Failure::invalid, "{}={}: name one of the broker's advertised listeners", key, name);
    }
    settings_.inter_broker_listener_name = name;
    return {};
  }

  Result<> read_directories() {
    const auto tidy = [](std::string path) {
      while (path.size() > 1 && path.ends_with('/')) path.pop_back();
      return path;
    };
    const std::string key = given("log.dirs") ? "log.dirs" : "log.dir";
    for (const std::string& path : split_list(value(key))) {
      if (std::ranges::count(settings_.log_dirs, tidy(path)) != 0) {
        return reject(key, "{} is there twice: remove one", path);
      }
      settings_.log_dirs.push_back(tidy(path));
    }
    settings_.metadata_log_dir =
        given("metadata.log.dir") ? tidy(value("metadata.log.dir")) : settings_.log_dirs[0];
    return {};
  }

  Result<> read_timeouts() {
    const std::pair<std::string, std::string> ordered[] = {
        {"replica.fetch.wait.max.ms", "replica.socket.timeout.ms"},
        {"replica.fetch.wait.max.ms", "replica.lag.time.max.ms"},
        {"group.min.session.timeout.ms", "group.max.session.timeout.ms"},
        {"group.consumer.min.session.timeout.ms", "group.consumer.session.timeout.ms"},
        {"group.consumer.session.timeout.ms", "group.consumer.max.session.timeout.ms"},
        {"group.consumer.min.heartbeat.interval.ms", "group.consumer.heartbeat.interval.ms"},
        {"group.consumer.heartbeat.interval.ms", "group.consumer.max.heartbeat.interval.ms"},
        {"group.consumer.heartbeat.interval.ms", "group.consumer.session.timeout.ms"},
        {"group.consumer.min.assignment.interval.ms", "group.consumer.max.assignment.interval.ms"},
    };
    // The session is the controller's setting, which a broker cannot see, and is 1.5 s unless it says
    // otherwise.
    settings_.broker_heartbeat_interval = std::min<Millis>(settings_.broker_heartbeat_interval, 300ms);
    if (settings_.broker_heartbeat_interval > settings_.broker_session_timeout) {
      return reject("broker.session.timeout.ms",
                    "it is below broker.heartbeat.interval.ms: raise the one or lower the other");
    }
    for (const auto& [shorter, longer] : ordered) {
      if (std::stoll(value(shorter)) > std::stoll(value(longer))) {
        return reject(shorter, "it is above {}={}: lower the one or raise the other", longer, value(longer));
      }
    }
    return {};
  }

  Settings settings_;
  Properties values_;  // The given values that the table knows, in its spelling.
};

}  // namespace

Result<Settings> Settings::from(const Properties& properties) { return Reading(properties).run(); }

Settings Settings::with_dynamic(const Properties& dynamic_broker, const Properties& cluster_default) const {
  Settings current = *this;
  for (const Setting& setting : table()) {
    if (!setting.dynamic || setting.store == nullptr) continue;
    const auto store = [&](std::string_view text) {
      if (const Result<Value> value = setting.parse(setting.key, text)) setting.store(current, *value);
    };
    // From the weakest to the strongest.
    if (setting.default_value) store(*setting.default_value);
    for (const Properties* layer : {&given, &cluster_default, &dynamic_broker}) {
      if (const auto entry = layer->find(std::string(setting.key)); entry != layer->end())
        store(entry->second);
    }
  }
  return current;
}

void Settings::report_unused_keys(const Logger& log) const {
  std::vector<std::string> pending;
  std::vector<std::string> meaningless;
  for (const auto& [key, text] : given) {
    const Setting* setting = find_for_any_listener(key);
    if (setting == nullptr) {
      const Setting* of_topic = find_topic_setting(key);
      const bool has_key = of_topic != nullptr && !of_topic->key.empty();
      log.warning("Unknown setting {} is ignored: did you mean {}?", key,
                  has_key ? of_topic->key : nearest_key(key, &Setting::key));
    } else if (setting->effect == Effect::pending) {
      pending.push_back(key);
    } else if (setting->effect != Effect::applied ||
               (key != setting->key && !is_security_key(setting->key))) {
      meaningless.push_back(key);
    }
  }
  if (!pending.empty()) log.warning("These settings have no effect yet: {}", absl::StrJoin(pending, ", "));
  if (!meaningless.empty()) {
    log.info("These settings have no meaning in skidway: {}", absl::StrJoin(meaningless, ", "));
  }
}

const Listener* Settings::listener(std::string_view name) const { return find_listener(listeners, name); }

const Listener* Settings::advertised_listener(std::string_view name) const {
  return find_listener(advertised_listeners, name);
}

bool Settings::is_controller_listener(std::string_view name) const {
  return std::ranges::count(controller_listener_names, name) != 0;
}

void Settings::set_bound_port(std::string_view name, uint16_t port) {
  for (std::vector<Listener>* list : {&listeners, &advertised_listeners}) {
    for (Listener& listener : *list) {
      if (listener.name == name && listener.endpoint.port == 0) listener.endpoint.port = port;
    }
  }
}

void Settings::set_host_name(const std::string& host_name) {
  for (Listener& listener : advertised_listeners) {
    if (listener.endpoint.host.empty()) listener.endpoint.host = host_name;
  }
}

}  // namespace skidway::config
